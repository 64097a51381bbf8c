"""Waits for the work that PyTorch, CuPy or JAX have queued.

Nothing is imported, and a GPU on which the program has no CUDA context is not given one.
"""

import sys
import warnings
from typing import Any


def wait_for_queues() -> None:
    for name, wait in _WAITS.items():
        if (module := sys.modules.get(name)) is not None:
            try:
                wait(module)
            except Exception as error:
                # A fault of the program's own comes up again at its next use of the GPU.
                warnings.warn(
                    f"wattsweep could not wait for the work that {name} has queued ({error!r}), "
                    "so a region may miss some. Wait for it yourself, and give sync=False.",
                    RuntimeWarning,
                    stacklevel=1,
                )


def current_device() -> int:
    """PyTorch's, for this thread. Asking before it has started CUDA would start it."""
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0


def _wait_for_torch(torch: Any) -> None:
    cuda = torch.cuda
    if not cuda.is_initialized():
        return
    in_use = [n for n in range(cuda.device_count()) if torch._C._cuda_hasPrimaryContext(n)]
    # Waiting would break the capture of a CUDA graph.
    if cuda.current_device() in in_use and cuda.is_current_stream_capturing():
        return
    for device in in_use:
        cuda.synchronize(device)


def _wait_for_cupy(cupy: Any) -> None:
    cuda = cupy.cuda
    try:
        has_context = cuda.driver.ctxGetCurrent()
    except RuntimeError:  # CUDA has not been started
        return
    if has_context and not cuda.get_current_stream().is_capturing():
        cuda.runtime.deviceSynchronize()


def _wait_for_jax(jax: Any) -> None:
    if jax._src.xla_bridge.backends_are_initialized():
        jax.block_until_ready(jax.live_arrays())


_WAITS = {"torch": _wait_for_torch, "cupy": _wait_for_cupy, "jax": _wait_for_jax}
