"""Matrix products by cuBLAS. Halves go to the tensor cores as they are, and add up in float32.

`cupy.matmul` would copy each operand that is not row-major, and widen halves in a batch.
"""

from math import prod
from typing import NamedTuple

import cupy
import numpy as np

from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels.cupy_arrays import LARGEST_INT, check_count
from fartensor_backends.cuda.programs import convert, converted
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import FLOAT64, DType, is_bfloat16, name_of, real_part, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Shape, Spec, broadcast_strides, merge_axes

# Values of cudaDataType_t.
_TYPES = {"float32": 0, "float64": 1, "float16": 2, "complex64": 4, "complex128": 5, "bfloat16": 14}
_BFLOAT16_FROM = 80  # The compute capability.


class _Matrices(NamedTuple):
    """As cuBLAS takes them. It reads by columns, so to it a row-major matrix is transposed."""

    by_columns: bool
    leading: int
    step: int
    """From one matrix to the next."""


def prepare(gpu: Gpu, bound: Bound, shape: Shape) -> Kernel:
    """`shape` is the batch's, and then the rows, the columns and the inner length."""
    batch, (rows, columns, inner) = shape[:-3], shape[-3:]
    check_count("rows or columns in a product", max(rows, columns, inner))
    check_count("matrices in a batch", prod(batch))
    is_native = gpu.capability >= _BFLOAT16_FROM or not is_bfloat16(bound.result)
    dtype = bound.result if is_native else widened(bound.result)
    product = Spec(shape[:-1], dtype)

    def copy_of(x: GpuArray) -> Spec | None:
        if x.dtype == dtype and _as_matrices(x, batch):
            return None
        is_even = prod(x.shape[:-2]) in (1, prod(batch))
        return Spec(x.shape if is_even else batch + x.shape[-2:], dtype)

    def run(a: GpuArray, b: GpuArray, out: GpuArray) -> None:
        a, b = (converted(gpu, x, spec) if (spec := copy_of(x)) else x for x in (a, b))
        into = out if is_native else gpu.allocate(product)
        _multiply(gpu, a, b, into)
        if into is not out:
            convert(gpu, into, out)

    def workspace(a: GpuArray, b: GpuArray) -> int:
        copies = [spec.nbytes for spec in (copy_of(a), copy_of(b)) if spec]
        return sum(copies) + product.nbytes * (not is_native)

    return Kernel(run, workspace)


def _as_matrices(x: GpuArray, batch: Shape) -> _Matrices | None:
    *outer, down, across = [stride // x.dtype.itemsize for stride in x.strides]
    _, (steps,) = merge_axes(batch, [broadcast_strides(tuple(outer), batch)], range(len(batch)))
    if len(steps) > 1 or steps[0] < 0:
        return None
    rows, columns = x.shape[-2:]
    for by_columns, near, length, far, count in (
        (False, across, columns, down, rows),
        (True, down, rows, across, columns),
    ):
        leading = far if count > 1 else length
        if (near == 1 or length == 1) and length <= leading <= LARGEST_INT:
            return _Matrices(by_columns, leading, steps[0])
    return None


def _multiply(gpu: Gpu, a: GpuArray, b: GpuArray, out: GpuArray) -> None:
    """cuBLAS is asked for the transposed product, which is `b.T @ a.T`."""
    cublas, batch, (rows, columns) = cupy.cuda.cublas, out.shape[:-2], out.shape[-2:]
    left, right, count = _as_matrices(a, batch), _as_matrices(b, batch), prod(batch)
    assert left is not None
    assert right is not None
    is_stacked = not left.by_columns and left.step == rows * left.leading
    if is_stacked and not right.step and rows * count <= LARGEST_INT:
        rows, count = rows * count, 1

    code, wide = _TYPES[name_of(out.dtype)], widened(out.dtype)
    one, zero = np.ones(1, wide), np.zeros(1, wide)
    ways = [cublas.CUBLAS_OP_T if x.by_columns else cublas.CUBLAS_OP_N for x in (right, left)]
    start = *ways, columns, rows, a.shape[-1], one.ctypes.data
    first, second = (b.memory.ptr, code, right.leading), (a.memory.ptr, code, left.leading)
    result, end = (zero.ctypes.data, out.memory.ptr, code, columns), _how(wide)
    with gpu.libraries.blas(gpu.stream) as handle:
        if count == 1:
            cublas.gemmEx(handle, *start, *first, *second, *result, *end)
        else:
            operands = *first, right.step, *second, left.step, *result, rows * columns
            cublas.gemmStridedBatchedEx(handle, *start, *operands, count, *end)


def _how(wide: DType) -> tuple[int, int]:
    cublas = cupy.cuda.cublas
    precision = (
        cublas.CUBLAS_COMPUTE_64F if real_part(wide) == FLOAT64 else cublas.CUBLAS_COMPUTE_32F
    )
    return precision, cublas.CUBLAS_GEMM_DEFAULT
