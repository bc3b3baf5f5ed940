"""Gradients of the ops that work along one axis: sorts, scans and convolution."""

from collections.abc import Sequence

from fartensor import _numpy as xp
from fartensor._autograd.graph import Patch
from fartensor._autograd.table import define
from fartensor._core.tensor import Tensor
from fartensor._numpy import selection
from fartensor._numpy.cumulative import scan
from fartensor_protos.spec import Shape


def _from_along(g: Tensor, sources: Tensor, axis: int) -> Patch:
    """For a result whose elements were taken from `sources` along an axis."""
    key = selection.lanes(g, sources, axis)
    return Patch(lambda total: xp.scatter_add(total, key, g))


def _partition(g: Tensor, x: Tensor, y: Tensor, *, axis: int = -1) -> Patch:
    # `argpartition` may choose another arrangement, so the elements are matched by rank.
    ranked = xp.take_along_axis(g, xp.argsort(y, axis), axis)
    return _from_along(ranked, xp.argsort(x, axis), axis)


def _running_extreme(g: Tensor, x: Tensor, y: Tensor, *, axis: int = 0) -> Patch:
    """Each result came from the latest element that equals it."""
    places = xp.arange(x.shape[axis], device=x.device)[:, *[None] * (x.ndim - 1 - axis % x.ndim)]
    records = xp.where((x == y) | (x != x), places, 0)
    return _from_along(g, scan("cumulative_max", records, axis), axis)


define("sort", lambda g, x, *, axis=-1: _from_along(g, xp.argsort(x, axis), axis))
define("partition", _partition)
define("cumulative_min cumulative_max", _running_extreme)
define("cumulative_sum", lambda g, *, axis=0: xp.flip(xp.cumsum(xp.flip(g, axis), axis), axis))


def products_before(x: Tensor) -> Tensor:
    """For each element, the product of those before it on the last axis."""
    return xp.cumulative_prod(x, axis=-1, include_initial=True)[..., :-1]


def _cumulative_prod(g: Tensor, x: Tensor, *, axis: int = 0) -> Tensor:
    """It is `products_before(x) * s`, where `s[i] = g[i] + x[i + 1] * s[i + 1]`.

    Dividing by `x` would be shorter, but wrong at a zero. The recurrence is solved by doubling:
    after each turn `s[i]` has `reach` of its terms, and `links[i]` leads to the next `reach`.
    """
    x, s = xp.moveaxis(x.astype(g.dtype, copy=False), axis, -1), xp.moveaxis(g, axis, -1)
    links, reach = x[..., 1:], 1
    while reach < x.shape[-1]:
        s = xp.concat([s[..., :-reach] + links * s[..., reach:], s[..., -reach:]], -1)
        links = links[..., :-reach] * links[..., reach:]
        reach *= 2
    return xp.moveaxis(products_before(x) * s, -1, axis)


define("cumulative_prod", _cumulative_prod)


def _convolve(g: Tensor, other: Tensor, shapes: Sequence[Shape]) -> Tensor:
    (m,), (n,) = shapes
    left_out = m + n - 1 - len(g)  # Every mode cuts the full convolution evenly at both ends.
    full = xp.pad(g, (left_out // 2, left_out - left_out // 2)) if left_out else g
    return xp.convolve(full, other[::-1], "valid")


define(
    "convolve",
    lambda g, x2, shapes: _convolve(g, x2, shapes),
    lambda g, x1, shapes: _convolve(g, x1, shapes),
)
