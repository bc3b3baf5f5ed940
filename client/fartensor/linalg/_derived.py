"""What is made of products and factorisations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from numpy.typing import DTypeLike

from fartensor import _creation, _dispatch, _dtypes, _linear_algebra, _manipulation, _searching
from fartensor._autograd.pseudo_inverse import record_pseudo_inverse
from fartensor._autograd.recording import place_of
from fartensor._formulas import squared_sizes
from fartensor._tensor import Operand, Tensor
from fartensor.linalg._factorisations import adjoint, inv, svd, svdvals
from fartensor_protos.errors import MatrixShapeError, ShapeError


def diagonal(x: Operand, /, *, offset: int = 0) -> Tensor:
    """A view of a diagonal of the matrices in the last two axes."""
    return _manipulation.diagonal(x, offset, -2, -1)


def trace(x: Operand, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sums along a diagonal of the matrices in the last two axes."""
    return _linear_algebra.trace(x, offset, -2, -1, dtype)


def outer(x1: Operand, x2: Operand, /) -> Tensor:
    """The outer product of two vectors."""
    a, b = _dispatch.as_tensors(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ShapeError(f"linalg.outer: shapes {a.shape} and {b.shape} are not those of vectors")
    return _linear_algebra.outer(a, b)


def multi_dot(arrays: Sequence[Operand], /) -> Tensor:
    """The product of several matrices, from left to right."""
    return reduce(_linear_algebra.dot, _dispatch.as_tensors(*arrays))


def matrix_power(x: Operand, n: int, /) -> Tensor:
    """Square matrices to an integer power. For a negative one, it waits as `inv` does."""
    x = _dispatch.as_tensor(x)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise MatrixShapeError(
            f"linalg.matrix_power: shape {x.shape} is not that of square matrices"
        )
    if n < 0:
        return matrix_power(inv(x), -n)
    if n == 0:
        return _creation.full(x.shape, _creation.eye(x.shape[-1], dtype=x.dtype, device=x.device))
    if n == 1:
        return x.copy()
    even = matrix_power(x @ x, n // 2)
    return even @ x if n % 2 else even


def matrix_rank(
    x: Operand,
    /,
    tol: Operand | None = None,
    hermitian: bool = False,
    *,
    rtol: Operand | None = None,
) -> Tensor:
    """How many singular values pass `tol`, or `rtol` times the largest; by default, rounding."""
    x = _dispatch.as_tensor(x)
    values = svdvals(x if x.ndim > 1 else x.reshape(1, -1))
    if tol is not None:
        return (values > _dispatch.as_tensor(tol, beside=x)[..., None]).sum(-1)
    return _significant(x, values, rtol).sum(-1)


def pinv(
    x: Operand,
    /,
    rcond: Operand | None = None,
    hermitian: bool = False,
    *,
    rtol: Operand | None = None,
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as zero.

    NumPy calls that `rcond`. By default it is the size of the rounding errors.
    """
    x = _dispatch.as_tensor(x)
    u, values, vh = svd(x, full_matrices=False)
    return _pseudo_inverse(x, u, values, vh, rtol if rcond is None else rcond)


def lstsq(
    a: Operand, b: Operand, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `x` that brings `a @ x` closest to `b`.

    Then come the residuals, the rank of `a` and its singular values. The residuals are sums of
    squares, and are empty unless `a` is tall and of full rank. So for a tall `a`, it waits.
    """
    a, b = _dispatch.as_tensors(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise MatrixShapeError(f"linalg.lstsq: shapes {a.shape} and {b.shape} are not a system")
    dtype = _dtypes.result_type(*[_dispatch.as_floating(x[:0]) for x in (a, b)])
    a, sides = a.astype(dtype, copy=False), b if b.ndim == 2 else b[:, None]
    u, values, vh = svd(a, full_matrices=False)
    rtol = _dtypes.finfo(dtype).eps if rcond is not None and rcond < 0 else rcond
    kept, closed = _significant(a, values, rtol), _has_real_gradient(a)
    left, scales, right = (part.detach() if closed else part for part in (u, values, vh))
    x = adjoint(right) @ _divided(adjoint(left) @ sides, scales[:, None], kept[:, None])
    if closed:  # This adds zero: a product with the inverse itself would be less accurate.
        inverse = _pseudo_inverse(a, u, values, vh, rtol)
        x = x + (inverse - inverse.detach()) @ sides
    x, rank = x.astype(dtype, copy=False), kept.sum()
    determined = a.shape[0] > a.shape[1] and int(rank) == a.shape[1]
    residuals = squared_sizes(sides - a @ x).sum(0) if determined else values[:0].copy()
    return x if b.ndim == 2 else x[:, 0], residuals.astype(values.dtype, copy=False), rank, values


def _has_real_gradient(x: Tensor) -> bool:
    return x.dtype.kind != "c" and place_of(x) is not None


def _pseudo_inverse(
    x: Tensor, u: Tensor, values: Tensor, vh: Tensor, rtol: Operand | None
) -> Tensor:
    kept = _significant(x, values, rtol)
    inverse = adjoint(vh) @ (_divided(1, values, kept)[..., None] * adjoint(u))
    if not _has_real_gradient(x):
        return inverse
    if rtol is not None:  # What is inverted is `x` less the part that is cut off, which moves too.
        cut = _searching.where(_significant(x, values, None) & ~kept, values, 0)
        x = x - u * cut[..., None, :] @ vh
    return record_pseudo_inverse(x, inverse.detach())


def _divided(x: Operand, values: Tensor, kept: Tensor) -> Tensor:
    """`x / values` where those are kept, else zero. Dividing by a zero would spoil the gradient."""
    return _searching.where(kept, x / _searching.where(kept, values, 1), 0)


def _significant(x: Tensor, values: Tensor, rtol: Operand | None) -> Tensor:
    """Which of the singular values of `x` are not as good as zero."""
    rtol = max(x.shape[-2:], default=1) * _dtypes.finfo(values).eps if rtol is None else rtol
    return values > values[..., :1] * _dispatch.as_tensor(rtol, beside=x)[..., None]
