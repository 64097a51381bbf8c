"""Matrix products: by cuBLAS on CuPy arrays, by matmul on NumPy's.

cupy.matmul would copy transposed batches, widen batched fp16 to fp32, and cannot accumulate.
"""

from typing import Any, NamedTuple

import numpy as np

from wattsweep_workloads.device import Array, Step

_DATA_TYPES = {"float16": "CUDA_R_16F", "float32": "CUDA_R_32F", "complex64": "CUDA_C_32F"}


class Form(NamedTuple):
    transpose_a: bool = False
    transpose_b: bool = False
    accumulate: bool = False  # add to what c holds


def bind_product(xp: Any, a: Array, b: Array, c: Array, form: Form) -> Step:
    """c = a @ b, for contiguous matrices or equally long stacks of them. Sums are in fp32."""
    if xp is not np:
        return _with_cublas(xp.cuda, a, b, c, form)
    left, right = a.mT if form.transpose_a else a, b.mT if form.transpose_b else b

    def multiply() -> None:
        product = np.matmul(left, right, dtype=_sum_dtype(c))
        c[...] = c + product if form.accumulate else product

    return multiply


def _sum_dtype(c: Array) -> np.dtype[Any]:
    return np.promote_types(c.dtype, np.float32)


def _with_cublas(cuda: Any, a: Array, b: Array, c: Array, form: Form) -> Step:
    cublas, is_stack = cuda.cublas, c.ndim == 3
    data_type = getattr(cuda.runtime, _DATA_TYPES[c.dtype.name])
    factors = np.array([1, form.accumulate], _sum_dtype(c))

    def operand(array: Array) -> tuple[int, ...]:
        rows, columns = array.shape[-2:]
        matrix = (array.data.ptr, data_type, columns)
        return (*matrix, rows * columns) if is_stack else matrix

    # cuBLAS reads by columns, so it sees every matrix transposed: ask it for b' a' = c'.
    arguments = (
        cuda.get_cublas_handle(),
        cublas.CUBLAS_OP_T if form.transpose_b else cublas.CUBLAS_OP_N,
        cublas.CUBLAS_OP_T if form.transpose_a else cublas.CUBLAS_OP_N,
        c.shape[-1],
        c.shape[-2],
        a.shape[-2 if form.transpose_a else -1],
        factors.ctypes.data,
        *operand(b),
        *operand(a),
        factors.ctypes.data + factors.itemsize,
        *operand(c),
        *([len(c)] if is_stack else []),
        cublas.CUBLAS_COMPUTE_32F,
        cublas.CUBLAS_GEMM_DEFAULT,
    )
    gemm = cublas.gemmStridedBatchedEx if is_stack else cublas.gemmEx

    # cuBLAS gets bare addresses, so the function must keep their owners alive.
    def multiply(_owners: object = (factors, a, b, c)) -> None:
        gemm(*arguments)

    return multiply
