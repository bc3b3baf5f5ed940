"""Linear algebra."""

from typing import Literal, NamedTuple

from fartensor import _dispatch
from fartensor._linear_algebra import matmul, matrix_transpose
from fartensor._prepare import params_of
from fartensor._tensor import Operand, Tensor
from fartensor_protos.errors import LinAlgError

__all__ = ["EighResult", "LinAlgError", "eigh", "matmul", "matrix_transpose"]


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
