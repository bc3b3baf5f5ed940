"""Distributions of vectors. The normal is made of standard normals and a factor of `cov`."""

import operator
import warnings
from math import prod
from typing import Any

import numpy as np

from fartensor import linalg
from fartensor._core.prepare import plain
from fartensor._core.tensor import Tensor
from fartensor._numpy import elementwise
from fartensor.random._bits import BitGenerator, Size, refusals
from fartensor_protos.errors import DTypeError, LinAlgError, ShapeError
from fartensor_protos.ops import arguments
from fartensor_protos.ops.random import DOMAINS, drawn_shape

_USERS_FRAME = 4


@refusals()
def multivariate_normal(
    bits: BitGenerator, mean: Any, cov: Any, size: Size, check_valid: str, tol: float, method: str
) -> Tensor:
    arguments.choice("method", method, ("svd", "eigh", "cholesky"))
    arguments.choice("check_valid", check_valid, ("warn", "raise", "ignore"))
    mean, cov = bits.parameter(mean, "real"), bits.parameter(cov, "real")
    if mean.ndim != 1 or cov.shape != mean.shape * 2:
        raise ShapeError(f"a mean of shape {mean.shape} does not suit a cov of shape {cov.shape}")
    shape = drawn_shape(plain(size, "size")) + mean.shape
    try:
        factor, valid = _factorised(cov, method, tol, bits.legacy)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(error) from None
    if check_valid == "raise":
        bits.require(valid, "covariance")
    elif check_valid == "warn" and not valid:
        warnings.warn(DOMAINS["covariance"].demand, RuntimeWarning, _USERS_FRAME)
    # The last bits of the product depend on the layout, so it is NumPy's.
    factor = bits.operand(factor) if bits.legacy else bits.operand(factor).T
    offset = bits.operand(mean)
    rows = bits.draw("standard_normal", size=shape).reshape(prod(shape[:-1]), mean.size)
    result: Tensor = (rows @ factor + offset).reshape(shape)
    return result


@refusals()
def multivariate_hypergeometric(
    bits: BitGenerator, colors: Any, nsample: int, size: Size, method: str
) -> Tensor:
    arguments.choice("method", method, ("marginals", "count"))
    given, taken = bits.parameter(colors), operator.index(nsample)
    if given.size and given.dtype.kind not in "iu":
        raise DTypeError(f"colors must be integers, not {given.dtype}")
    counts = bits.parameter(given, "colors")
    # This method lists every item, and the server has to know the memory that it will take.
    listed = int(counts.sum()) if method == "count" else None
    if not isinstance(counts, Tensor):
        bits.require(taken <= counts.sum() <= DOMAINS["colors"].highest, "urn")
    return bits.draw("multivariate_hypergeometric", counts, nsample=taken, size=size, listed=listed)


def _factorised(cov: Any, method: str, tol: float, legacy: bool) -> tuple[Any, Any]:
    """NumPy's `f` with `f @ f.T == cov`, or if `legacy` its transpose; and whether there is one."""
    remote = isinstance(cov, Tensor)
    library: Any = linalg if remote else np.linalg
    sqrt: Any = elementwise.sqrt if remote else np.sqrt
    if method == "cholesky":
        return linalg.cholesky(cov, check=False) if remote else np.linalg.cholesky(cov), True
    if method == "eigh":
        values, vectors = library.eigh(cov)
        return vectors * sqrt(abs(values)), (values >= -tol).all()
    left, values, right = library.svd(cov)
    valid = (abs(right.T * values @ right - cov) <= tol + tol * abs(cov)).all()
    return sqrt(values)[:, None] * right if legacy else left * sqrt(values), valid
