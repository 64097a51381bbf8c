"""The part of CuPy 14's interface that the runner uses. Arrays are NumPy's."""

import re
from types import SimpleNamespace

import numpy as np

from . import cuda

if cuda.FAULT == "absent":
    raise ModuleNotFoundError("No module named 'cupy'", name="cupy")


class OutOfMemoryError(MemoryError):
    pass


class CompileException(Exception):
    pass


def __getattr__(name):
    return getattr(np, name)


def asarray(a, dtype=None):
    if cuda.FAULT == "no-driver":
        raise cuda.CUDARuntimeError("cudaErrorInsufficientDriver: CUDA driver is insufficient")
    return np.array(a, dtype)


def asnumpy(a):
    return np.array(a)


def empty(shape, dtype=float):
    if np.prod(shape) * np.dtype(dtype).itemsize > cuda.MEMORY_BYTES:
        raise OutOfMemoryError("Out of memory allocating too many bytes")
    return np.empty(shape, dtype)


def matmul(a, b, out=None):
    if cuda.FAULT == "no-cublas":
        raise ImportError("libcublas.so.13: cannot open shared object file")
    if cuda.get_current_stream().is_capturing():
        raise NotImplementedError("calling cuBLAS API during stream capture is unsupported")
    dtype = np.result_type(a, b)
    for operand in (a, b):
        _copy_if(operand.dtype != dtype or not operand.flags.forc)
    cuda.get_current_stream().enqueue("matmul")
    _copy_if(out is not None and (out.dtype != dtype or not out.flags.c_contiguous))
    return np.matmul(a, b) if out is None else out


def _copy_if(is_needed):
    """Where CuPy copies without a word, the copy takes the GPU's time here too."""
    if is_needed:
        cuda.get_current_stream().enqueue("copy")


def _fft(a):
    _copy_if(a.dtype.kind != "c" or a.base is not None or not a.flags.c_contiguous)
    cuda.get_current_stream().enqueue("fft")
    return a


fft = SimpleNamespace(fft=_fft)


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=None):
        assert isinstance(options, tuple)
        self.code = code

    def get_function(self, name):
        if cuda.FAULT == "no-nvrtc":
            raise RuntimeError("CuPy failed to load libnvrtc.so.13")
        if cuda.FAULT in cuda.TOO_OLD_FOR_CUDA_13:
            raise RuntimeError("CUDA_ERROR_INVALID_IMAGE: device kernel image is invalid")
        if error := re.search(r"#error .*", self.code):
            raise CompileException(f"catastrophic error: {error[0]}")
        return _Kernel(name)


class _Kernel:
    def __init__(self, name):
        self.name = name

    def __call__(self, grid, block, args, shared_mem=0):
        assert all(isinstance(shape, tuple) for shape in (grid, block, args))
        if self.name == "probe":
            args[0][0] = args[1]
        else:
            cuda.get_current_stream().enqueue(self.name)
