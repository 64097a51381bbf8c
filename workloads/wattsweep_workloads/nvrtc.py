"""Compiles CUDA source with NVRTC, which needs no GPU."""

import ctypes
import os
from collections.abc import Iterable

from wattsweep_core.errors import CudaUnavailableError, InputError
from wattsweep_workloads.installing import pip_install
from wattsweep_workloads.sources import COMPILE_OPTIONS

_MOST_LOG_LINES = 30
_SUCCESS = 0

Folders = Iterable[str | os.PathLike[str]]


def compile_ptx(
    source: str, *, name: str, arch: str = "compute_80", include_dirs: Folders = ()
) -> str:
    """The PTX of `source`, which the compiler's messages call `name`.

    Raises InputError, with those messages, or CudaUnavailableError if there is no NVRTC.
    """
    # Without the last option, a constructor or a constexpr function counts as the host's.
    ptx = _compile(source, name, [*_options(arch, include_dirs), "-default-device"], "PTX")
    return ptx.rstrip(b"\0").decode(errors="replace")


def compile_cubin(source: str, *, name: str, arch: str) -> bytes:
    """Machine code for one architecture, such as sm_90, with the options that CuPy adds."""
    return _compile(source, name, [*_options(arch, ()), "-ftz=true"], "CUBIN")


def rejection(name: str, log: str) -> InputError:
    lines = log.strip("\0\n ").splitlines()[:_MOST_LOG_LINES]
    return InputError(
        "\n".join([f"{name} does not compile:", *lines]),
        "Kernels, and what they refer to, must compile without the host's headers. For `predict`, "
        "-D NAME=VALUE defines a macro and -I FOLDER finds a header.",
    )


def _options(arch: str, include_dirs: Folders) -> list[str]:
    folders = [*include_dirs, *_toolkit_includes()]
    return [*COMPILE_OPTIONS, f"--gpu-architecture={arch}", *(f"-I{path}" for path in folders)]


def _toolkit_includes() -> list[str]:
    """Where cuda_fp16.h, libcu++ and the parts of mma.h are. CUDA 12 has a wheel for each."""
    from cuda.pathfinder import find_nvidia_header_directory

    folders = map(find_nvidia_header_directory, ("cudart", "cccl", "nvcc"))
    return [folder for folder in dict.fromkeys(folders) if folder]


def _load() -> ctypes.CDLL:
    """Found as CuPy finds it. cuda-bindings would tie the install to one major version of CUDA."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except DynamicLibNotFoundError as error:
        raise CudaUnavailableError(
            "NVRTC, the CUDA compiler, is not installed.",
            f"Install it with {pip_install('wattsweep[nvrtc]')}; it needs no GPU.",
        ) from error


def _compile(source: str, name: str, options: list[str], output: str) -> bytes:
    nvrtc, program = _load(), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), name.encode(), 0, None, None)
    try:
        words = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
        if nvrtc.nvrtcCompileProgram(program, len(options), words) != _SUCCESS:
            raise rejection(name, _fetch(nvrtc, program, "ProgramLog").decode(errors="replace"))
        return _fetch(nvrtc, program, output)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def _fetch(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, output: str) -> bytes:
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{output}Size"](program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{output}"](program, buffer)
    return buffer.raw
