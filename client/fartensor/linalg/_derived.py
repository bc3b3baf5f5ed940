"""What is made of products and factorisations."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from types import EllipsisType

from numpy.typing import DTypeLike

from fartensor._core import dimensions, hooks, recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import creation, datatypes, linear_algebra, manipulation, masks, precision
from fartensor._numpy.outputs import deliver
from fartensor._numpy.precision import squared_sizes
from fartensor.linalg._factorisations import adjoint, inv, mirrored, solve, square, svd, svdvals
from fartensor_protos.dtypes import FLOAT64, floating_or_double, real_part, widened
from fartensor_protos.errors import ArgumentError, MatrixShapeError, ShapeError

_PINV_CUTOFF = 1e-15


def diagonal(x: Operand, /, *, offset: int = 0) -> Tensor:
    """A view of a diagonal of the matrices in the last two axes."""
    return manipulation.diagonal(x, offset, -2, -1)


def trace(x: Operand, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sums along a diagonal of the matrices in the last two axes."""
    return linear_algebra.trace(x, offset, -2, -1, dtype)


def cross(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of length 3 along an axis."""
    a, b = recorder.as_tensors(x1, x2)
    lengths = [x.shape[dimensions.axis_of(axis, x.ndim)] for x in (a, b)]
    if lengths != [3, 3]:
        raise ShapeError(f"the vectors must have length 3, not {lengths[0]} and {lengths[1]}")
    return linear_algebra.cross(a, b, axis=axis)


def outer(x1: Operand, x2: Operand, /) -> Tensor:
    """The outer product of two vectors."""
    a, b = recorder.as_tensors(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ShapeError(f"shapes {a.shape} and {b.shape} are not those of vectors")
    return linear_algebra.outer(a, b)


def multi_dot(arrays: Sequence[Operand], *, out: Tensor | None = None) -> Tensor:
    """The product of several matrices. The pair with the smallest product goes first."""
    tensors = recorder.as_tensors(*arrays)
    ranks = [x.ndim for x in tensors]
    if len(ranks) < 2 or (len(ranks) > 2 and not ({*ranks} <= {1, 2} and 1 not in ranks[1:-1])):
        raise MatrixShapeError(
            "takes two or more matrices, of which the first and the last may be "
            f"vectors, not shapes {[x.shape for x in tensors]}"
        )
    while len(tensors) > 1:
        sizes = [prod(a.shape[:-1] + b.shape[1:]) for a, b in pairwise(tensors)]
        at = sizes.index(min(sizes))
        tensors[at] = linear_algebra.dot(tensors[at], tensors.pop(at + 1))
    return deliver(tensors[0], out)


def tensorinv(a: Operand, ind: int = 2) -> Tensor:
    """The inverse under `tensordot` over `ind` axes. It waits, as `inv` does."""
    x = recorder.as_tensor(a)
    if ind < 1:
        raise ArgumentError(f"ind must be positive, not {ind}")
    inner, outer = x.shape[:ind], x.shape[ind:]
    return inv(x.reshape(prod(inner), prod(outer))).reshape(outer + inner)


def tensorsolve(a: Operand, b: Operand, axes: Sequence[int] | None = None) -> Tensor:
    """The `x` with `tensordot(a, x, x.ndim) == b`, once `axes` of `a` are moved to its end."""
    a, b = recorder.as_tensors(a, b)
    if axes is not None:
        a = manipulation.moveaxis(a, axes, range(-len(axes), 0))
    unknowns = a.shape[b.ndim :]
    if a.size != prod(unknowns) ** 2:
        raise MatrixShapeError(f"shapes {a.shape} and {b.shape} are not a square system")
    return solve(a.reshape(prod(unknowns), prod(unknowns)), b.reshape(-1)).reshape(unknowns)


def matrix_power(a: Operand, n: int) -> Tensor:
    """Square matrices to an integer power. For a negative one, it waits as `inv` does."""
    a = square(a)
    n = dimensions.integer("n", n)
    if n < 0:
        return matrix_power(inv(a), -n)
    if n == 0:
        return creation.full(a.shape, creation.eye(a.shape[-1], dtype=a.dtype, device=a.device))
    if n == 1:
        return a.copy()
    even = matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


def matrix_rank(
    A: Operand,
    tol: Operand | None = None,
    hermitian: bool = False,
    *,
    rtol: Operand | None = None,
) -> Tensor:
    """How many singular values pass `tol`, or `rtol` times the largest; by default, rounding.

    With `hermitian`, only the lower triangle is read.
    """
    if tol is not None and rtol is not None:
        raise ArgumentError("give tol or rtol, not both")
    A = recorder.as_tensor(A)
    if A.ndim < 2:
        return A.any().astype(precision.index_dtype(A))
    values = svdvals(mirrored(A) if hermitian else A)
    if tol is not None:
        return (values > recorder.as_tensor(tol, beside=A)[..., None]).sum(-1)
    return _significant(values, _rounding(A) if rtol is None else rtol).sum(-1)


def pinv(
    a: Operand,
    rcond: Operand | None = None,
    hermitian: bool = False,
    *,
    rtol: Operand | EllipsisType | None = ...,
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as zero.

    NumPy also calls that `rcond`. It is 1e-15 by default; `rtol=None` asks for the size of the
    dtype's rounding errors. With `hermitian`, only the lower triangle is read.
    """
    if rcond is not None and rtol is not ...:
        raise ArgumentError("give rcond or rtol, not both")
    a = precision.as_floating(a)
    wide = _in_double(mirrored(a) if hermitian else a)
    if rcond is None and rtol is ...:
        # Without double precision, so low a cut-off would let the SVD's own errors through.
        rcond = _PINV_CUTOFF if real_part(wide.dtype) == FLOAT64 else _rounding(wide)
    elif rcond is None and rtol is not ...:
        rcond = rtol
    u, values, vh = svd(wide, full_matrices=False)
    kept = _significant(values, _rounding(a) if rcond is None else rcond)
    return _pseudo_inverse(wide, u, values, vh, kept).astype(a.dtype, copy=False)


def lstsq(
    a: Operand, b: Operand, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `x` that brings `a @ x` closest to `b`.

    Then come the residuals, the rank of `a` and its singular values. The residuals are sums of
    squares, and are empty unless `a` is tall and of full rank. So for a tall `a`, it waits.
    """
    a, b = recorder.as_tensors(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise MatrixShapeError(f"shapes {a.shape} and {b.shape} are not a system")
    dtype = datatypes.result_type(*[precision.as_floating(x[:0]) for x in (a, b)])
    a, sides = _in_double(a.astype(dtype, copy=False)), b if b.ndim == 2 else b[:, None]
    u, values, vh = svd(a, full_matrices=False)
    if rcond is None:
        rcond = _rounding(a)
    elif not 0 < rcond < 1:
        rcond = datatypes.finfo(a).eps / 2  # As LAPACK has it.
    kept, closed = _significant(values, rcond), _has_real_gradient(a)
    left, scales, right = (part.detach() if closed else part for part in (u, values, vh))
    x = adjoint(right) @ _divided(adjoint(left) @ sides, scales[:, None], kept[:, None])
    if closed:  # This adds zero: a product with the inverse itself would be less accurate.
        inverse = _pseudo_inverse(a, u, values, vh, kept)
        x = x + (inverse - inverse.detach()) @ sides
    rank = kept.sum()
    determined = a.shape[0] > a.shape[1] and int(rank) == a.shape[1]
    residuals = squared_sizes(sides - a @ x).sum(0) if determined else values[:0].copy()
    residuals, values = (y.astype(real_part(dtype), copy=False) for y in (residuals, values))
    return (x if b.ndim == 2 else x[:, 0]).astype(dtype, copy=False), residuals, rank, values


def _in_double(x: Tensor) -> Tensor:
    """NumPy factorises single precision in double, and its cut-offs count on that."""
    return x if x.dtype != widened(x.dtype) else precision.as_double(x)  # `svd` refuses halves.


def _has_real_gradient(x: Tensor) -> bool:
    return x.dtype.kind != "c" and hooks.observer.follows(x)


def _pseudo_inverse(x: Tensor, u: Tensor, values: Tensor, vh: Tensor, kept: Tensor) -> Tensor:
    inverse = adjoint(vh) @ (_divided(1, values, kept)[..., None] * adjoint(u))
    if not _has_real_gradient(x):
        return inverse
    # What is inverted is `x` less the part that is cut off, which moves too.
    cut = masks.where(_significant(values, _rounding(x)) & ~kept, values, 0)
    return hooks.observer.after_function(
        "linalg.pinv", x - u * cut[..., None, :] @ vh, inverse.detach()
    )


def _divided(x: Operand, values: Tensor, kept: Tensor) -> Tensor:
    """`x / values` where those are kept, else zero. Dividing by a zero would spoil the gradient."""
    return masks.where(kept, x / masks.where(kept, values, 1), 0)


def _rounding(x: Tensor) -> float:
    """The share of the largest singular value that rounding the elements of `x` can add to any."""
    return max(x.shape[-2:], default=1) * datatypes.finfo(floating_or_double(x.dtype)).eps


def _significant(values: Tensor, rtol: Operand) -> Tensor:
    """Which singular values are not as good as zero."""
    return values > values[..., :1] * recorder.as_tensor(rtol, beside=values)[..., None]
