"""Linear algebra."""

from typing import Literal, NamedTuple

from fartensor import _dispatch, _elementwise
from fartensor._linear_algebra import matmul, matrix_transpose
from fartensor._prepare import params_of
from fartensor._tensor import Operand, Tensor
from fartensor_protos.errors import LinAlgError

__all__ = [
    "EighResult",
    "LinAlgError",
    "cholesky",
    "eigh",
    "inv",
    "matmul",
    "matrix_transpose",
    "solve",
]


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def eigh(x: Operand, /, UPLO: Literal["L", "U"] = "L") -> EighResult:
    """The eigenvalues, ascending, and the eigenvectors, as columns, of Hermitian matrices.

    Only the lower or the upper triangle is read. If the method does not converge, reading either
    result raises `LinAlgError`.
    """
    vectors: list[Tensor] = []
    values = _dispatch.apply("linalg.eigh", (x,), params_of(UPLO=UPLO), more=vectors)
    return EighResult(values, *vectors)


def cholesky(x: Operand, /, *, upper: bool = False, check: bool = True) -> Tensor:
    """The lower-triangular `L` with `L @ L.conj().mT == x`; with `upper`, its adjoint.

    It waits, and raises `LinAlgError` unless the matrices are positive definite. With
    `check=False` it returns at once, and reading the result raises.
    """
    if upper:
        return _adjoint(cholesky(_adjoint(x), check=check))
    return _solver("linalg.cholesky", (x,), check)


def inv(x: Operand, /, *, check: bool = True) -> Tensor:
    """The inverses of square matrices.

    It waits, and raises `LinAlgError` if one is singular. With `check=False` it returns at once,
    and reading the result raises.
    """
    return _solver("linalg.inv", (x,), check)


def solve(x1: Operand, x2: Operand, /, *, check: bool = True) -> Tensor:
    """The `x` with `x1 @ x == x2`, where `x2` is one vector, or matrices.

    It waits, and raises `LinAlgError` if a matrix is singular. With `check=False` it returns at
    once, and reading the result raises.
    """
    return _solver("linalg.solve", (x1, x2), check)


def _solver(op: str, operands: tuple[Operand, ...], check: bool) -> Tensor:
    result = _dispatch.apply(op, operands)
    if check:
        _dispatch.check(result)
    return result


def _adjoint(x: Operand) -> Tensor:
    swapped = matrix_transpose(x)
    return _elementwise.conj(swapped) if swapped.dtype.kind == "c" else swapped
