"""Factorisations and solvers.

If one that does not wait breaks down, reading any of its results raises `LinAlgError`.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, overload

from fartensor._core import recorder, transfer
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import creation, elementwise
from fartensor._numpy.linear_algebra import matrix_transpose
from fartensor_protos.errors import MatrixShapeError, UnsupportedError
from fartensor_protos.leaving import left_to_numpy


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def eigh(a: Operand, UPLO: Literal["L", "U"] = "L") -> EighResult:
    """The eigenvalues, ascending, and the eigenvectors, as columns, of Hermitian matrices.

    Only the lower or the upper triangle is read.
    """
    return EighResult(*_factors("linalg.eigh", a, UPLO=str(UPLO).upper()))


def eigvalsh(a: Operand, UPLO: Literal["L", "U"] = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    return recorder.apply("linalg.eigvalsh", (a,), params_of(UPLO=str(UPLO).upper()))


def eig(a: Operand) -> EigResult:
    """The eigenvalues and eigenvectors of square matrices. Both are always complex.

    That is the standard's rule. `numpy.linalg.eig(t)` waits, and makes them real if it can.
    """
    return EigResult(*_factors("linalg.eig", a))


def eigvals(a: Operand) -> Tensor:
    """The eigenvalues of `eig`."""
    return recorder.apply("linalg.eigvals", (a,))


def det(a: Operand) -> Tensor:
    """The determinants of square matrices."""
    return recorder.apply("linalg.det", (a,))


def slogdet(a: Operand) -> SlogdetResult:
    """The determinants' signs, and the logarithms of their magnitudes."""
    return SlogdetResult(*_factors("linalg.slogdet", a))


@overload
def qr(a: Operand, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: Operand, mode: Literal["r"]) -> Tensor: ...
def qr(a: Operand, mode: str = "reduced") -> QRResult | Tensor:
    """An orthonormal `Q` and an upper-triangular `R` with `Q @ R == a`. Mode "r" gives only `R`."""
    if mode == "raw":
        raise left_to_numpy(UnsupportedError("no device gives the reflectors"))
    return qr(a).R if mode == "r" else QRResult(*_factors("linalg.qr", a, mode=mode))


@overload
def svd(
    a: Operand, full_matrices: bool = True, compute_uv: Literal[True] = True, hermitian: bool = ...
) -> SVDResult: ...
@overload
def svd(
    a: Operand, full_matrices: bool = True, *, compute_uv: Literal[False], hermitian: bool = ...
) -> Tensor: ...
def svd(
    a: Operand, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Tensor:
    """The singular value decomposition: `a == U * S @ Vh`, if `full_matrices` is false.

    With `hermitian`, only the lower triangle is read.
    """
    x = mirrored(recorder.as_tensor(a)) if hermitian else a
    if not compute_uv:
        return svdvals(x)
    return SVDResult(*_factors("linalg.svd", x, full_matrices=full_matrices))


def svdvals(x: Operand, /) -> Tensor:
    """The singular values, descending."""
    return recorder.apply("linalg.svdvals", (x,))


def cholesky(x: Operand, /, *, upper: bool = False, check: bool = True) -> Tensor:
    """The lower-triangular `L` with `L @ L.conj().mT == x`; with `upper`, its adjoint.

    It waits, and raises `LinAlgError` unless the matrices are positive definite. With
    `check=False` it returns at once, and reading the result raises.
    """
    if upper:
        return adjoint(cholesky(adjoint(x), check=check))
    return _solver("linalg.cholesky", (x,), check)


def inv(a: Operand, *, check: bool = True) -> Tensor:
    """The inverses of square matrices.

    It waits, and raises `LinAlgError` if one is singular. With `check=False` it returns at once,
    and reading the result raises.
    """
    return _solver("linalg.inv", (a,), check)


def solve(a: Operand, b: Operand, *, check: bool = True) -> Tensor:
    """The `x` with `a @ x == b`, where `b` is one vector, or matrices.

    It waits, and raises `LinAlgError` if a matrix is singular. With `check=False` it returns at
    once, and reading the result raises.
    """
    return _solver("linalg.solve", (a, b), check)


def _factors(op: str, x: Operand, **params: object) -> list[Tensor]:
    others: list[Tensor] = []
    return [recorder.apply(op, (x,), params_of(**params), more=others), *others]


def _solver(op: str, operands: tuple[Operand, ...], check: bool) -> Tensor:
    result = recorder.apply(op, operands)
    if check:
        transfer.check(result)
    return result


def adjoint(x: Operand) -> Tensor:
    swapped = matrix_transpose(x)
    return elementwise.conj(swapped) if swapped.dtype.kind == "c" else swapped


def square(given: Operand) -> Tensor:
    x = recorder.as_tensor(given)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise MatrixShapeError(f"shape {x.shape} is not that of square matrices")
    return x


def mirrored(x: Tensor) -> Tensor:
    """The Hermitian matrices that have the lower triangles of `x`."""
    below = creation.tril(square(x), -1)
    return below + adjoint(below) + creation.triu(creation.tril(x.real))
