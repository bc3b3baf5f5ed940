"""Rules of the linear algebra ops."""

from dataclasses import replace

from fartensor_protos import dtypes
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import DTypeError, MatrixShapeError, ShapeError
from fartensor_protos.ops.arguments import broadcast, choice, common_dtype, dtype_or, flag
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Shape, Spec

_DIVERGED = "values did not converge; look for NaN or inf"

BREAKDOWNS = {
    "linalg.cholesky": "the matrix is not positive definite",
    **dict.fromkeys(("linalg.det", "linalg.slogdet", "linalg.qr"), "the factorisation failed"),
    **dict.fromkeys(("linalg.inv", "linalg.solve"), "the matrix is singular"),
    **dict.fromkeys(("linalg.svd", "linalg.svdvals"), f"the singular {_DIVERGED}"),
    **{
        f"linalg.{name}": f"the eigen{_DIVERGED}" for name in ("eig", "eigh", "eigvals", "eigvalsh")
    },
}
"""For kernels: the message of each factorisation's `LinAlgError`."""

NEED_FINITE = frozenset({"linalg.eig", "linalg.eigvals", "linalg.svd", "linalg.svdvals"})
"""Kernels refuse these a matrix with a NaN or an infinity, on which a library may never return."""


@define(Kind.KERNEL, "matmul")
def _matmul(x1: Spec, x2: Spec, /, *, dtype: Value = None) -> Inferred:
    a, b = x1.shape, x2.shape
    if not a or not b:
        raise ShapeError(f"shapes {a} and {b} need an axis each; use * to scale")
    inner = b[-2] if len(b) > 1 else b[0]
    if a[-1] != inner:
        raise ShapeError(f"shapes {a} and {b} do not align ({a[-1]} != {inner})")
    loop = dtype_or(dtype, common_dtype((x1, x2)))
    shape = _batch(a, b) + a[-2:-1] + (b[-1:] if len(b) > 1 else ())
    return Inferred((Spec(shape, loop),), (loop, loop))


@define(Kind.KERNEL, "linalg.eigh")
def _eigh(x: Spec, /, *, UPLO: Value = "L") -> Inferred:
    dtype = _solver_dtype(x)
    choice("UPLO", UPLO, ("L", "U", "l", "u"))
    outputs = (Spec(x.shape[:-1], dtypes.real_part(dtype)), Spec(x.shape, dtype))
    return Inferred(outputs, (dtype,), {"UPLO": str(UPLO).upper()}, fallible=True)


@define(Kind.KERNEL, "linalg.eigvalsh")
def _eigvalsh(x: Spec, /, *, UPLO: Value = "L") -> Inferred:
    return _first(_eigh(x, UPLO=UPLO))


@define(Kind.KERNEL, "linalg.eig")
def _eig(x: Spec, /) -> Inferred:
    dtype = _solver_dtype(x)
    result = dtypes.promote((dtype, dtypes.COMPLEX64))
    return Inferred((Spec(x.shape[:-1], result), Spec(x.shape, result)), (dtype,), fallible=True)


@define(Kind.KERNEL, "linalg.eigvals")
def _eigvals(x: Spec, /) -> Inferred:
    return _first(_eig(x))


@define(Kind.KERNEL, "linalg.slogdet")
def _slogdet(x: Spec, /) -> Inferred:
    dtype, batch = _solver_dtype(x), x.shape[:-2]
    return Inferred((Spec(batch, dtype), Spec(batch, dtypes.real_part(dtype))), (dtype,))


@define(Kind.KERNEL, "linalg.det")
def _det(x: Spec, /) -> Inferred:
    return _first(_slogdet(x))


@define(Kind.KERNEL, "linalg.qr")
def _qr(x: Spec, /, *, mode: Value = "reduced") -> Inferred:
    dtype = _solver_dtype(x, square=False)
    *batch, rows, columns = x.shape
    inner = (
        min(rows, columns) if choice("mode", mode, ("reduced", "complete")) == "reduced" else rows
    )
    outputs = (Spec((*batch, rows, inner), dtype), Spec((*batch, inner, columns), dtype))
    return Inferred(outputs, (dtype,), {"mode": mode})


@define(Kind.KERNEL, "linalg.svd")
def _svd(x: Spec, /, *, full_matrices: Value = True) -> Inferred:
    dtype, full = _solver_dtype(x, square=False), flag("full_matrices", full_matrices)
    *batch, rows, columns = x.shape
    rank = min(rows, columns)
    outputs = (
        Spec((*batch, rows, rows if full else rank), dtype),
        Spec((*batch, rank), dtypes.real_part(dtype)),
        Spec((*batch, columns if full else rank, columns), dtype),
    )
    return Inferred(outputs, (dtype,), {"full_matrices": full}, fallible=True)


@define(Kind.KERNEL, "linalg.svdvals")
def _svdvals(x: Spec, /) -> Inferred:
    inferred = _svd(x)
    return replace(inferred, outputs=inferred.outputs[1:2], params={})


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


def _first(inferred: Inferred) -> Inferred:
    return replace(inferred, outputs=inferred.outputs[:1])


def _batch(a: Shape, b: Shape) -> Shape:
    try:
        return broadcast(a[:-2], b[:-2])
    except ShapeError:
        raise ShapeError(f"the batch axes of shapes {a} and {b} do not broadcast") from None


def _solver_dtype(matrices: Spec, *others: Spec, square: bool = True) -> DType:
    """The dtype in which `matrices` are factorised."""
    shape = matrices.shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise MatrixShapeError(f"shape {shape} is not that of {'square ' * square}matrices")
    each = [dtypes.floating_or_double(x.dtype) for x in (matrices, *others)]
    for dtype in each:
        if dtype.itemsize == 2:
            raise DTypeError(f"does not take {dtype}; convert it to float32")
    return dtypes.promote(each)
