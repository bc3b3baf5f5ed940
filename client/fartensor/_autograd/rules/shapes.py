"""Gradients of the ops that only arrange elements: views, joins, triangles and transfers."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from typing import Any

from fartensor import _numpy as xp
from fartensor._autograd.graph import Patch
from fartensor._autograd.table import define
from fartensor._core import dimensions, views
from fartensor._core.tensor import Tensor
from fartensor_protos.spec import Shape

# The backward pass itself sums over a broadcast, and moves a gradient to its operand's device. A
# `real` or `reinterpret` that is recorded with a rule changes nothing.
define("broadcast_to real reinterpret to", lambda g: g)
define("expand_dims reshape squeeze", lambda g, shapes: g.reshape(shapes[0]))
define("matrix_transpose", lambda g: g.mT)
define("tril", lambda g, *, k=0: xp.tril(g, k))
define("triu", lambda g, *, k=0: xp.triu(g, k))


def _in_view(op: str, g: Tensor, **params: Any) -> Patch:
    def add_into(total: Tensor) -> None:
        part = views.alias(op, total, tuple(params.items()))
        xp.add(part, g, out=part)

    return Patch(add_into)


define("index", lambda g, *, key: _in_view("index", g, key=key))
define(
    "diagonal",
    lambda g, *, offset, axis1, axis2: _in_view(
        "diagonal", g, offset=offset, axis1=axis1, axis2=axis2
    ),
)


def _permute_dims(g: Tensor, *, axes: Any = None) -> Tensor:
    if axes is None:
        return g.T
    order = dimensions.axes_of(axes, g.ndim)
    return g.transpose([order.index(axis) for axis in range(g.ndim)])


define("permute_dims", _permute_dims)


def _sliding_window(g: Tensor, *, axis: int) -> Patch:
    # The windows and the places within one are symmetric, so loop over whichever are fewer.
    runs = g if g.shape[-1] <= g.shape[axis] else g.swapaxes(axis, -1)

    def add_into(total: Tensor) -> None:
        for shift in range(runs.shape[-1]):
            part = total[dimensions.along(axis, slice(shift, shift + runs.shape[axis]))]
            xp.add(part, runs[..., shift], out=part)

    return Patch(add_into)


define("sliding_window", _sliding_window)


def _concat(g: Tensor, shapes: Sequence[Shape], *, axis: int | None = 0) -> Callable[[int], Tensor]:
    ends = [0, *accumulate(prod(shape) if axis is None else shape[axis] for shape in shapes)]

    def part(at: int) -> Tensor:
        span = slice(ends[at], ends[at + 1])
        return (
            g[span].reshape(shapes[at])
            if axis is None
            else g[dimensions.along(axis % g.ndim, span)]
        )

    return part


define("concat", _concat, variadic=True)
define(
    "stack", lambda g, *, axis=0: lambda at: g[dimensions.along(axis % g.ndim, at)], variadic=True
)


def _progress(g: Tensor, endpoint: bool) -> Tensor:
    """How far each value of a `linspace` is along its way."""
    shares = xp.linspace(0, 1, len(g), endpoint, dtype=g.dtype, device=g.device)
    return shares.reshape(len(g), *[1] * (g.ndim - 1))


define(
    "linspace",
    lambda g, *, endpoint=True: g * xp.subtract(1, _progress(g, endpoint)),
    lambda g, *, endpoint=True: g * _progress(g, endpoint),
)
