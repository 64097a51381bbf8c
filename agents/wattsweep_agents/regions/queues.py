"""Waits for the work that PyTorch, CuPy or JAX have queued.

Nothing is imported, and a GPU on which the program has no CUDA context is not given one.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

# The calls that wait for one library's work, or None while it captures a CUDA graph.
_Waits = list[Callable[[], object]] | None


def wait_for_queues() -> None:
    due = []
    for name, waits_of in _WAITS.items():
        if (module := sys.modules.get(name)) is not None:
            try:
                if (waits := waits_of(module)) is None:
                    return  # a wait through any library would break the capture
                due += [(name, wait) for wait in waits]
            except Exception as error:
                _warn(name, error)
    for name, wait in due:
        try:
            wait()
        except Exception as error:
            _warn(name, error)


def current_device() -> int:
    """PyTorch's, for this thread. Asking before it has started CUDA would start it."""
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0


def _warn(name: str, error: Exception) -> None:
    """A fault of the program's own comes up again at its next use of the GPU."""
    warnings.warn(
        f"wattsweep could not wait for the work that {name} has queued ({error!r}), "
        "so a region may miss some. Wait for it yourself, and give sync=False.",
        RuntimeWarning,
        stacklevel=1,
    )


def _torch_waits(torch: Any) -> _Waits:
    cuda = torch.cuda
    if not cuda.is_initialized():
        return []
    in_use = [n for n in range(cuda.device_count()) if torch._C._cuda_hasPrimaryContext(n)]
    if cuda.current_device() in in_use and cuda.is_current_stream_capturing():
        return None
    return [partial(cuda.synchronize, device) for device in in_use]


def _cupy_waits(cupy: Any) -> _Waits:
    cuda = cupy.cuda
    try:
        if not cuda.driver.ctxGetCurrent():
            return []
    except RuntimeError:  # CUDA has not been started
        return []
    return None if cuda.get_current_stream().is_capturing() else [cuda.runtime.deviceSynchronize]


def _jax_waits(jax: Any) -> _Waits:
    if not jax._src.xla_bridge.backends_are_initialized():
        return []
    return [partial(jax.block_until_ready, jax.live_arrays())]


_WAITS = {"torch": _torch_waits, "cupy": _cupy_waits, "jax": _jax_waits}
