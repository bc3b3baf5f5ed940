"""The kernels that call BLAS and LAPACK."""

from math import prod
from typing import Any

import numpy as np

from fartensor_backends.cancelling import checking
from fartensor_backends.cpu.kernels import lapack, products
from fartensor_backends.cpu.kernels.elementwise import cast
from fartensor_backends.cpu.kernels.table import Array, allocating, converted, serves
from fartensor_backends.interface import Kernel
from fartensor_protos.chunks import blocks
from fartensor_protos.dtypes import FLOAT32, FLOAT64, accumulator, is_bfloat16
from fartensor_protos.errors import LinAlgError
from fartensor_protos.ops import Bound
from fartensor_protos.ops.linalg import BREAKDOWNS, NEED_FINITE

SHORT_DOT, _MANY_DOTS = 32, 1024
_SLICE = 1 << 24  # Matrices, times the cube of their side.


@serves("matmul")
def _matmul(bound: Bound) -> Kernel:
    dtype, (result,) = accumulator(bound.result), bound.outputs
    in_blocks = products.Multiplier(dtype, bound.params.get("threads", 1))
    work = result.size, bound.inputs[0].shape[-1]
    multiply: Any = np.matmul if in_blocks.is_brief(*work) else in_blocks
    scratch = in_blocks.workspace(*work)

    def copies(*operands: Array) -> int:
        return scratch + sum(converted(x, dtype) or _copied_for_blas(x) for x in operands)

    def widened(a: Array, b: Array) -> Array:
        out = np.empty(result.shape, dtype)
        multiply(a.astype(dtype), b.astype(dtype), out)
        return out

    if is_bfloat16(bound.result):
        return allocating(bound, widened, copies)
    if all(x.dtype == dtype for x in bound.inputs):
        if multiply is np.matmul and dtype in (FLOAT32, FLOAT64) and _has_many_short_dots(bound):
            return Kernel(lambda a, b, out: np.einsum("...ij,...jk", a, b, out=out))
        return Kernel(multiply, lambda a, b: scratch + _copied_for_blas(a) + _copied_for_blas(b))
    return Kernel(lambda a, b, out: multiply(cast(a, dtype), cast(b, dtype), out), copies)


def _has_many_short_dots(bound: Bound) -> bool:
    """`matmul` would call BLAS for each."""
    (a, b), (out,) = (x.shape for x in bound.inputs), bound.outputs
    are_rows = min(len(a), len(b)) > 2 and out.shape[-2:] == (1, 1)
    return are_rows and a[-1] <= SHORT_DOT and out.size >= _MANY_DOTS


def _copied_for_blas(x: Array) -> int:
    """BLAS needs dense rows, or columns, in order. NumPy copies each matrix that lacks them."""
    if x.flags.forc:
        return 0
    size = x.itemsize
    (rows, columns), (down, across) = (1, *x.shape)[-2:], (0, *x.strides)[-2:]
    by_rows = across == size and (down >= size * columns or rows == 1)
    by_columns = down == size and (across >= size * rows or columns == 1)
    return 0 if by_rows or by_columns or rows * columns == 1 else rows * columns * size


@serves(*BREAKDOWNS)
def _factorise(bound: Bound) -> Kernel:
    name, count = bound.op.name, len(bound.inputs)
    function = lapack.function_for(bound)
    matrix, batch = bound.inputs[0].shape[-2:], lapack.batch_of(bound)
    most = max(_SLICE // max(prod(matrix) * min(matrix), 1), 1)

    def at_once(*arrays: Array) -> None:
        try:
            if name in NEED_FINITE and not np.isfinite(arrays[0]).all():
                raise np.linalg.LinAlgError
            results = function(*arrays[:count], **bound.params)
        except np.linalg.LinAlgError:
            raise LinAlgError(BREAKDOWNS[name]) from None
        results = results if isinstance(results, tuple) else (results,)
        for out, result in zip(arrays[count:], results, strict=True):
            out[...] = result

    def in_slices(*arrays: Array) -> None:
        stacks = [np.broadcast_to(x, batch + x.shape[-2:]) for x in arrays[:count] if x.ndim > 1]
        vectors = arrays[len(stacks) : count]
        for block in checking(blocks(batch, most)):
            at_once(*[x[block] for x in stacks], *vectors, *[x[block] for x in arrays[count:]])

    run = in_slices if prod(batch) > most else at_once
    # NumPy works in double precision: on the operands, on the results, and for one matrix at a
    # time on LAPACK's copies of both and its own workspace.
    specs = bound.inputs + bound.outputs
    elements = 2 * sum(x.size for x in specs) + sum(prod(x.shape[-2:]) for x in bound.outputs)
    elements += (4 if name == "linalg.svd" else 2) * min(matrix) ** 2
    return Kernel(run, lambda *_: elements * (16 if bound.result.kind == "c" else 8))
