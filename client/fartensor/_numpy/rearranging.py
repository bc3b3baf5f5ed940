"""Functions that copy a tensor with elements moved, repeated, added or left out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fartensor._core import dimensions, recorder, transfer, views
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Axis, Operand, ShapeLike, Tensor
from fartensor._numpy import (
    creation,
    cumulative,
    joining,
    keys,
    manipulation,
    precision,
    selection,
    sorting,
)
from fartensor._numpy.joining import array_split, concat
from fartensor._numpy.manipulation import (
    broadcast_shapes,
    broadcast_to,
    expand_dims,
    moveaxis,
    reshape,
)
from fartensor_protos.errors import (
    ArgumentError,
    OutOfRangeError,
    ShapeError,
    UnsupportedError,
    quote,
)

__all__ = ["apply_along_axis", "delete", "insert", "pad", "repeat", "roll"]

_COPYING_MODES = ("edge", "reflect", "symmetric", "wrap")


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Operand, *args: Any, **kwargs: Any
) -> Tensor:
    """The results of `func1d` on each vector along an axis. It is a loop of calls."""
    x = recorder.as_tensor(arr)
    axis = dimensions.axis_of(axis, x.ndim)
    lanes = moveaxis(x, axis, -1)
    outer = lanes.shape[:-1]
    results = [func1d(lanes[index], *args, **kwargs) for index in np.ndindex(outer)]
    joined = joining.stack(recorder.as_tensors(x, *results)[1:])
    joined, more = joined.reshape(outer + joined.shape[1:]), joined.ndim - 1
    return moveaxis(joined, range(len(outer), joined.ndim), range(axis, axis + more))


def roll(x: Operand, /, shift: ShapeLike, axis: Axis = None) -> Tensor:
    """A copy with the elements moved along axes, and around their ends; by default, flattened."""
    x = recorder.as_tensor(x)
    if axis is None:
        return roll(x.reshape(-1), shift, 0).reshape(x.shape)
    if type(shift) is type(axis) is int and -x.ndim <= axis < x.ndim:  # Simulations' inner loops.
        moves = [(shift, axis % x.ndim)]
    else:
        shifts, axes = dimensions.integers("shift", shift), dimensions.integers("axis", axis)
        (count,) = broadcast_shapes(len(shifts), len(axes))
        moves = [
            (shifts[at % len(shifts)], dimensions.axis_of(axes[at % len(axes)], x.ndim))
            for at in range(count)
        ]
    rolled = x
    for steps, along in moves:
        cut, before = -steps % max(x.shape[along], 1), (slice(None),) * along
        parts = rolled[*before, cut:], rolled[*before, :cut]
        rolled = recorder.apply("concat", parts, (("axis", along),))
    return views.doubt_unless_plain(rolled if moves else x.copy(), x)


def repeat(x: Operand, /, repeats: Operand, axis: int | None = None) -> Tensor:
    """Each element along an axis, repeated. If `repeats` is a tensor, it waits for their total."""
    x, axis = dimensions.along_or_flat(recorder.as_tensor(x, beside=repeats), axis)
    counts: Any = repeats if isinstance(repeats, Tensor) else np.asarray(repeats)
    length = x.shape[axis]
    if counts.size and counts.dtype.kind not in "biu":
        raise ArgumentError(f"repeats must be integers, not {counts.dtype}")
    if counts.ndim > 1 or counts.size not in (1, length):
        raise ShapeError(f"repeats of shape {counts.shape} do not suit length {length}")
    if not counts.size:
        return x.copy()
    figures = counts.min(), counts.sum()
    least, total = map(int, transfer.fetch(*figures) if isinstance(counts, Tensor) else figures)
    if least < 0:
        raise ArgumentError(f"a count cannot be negative, but one is {least}")
    if counts.size == 1:
        spread = broadcast_to(
            expand_dims(x, axis + 1), dimensions.resized(x.shape, axis, length, total)
        )
        return reshape(spread, dimensions.resized(x.shape, axis, length * total), copy=True)
    # A copy's source is the number of elements whose copies have all come before it.
    ended = creation.zeros(total + 1, precision.index_dtype(x), device=x.device)
    ends = cumulative.cumsum(creation.asarray(counts, ended.dtype, device=x.device))
    places = cumulative.cumsum(selection.scatter_add(ended, ends, 1)[:-1])
    return x[dimensions.along(axis, places)]


def insert(x: Operand, obj: Any, values: Operand, axis: int | None = None) -> Tensor:
    """A copy of `x` with `values` before the positions `obj` of an axis; by default, flattened."""
    x, axis = dimensions.along_or_flat(recorder.as_tensor(x, beside=values), axis)
    new = creation.array(values, x.dtype, ndmin=x.ndim, device=x.device)
    places = _places(obj, x.shape[axis], end_too=True)
    new = new if places.ndim else manipulation.moveaxis(new, 0, axis)
    count = new.shape[axis] if places.size == 1 else places.size
    new = manipulation.broadcast_to(new, dimensions.resized(x.shape, axis, count))
    if places.size == 1:
        before, after = array_split(x, [places.item()], axis)
        return views.doubt_unless_plain(concat([before, new, after], axis), x, new)
    old = creation.arange(x.shape[axis], device=x.device)
    order = sorting.argsort(concat([keys.index_array(places, x), old]))
    return views.doubt_unless_plain(selection.take(concat([new, x], axis), order, axis), x)


def delete(x: Operand, obj: Any, axis: int | None = None) -> Tensor:
    """A copy of `x` without the positions `obj` of an axis; by default, flattened."""
    x, axis = dimensions.along_or_flat(recorder.as_tensor(x, beside=obj), axis)
    places = _places(obj, x.shape[axis], end_too=False)
    if places.size == 1:
        return concat(array_split(x, [places.item(), places.item() + 1], axis)[::2], axis)
    stays = creation.ones(x.shape[axis], bool, device=x.device)
    stays[places] = False
    count = params_of(count=len(stays) - np.unique(places).size)
    kept = selection.take(x, recorder.apply("flatnonzero", (stays,), count), axis)
    return views.doubt(kept) if axis else kept  # NumPy indexes, and puts that axis outermost.


def _places(obj: Any, length: int, *, end_too: bool) -> NDArray[Any]:
    """Positions along an axis, on the host and counted from the front."""
    places = np.asarray(range(length)[obj] if isinstance(obj, slice) else obj)
    if places.dtype == bool:
        if places.ndim != 1 or (len(places) != length and not end_too):
            raise ShapeError(f"a mask of shape {places.shape} does not suit length {length}")
        places = np.flatnonzero(places)
    if places.size and (
        places.dtype.kind not in "iu"
        or not -length <= places.min() <= places.max() < length + end_too
    ):
        raise OutOfRangeError(f"{quote(obj)} is not positions along a length of {length}")
    return np.where(places < 0, places.astype(int) + length, places).astype(int)


def pad(
    x: Operand,
    pad_width: Any,
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
    *,
    constant_values: Any = None,
) -> Tensor:
    """A copy of `x` with elements added at both ends of each axis.

    `pad_width` and `constant_values` are one number, a pair `(before, after)`, or a pair per axis.
    The constant is zero by default.
    """
    x = recorder.as_tensor(x)
    if mode != "constant" and mode not in _COPYING_MODES:
        raise UnsupportedError(
            f"mode {quote(mode)} is not one of constant, {', '.join(_COPYING_MODES)}"
        )
    if mode != "constant" and constant_values is not None:
        raise ArgumentError(f"mode {quote(mode)} takes no constant_values")
    given = constant_values is not None
    constant_values = constant_values if given else 0
    remote = isinstance(constant_values, Tensor) or recorder.holds_tensor(constant_values)
    try:
        widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2))
        fills: Any = np.broadcast_to(
            recorder.as_tensor(constant_values, x) if remote else constant_values, (x.ndim, 2)
        )
    except ValueError:
        raise ShapeError(f"give a number, a pair, or a pair for each of {x.ndim} axes") from None
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ArgumentError(f"widths must be integers from 0, not {quote(pad_width)}")
    if mode != "constant":
        padded = x
        for axis, width in enumerate(widths):
            if width.any() and not x.shape[axis]:
                raise ShapeError(f"mode {quote(mode)} cannot extend an empty axis")
            if width.any():
                places = creation.arange(
                    -int(width[0]), x.shape[axis] + int(width[1]), device=x.device
                )
                padded = selection.take(padded, _folded(places, x.shape[axis], mode), axis)
        return views.doubt_unless_plain(padded.copy(), x)
    inner = [slice(before, before + n) for n, (before, _) in zip(x.shape, widths, strict=True)]
    padded = creation.zeros(widths.sum(axis=1) + x.shape, x.dtype, device=x.device)
    padded[*inner, ...] = x
    for axis, (span, (before, after)) in enumerate(zip(inner, fills, strict=True)):
        if given:
            padded[dimensions.along(axis, slice(span.start))] = before
            padded[dimensions.along(axis, slice(span.stop, None))] = after
    return views.doubt_unless_plain(recorder.finished(padded), x)


def _folded(places: Tensor, length: int, mode: str) -> Tensor:
    """For each position, even beyond the ends of an axis, that of the element which it copies."""
    if mode == "edge" or length == 1:
        return places.clip(0, length - 1)
    if mode == "wrap":
        return places % length
    mirror = 2 * length - (2 if mode == "reflect" else 1)
    places = places % (mirror + (mode == "symmetric"))
    return recorder.apply("minimum", (places, mirror - places))
