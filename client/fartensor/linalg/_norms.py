"""Norms of vectors and matrices."""

from __future__ import annotations

from math import inf
from typing import Literal, TypeAlias

from fartensor._core import dimensions, hooks, recorder
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import creation, manipulation, masks, precision
from fartensor._numpy.precision import squared_sizes
from fartensor.linalg._factorisations import inv, slogdet, svdvals
from fartensor_protos.dtypes import FLOAT64
from fartensor_protos.errors import ArgumentError, MatrixShapeError, quote
from fartensor_protos.spec import collapsed

Order: TypeAlias = float | Literal["fro", "nuc"]


def vector_norm(
    x: Operand, /, *, axis: Axis = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over axes. Order 0 counts, and an infinite one chooses."""
    if isinstance(ord, str):
        raise ArgumentError(f"a vector has no norm of order {quote(ord)}")
    x = precision.as_floating(x)
    wide = precision.in_single(x)
    learned = hooks.observer.follows(ord)  # A shortcut would leave it out of the result.
    if ord == 2 and not learned and _is_one_product(x, axis):
        norms = _powers(x[None] @ x if keepdims else x @ x, 0.5)
    elif ord == 2 and not learned:
        norms = _powers(squared_sizes(wide).sum(axis, keepdims=keepdims), 0.5)
    elif ord == inf:
        norms = abs(wide).max(axis, keepdims=keepdims, initial=None if x.size else 0)
    elif ord == -inf:
        norms = abs(wide).min(axis, keepdims=keepdims)
    elif ord in (0, 1) and not learned:
        sizes = abs(wide)
        norms = (sizes if ord else sizes != 0).sum(axis, sizes.dtype, keepdims=keepdims)
    else:
        norms = _powers(_powers(abs(wide), ord).sum(axis, keepdims=keepdims), 1 / ord)
    return norms.astype(x.real.dtype, copy=False)


def _is_one_product(x: Tensor, axis: Axis) -> bool:
    """As it is in NumPy. In single precision, a product would drift further than a sum does."""
    is_vector = x.ndim == 1 and dimensions.axes_of(axis, 1) == (0,)
    return is_vector and x.dtype == FLOAT64 and "matmul" in x.device.ops


def _powers(x: Tensor, exponent: float) -> Tensor:
    """A root is infinitely steep at zero. As in PyTorch, a zero gets a zero gradient."""
    if not (x.requires_grad and 0 < exponent < 1):
        return x**exponent
    zero = x == 0
    return masks.where(zero, 0, masks.where(zero, 1, x) ** exponent)


def matrix_norm(x: Operand, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    """A norm of matrices: "fro", "nuc", or of order 1, 2 or inf, or the negative of one."""
    x = precision.as_floating(x)
    if x.ndim < 2:
        raise MatrixShapeError(f"shape {x.shape} is not that of matrices")
    if ord == "fro":
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord not in ("nuc", 1, -1, 2, -2, inf, -inf):
        raise ArgumentError(f"a matrix has no norm of order {quote(ord)}")
    sizes = svdvals(x) if ord in ("nuc", 2, -2) else abs(x).sum(-2 if ord in (1, -1) else -1)
    norms = vector_norm(sizes, axis=-1, ord=1 if ord == "nuc" else ord * inf)
    return norms[..., None, None] if keepdims else norms


def norm(x: Operand, ord: Order | None = None, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """`vector_norm` over one axis, or `matrix_norm` over two. By default, the 2-norm of all."""
    x = recorder.as_tensor(x)
    axes = dimensions.axes_of(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)  # type: ignore[arg-type]
    if len(axes) != 2:
        raise ArgumentError(f"a norm of order {ord} is over one or two axes")
    norms = matrix_norm(manipulation.moveaxis(x, axes, (-2, -1)), ord=ord)
    return norms.reshape(collapsed(x.shape, axes)) if keepdims else norms


def cond(x: Operand, p: Order | None = None) -> Tensor:
    """The condition number, by default in the 2-norm. That of a singular matrix is infinite."""
    x = precision.as_floating(x)
    if 0 in x.shape[-2:]:
        raise MatrixShapeError(f"matrices of shape {x.shape} have no elements")
    if p is None or p in (2, -2):
        values = svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
        return masks.where(values[..., 0] == 0, inf, ratio)
    singular = slogdet(x.detach()).sign == 0
    identity = creation.eye(x.shape[-1], dtype=x.dtype, device=x.device)
    inverse = inv(masks.where(singular[..., None, None], identity, x), check=False)
    return masks.where(singular, inf, matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p))
