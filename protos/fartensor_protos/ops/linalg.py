"""Rules of the linear algebra ops."""

from fartensor_protos import dtypes
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import ArgumentError, DTypeError, NotSquareError, ShapeError, quote
from fartensor_protos.ops.arguments import broadcast, common_dtype
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Shape, Spec

BREAKDOWNS = {
    "linalg.cholesky": "the matrix is not positive definite",
    "linalg.eigh": "the eigenvalues did not converge; look for NaN or inf",
    "linalg.inv": "the matrix is singular",
    "linalg.solve": "the matrix is singular",
}
"""For kernels: the message of each op's `LinAlgError`."""


@define(Kind.KERNEL, "matmul")
def _matmul(x1: Spec, x2: Spec, /) -> Inferred:
    a, b = x1.shape, x2.shape
    if not a or not b:
        raise ShapeError(f"shapes {a} and {b} need an axis each; use * to scale")
    inner = b[-2] if len(b) > 1 else b[0]
    if a[-1] != inner:
        raise ShapeError(f"shapes {a} and {b} do not align ({a[-1]} != {inner})")
    dtype = common_dtype((x1, x2))
    shape = _batch(a, b) + a[-2:-1] + (b[-1:] if len(b) > 1 else ())
    return Inferred((Spec(shape, dtype),), (dtype, dtype))


@define(Kind.KERNEL, "linalg.eigh")
def _eigh(x: Spec, /, *, UPLO: Value = "L") -> Inferred:
    dtype = _solver_dtype(x)
    if UPLO not in ("L", "U", "l", "u"):
        raise ArgumentError(f"UPLO must be 'L' or 'U', not {quote(UPLO)}")
    outputs = (Spec(x.shape[:-1], dtypes.real_part(dtype)), Spec(x.shape, dtype))
    return Inferred(outputs, (dtype,), {"UPLO": str(UPLO).upper()}, fallible=True)


@define(Kind.KERNEL, "linalg.inv", "linalg.cholesky")
def _square_result(x: Spec, /) -> Inferred:
    dtype = _solver_dtype(x)
    return Inferred((Spec(x.shape, dtype),), (dtype,), fallible=True)


@define(Kind.KERNEL, "linalg.solve")
def _solve(x1: Spec, x2: Spec, /) -> Inferred:
    dtype = _solver_dtype(x1, x2)
    a, b = x1.shape, x2.shape
    if not b or b[-2:][0] != a[-1]:
        raise ShapeError(f"a right-hand side of shape {b} does not suit matrices of shape {a}")
    return Inferred((Spec(_batch(a, b) + b[-2:], dtype),), (dtype, dtype), fallible=True)


def _batch(a: Shape, b: Shape) -> Shape:
    try:
        return broadcast(a[:-2], b[:-2])
    except ShapeError:
        raise ShapeError(f"the batch axes of shapes {a} and {b} do not broadcast") from None


def _solver_dtype(matrices: Spec, *others: Spec) -> DType:
    """The dtype in which square `matrices` are factorised."""
    if len(matrices.shape) < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise NotSquareError(f"shape {matrices.shape} is not that of square matrices")
    each = [dtypes.floating_or_double(x.dtype) for x in (matrices, *others)]
    for dtype in each:
        if dtype.itemsize == 2:
            raise DTypeError(f"does not take {dtype}; convert it to float32")
    return dtypes.promote(each)
