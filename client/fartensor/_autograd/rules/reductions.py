"""Gradients of the reductions."""

from collections.abc import Sequence
from math import prod

from fartensor import _numpy as xp
from fartensor._autograd.rules.sequences import products_before
from fartensor._autograd.table import define
from fartensor._core import dimensions
from fartensor._core.tensor import Axis, Tensor
from fartensor_protos.dtypes import promote, widened
from fartensor_protos.spec import Shape, collapsed


def _kept(reduced: Tensor, shape: Shape, axis: Axis) -> Tensor:
    """A reduction's result or its gradient, so that it broadcasts against the operand."""
    kept = collapsed(shape, dimensions.axes_of(axis, len(shape)))
    return reduced if reduced.shape in ((), kept) else reduced.reshape(kept)


def _count(shape: Shape, axis: Axis) -> int:
    return prod(shape[at] for at in dimensions.axes_of(axis, len(shape)))


def _wide(x: Tensor, g: Tensor) -> Tensor:
    """A count of elements, or a total of them, can be past the range of a 16-bit float."""
    return x.astype(widened(promote((x.dtype, g.dtype))), copy=False)


def _sum(g: Tensor, shapes: Sequence[Shape], *, axis: Axis = None) -> Tensor:
    return xp.broadcast_to(_kept(g, shapes[0], axis), shapes[0])


def _mean(g: Tensor, shapes: Sequence[Shape], *, axis: Axis = None) -> Tensor:
    return _sum(_wide(g, g) / _count(shapes[0], axis), shapes, axis=axis)


def _var(g: Tensor, x: Tensor, *, axis: Axis = None, correction: float = 0) -> Tensor:
    x = _wide(x, g)
    scale = _wide(g, g) * 2 / max(_count(x.shape, axis) - correction, 0)
    return _kept(scale, x.shape, axis) * (x - x.mean(axis, keepdims=True))


def _std(g: Tensor, x: Tensor, y: Tensor, *, axis: Axis = None, correction: float = 0) -> Tensor:
    # Where all are equal, the deviations are zero and so is the gradient.
    return _var(g / (2 * xp.where(y == 0, 1, y)), x, axis=axis, correction=correction)


def _extreme(g: Tensor, x: Tensor, y: Tensor, *, axis: Axis = None) -> Tensor:
    """Equal extremes share the gradient."""
    y = _kept(y, x.shape, axis)
    chosen = (x == y) | (x != x) & (y != y)
    g = _wide(g, g)
    return xp.where(chosen, _kept(g, x.shape, axis) / chosen.sum(axis, g.dtype, keepdims=True), 0)


def products_of_others(x: Tensor) -> Tensor:
    """For each element, the product of the rest of the last axis. Any of them may be zero."""
    return products_before(x) * products_before(x[..., ::-1])[..., ::-1]


def _prod(g: Tensor, x: Tensor, *, axis: Axis = None) -> Tensor:
    axes = dimensions.axes_of(axis, x.ndim)
    last = range(x.ndim - len(axes), x.ndim)
    moved = xp.moveaxis(_wide(x, g), axes, last)
    lanes = moved.reshape(*moved.shape[: last.start], _count(x.shape, axis))
    others = xp.moveaxis(products_of_others(lanes).reshape(moved.shape), last, axes)
    return _kept(g, x.shape, axis) * others


define("sum", _sum)
define("mean", _mean)
define("var", _var)
define("std", _std)
define("min max nanmin nanmax", _extreme)
define("prod", _prod)
