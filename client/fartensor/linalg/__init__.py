"""Linear algebra. Each function works on stacks of matrices in the last two axes."""

from fartensor._numpy.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from fartensor.linalg._derived import (
    cross,
    diagonal,
    lstsq,
    matrix_power,
    matrix_rank,
    multi_dot,
    outer,
    pinv,
    tensorinv,
    tensorsolve,
    trace,
)
from fartensor.linalg._factorisations import (
    EighResult,
    EigResult,
    QRResult,
    SlogdetResult,
    SVDResult,
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from fartensor.linalg._norms import cond, matrix_norm, norm, vector_norm
from fartensor_protos.errors import LinAlgError

__all__ = [
    "EigResult", "EighResult", "LinAlgError", "QRResult", "SVDResult", "SlogdetResult", "cholesky",
    "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq",
    "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm",
    "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "tensorinv",
    "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip
