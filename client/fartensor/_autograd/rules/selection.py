"""Gradients of the ops that read and write elements by index. An index may repeat."""

from collections.abc import Sequence
from math import prod
from typing import Any

from fartensor import _numpy as xp
from fartensor._autograd.graph import Patch
from fartensor._autograd.table import define, define_variant
from fartensor._core import recorder
from fartensor._core.tensor import Tensor


def _take(x: Tensor, indices: Sequence[Any], axis: int) -> Tensor:
    return recorder.apply("take", (x, *indices), (("axis", axis),))


def _put(
    x: Tensor, values: Any, indices: Sequence[Any], axis: int, combine: str | None = None
) -> Tensor:
    params = (("axis", axis), ("combine", combine))
    return recorder.apply("put", (values, *indices), params, out=x)


define("take", lambda g, indices, *, axis=0: Patch(lambda x: _put(x, g, indices, axis, "add")))


def _assigned(g: Tensor, indices: Sequence[Any], *, axis: int) -> Tensor:
    """Of the values that were written to one element, only the last counts."""
    shape = xp.broadcast_shapes(*map(xp.shape, indices))
    turns = xp.arange(prod(shape), device=g.device).reshape(shape)
    lengths = g.shape[axis : axis + len(indices)]
    last = _put(xp.zeros_like(turns, shape=lengths), turns, indices, 0)
    counts = _take(last, indices, 0) == turns
    trailing = [None] * (g.ndim - axis - len(indices))
    return xp.where(counts[(..., *trailing)], _take(g, indices, axis), 0)


def _spread(values: Any, g: Tensor, indices: Sequence[Any], axis: int) -> Tensor:
    """The values as `put` uses them: one for each selected element, in the target's dtype."""
    selected = xp.broadcast_shapes(*map(xp.shape, indices))
    shape = g.shape[:axis] + selected + g.shape[axis + len(indices) :]
    return xp.full(shape, values, g.dtype, device=g.device)


def _factor(g: Tensor, x1: Tensor, x2: Any, indices: Sequence[Any], *, axis: int) -> Tensor:
    """A factor's gradient has the others of its element. Zeros cannot be divided out of those."""

    def of_others(own: Tensor, combine: str) -> Tensor:
        start = xp.full_like(g, combine == "multiply")
        everyone = _take(_put(start, own, indices, axis, combine), indices, axis)
        return everyone / own if combine == "multiply" else everyone - own

    values = _spread(x2, g, indices, axis)
    zero = values == 0
    zeros = of_others(zero.astype(g.dtype), "add")
    # A lone other zero is kept as a factor, for the sake of its own derivative.
    lone = xp.where(zeros == 1, of_others(xp.where(zero, values, 0), "add"), zeros == 0)
    return _take(g * x1, indices, axis) * of_others(xp.where(zero, 1, values), "multiply") * lone


def _contest(
    g: Tensor, target: Tensor, given: Any, indices: Sequence[Any], axis: int, combine: str
) -> tuple[Tensor, Tensor]:
    """The gradients of the target and of the values. Equal extremes share one."""
    values = _spread(given, g, indices, axis)
    best = _put(target.detach().copy(), values.detach(), indices, axis, combine)
    stayed = (target == best) | (target != target)
    won = (values == _take(best, indices, axis)) | (values != values)
    share = g / _put(stayed.astype(g.dtype), won, indices, axis, "add")
    return xp.where(stayed, share, 0), xp.where(won, _take(share, indices, axis), 0)


define("put", lambda g, indices, *, axis: _put(g.copy(), 0, indices, axis), _assigned)
define_variant(
    "put", ("combine", "add"), lambda g: g, lambda g, indices, *, axis: _take(g, indices, axis)
)
define_variant(
    "put",
    ("combine", "multiply"),
    lambda g, x2, indices, *, axis: _put(g.copy(), x2, indices, axis, "multiply"),
    _factor,
)
for _combine in ("minimum", "maximum"):
    define_variant(
        "put",
        ("combine", _combine),
        lambda g, x1, x2, indices, *, axis, combine: _contest(g, x1, x2, indices, axis, combine)[0],
        lambda g, x1, x2, indices, *, axis, combine: _contest(g, x1, x2, indices, axis, combine)[1],
    )
