"""A stand-in for libcuda, the CUDA runtime, cuBLAS and cuFFT, on which the real CuPy runs.

    gpus = StandIn(tmp_path / "nvml")
    env = recording_driver_env(tmp_path / "cuda", gpus)
    run_cli("sweep", "-w", "fft", "--core", "900", env=env)

Each of the NVML stand-in's GPUs is an H100 to it. NVRTC really compiles, and launches and
operands are checked against the GPU's limits and allocations. Nothing is computed. Work loads
the GPU in CUDA_VISIBLE_DEVICES, and takes time that follows its clocks: see `MEMORY_SHARES`.
If RECORDING_DRIVER_LOG names a file, calls are appended to it, for `read_calls`.
"""

import os
from typing import NamedTuple

from tests.support.recording_driver import build

# Of the time at the top clocks, for `StandIn.truth`. The same numbers are in the C files.
MEMORY_SHARES = {"gemm": 0.05, "fft": 0.6, "kernel": 0.9}


class Call(NamedTuple):
    """`amount` is a kernel's threads, the operations of a gemm or an fft, or else bytes."""

    kind: str  # allocate, free, copy, memset, kernel, gemm, fft, plan, graph or wait
    name: str
    amount: float


def read_calls(log):
    """The calls that an open log has gained."""
    return [Call(kind, name, float(amount)) for kind, name, amount in map(str.split, log)]


def recording_driver_env(folder, gpus, *, with_cupy=True):
    """Variables for children. Without `with_cupy`, they bring CuPy and its libraries."""
    folder.mkdir(parents=True, exist_ok=True)
    build.compile_driver(folder)
    python_path = [build.SOURCE_DIR / "site"]
    if with_cupy:
        cupy_dir = build.fetch_cupy()
        build.compile_empty_libraries(folder, cupy_dir)
        python_path += [cupy_dir, *filter(None, [os.environ.get("PYTHONPATH")])]
    return gpus.env | {
        "LD_LIBRARY_PATH": f"{folder}:{gpus.env['LD_LIBRARY_PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, python_path)),
        "CUPY_CACHE_DIR": str(folder / "kernels"),
    }
