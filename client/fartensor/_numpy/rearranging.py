"""Functions that copy a tensor with elements moved, repeated, added or left out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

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
from fartensor_protos.errors import ArgumentError, OutOfRangeError, ShapeError, quote
from fartensor_protos.ops.arguments import choice

__all__ = [
    "apply_along_axis", "apply_over_axes", "delete", "insert", "repeat", "roll", "trim_zeros",
]  # fmt: skip


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Operand, *args: Any, **kwargs: Any
) -> Tensor:
    """The results of `func1d` on each vector along an axis. It is a loop of calls."""
    x = recorder.as_tensor(arr)
    axis = dimensions.axis_of(axis, x.ndim)
    lanes = moveaxis(x, axis, -1)
    outer = lanes.shape[:-1]
    results = [func1d(lanes[index], *args, **kwargs) for index in np.ndindex(outer)]
    tensors = recorder.as_tensors(x, *results)[1:]
    # As in NumPy, the first result decides the dtype.
    joined = joining.stack([y.astype(tensors[0].dtype, copy=False) for y in tensors])
    joined, more = joined.reshape(outer + joined.shape[1:]), joined.ndim - 1
    return moveaxis(joined, range(len(outer), joined.ndim), range(axis, axis + more))


def apply_over_axes(func: Callable[[Tensor, int], Any], a: Operand, axes: ShapeLike) -> Tensor:
    """`func(a, axis)` for each axis in turn. An axis that it takes away is put back."""
    x = recorder.as_tensor(a)
    for axis in [dimensions.axis_of(each, x.ndim) for each in dimensions.integers("axes", axes)]:
        result = recorder.as_tensor(func(x, axis), beside=x)
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise ShapeError(f"the function turned shape {x.shape} into {result.shape}")
        x = result if result.ndim == x.ndim else expand_dims(result, axis)
    return x


def trim_zeros(filt: Any, trim: str = "fb", axis: Axis = None) -> Any:
    """A view without the zeros at the front, the back or both, along these axes. It waits."""
    x, sides = recorder.as_tensor(filt), choice("trim", trim.lower(), ("fb", "bf", "f", "b"))
    axes, key = dimensions.axes_of(axis, x.ndim), [slice(None)] * x.ndim
    kept = [x.any([other for other in range(x.ndim) if other != at]) for at in axes if x.size]
    ends = [joining.stack([y.any(), y.argmax(), y[::-1].argmax()]) for y in kept]
    found: Any = transfer.fetch(*ends) or [(0, 0, 0)] * len(axes)
    for at, (has_any, front, back) in zip(axes, found, strict=True):
        stop = x.shape[at] - back * ("b" in str(sides))
        key[at] = slice(front * ("f" in str(sides)), stop if has_any else 0)
    return filt[key[0]] if x.ndim == 1 else x[*key]


def roll(a: Operand, shift: ShapeLike, axis: Axis = None) -> Tensor:
    """A copy with the elements moved along axes, and around their ends; by default, flattened."""
    a = recorder.as_tensor(a)
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    if type(shift) is type(axis) is int and -a.ndim <= axis < a.ndim:  # Simulations' inner loops.
        moves = [(shift, axis % a.ndim)]
    else:
        shifts, axes = dimensions.integers("shift", shift), dimensions.integers("axis", axis)
        (count,) = broadcast_shapes(len(shifts), len(axes))
        moves = [
            (shifts[at % len(shifts)], dimensions.axis_of(axes[at % len(axes)], a.ndim))
            for at in range(count)
        ]
    rolled = a
    for steps, along in moves:
        cut, before = -steps % max(a.shape[along], 1), (slice(None),) * along
        parts = rolled[*before, cut:], rolled[*before, :cut]
        rolled = recorder.apply("concat", parts, (("axis", along),))
    return views.doubt_unless_plain(rolled if moves else a.copy(), a)


def repeat(a: Operand, repeats: Operand, axis: int | None = None) -> Tensor:
    """Each element along an axis, repeated. If `repeats` is a tensor, it waits for their total."""
    a, axis = dimensions.along_or_flat(recorder.as_tensor(a, beside=repeats), axis)
    counts: Any = repeats if isinstance(repeats, Tensor) else np.asarray(repeats)
    if counts.dtype.kind == "f" and not isinstance(repeats, Tensor | np.ndarray):
        counts = counts.astype(int)  # NumPy cuts Python's floats short.
    length = a.shape[axis]
    if counts.size and counts.dtype.kind not in "biu":
        raise ArgumentError(f"repeats must be integers, not {counts.dtype}")
    if counts.ndim > 1 or counts.size not in (1, length):
        raise ShapeError(f"repeats of shape {counts.shape} do not suit length {length}")
    if not counts.size:
        return a.copy()
    figures = counts.min(), counts.sum()
    least, total = map(int, transfer.fetch(*figures) if isinstance(counts, Tensor) else figures)
    if least < 0:
        raise ArgumentError(f"a count cannot be negative, but one is {least}")
    if counts.size == 1:
        spread = broadcast_to(
            expand_dims(a, axis + 1), dimensions.resized(a.shape, axis, length, total)
        )
        return reshape(spread, dimensions.resized(a.shape, axis, length * total), copy=True)
    # A copy's source is the number of elements whose copies have all come before it.
    ended = creation.zeros(total + 1, precision.index_dtype(a), device=a.device)
    ends = cumulative.cumsum(creation.asarray(counts, ended.dtype, device=a.device))
    places = cumulative.cumsum(selection.scatter_add(ended, ends, 1)[:-1])
    return a[dimensions.along(axis, places)]


def insert(arr: Operand, obj: Any, values: Operand, axis: int | None = None) -> Tensor:
    """A copy with `values` before the positions `obj` of an axis; by default, flattened."""
    arr, axis = dimensions.along_or_flat(recorder.as_tensor(arr, beside=values), axis)
    new = creation.array(values, arr.dtype, ndmin=arr.ndim, device=arr.device)
    places = _places(obj, arr.shape[axis], end_too=True)
    new = new if places.ndim else manipulation.moveaxis(new, 0, axis)
    count = new.shape[axis] if places.size == 1 else places.size
    new = manipulation.broadcast_to(new, dimensions.resized(arr.shape, axis, count))
    if places.size == 1:
        before, after = array_split(arr, [places.item()], axis)
        return views.doubt_unless_plain(concat([before, new, after], axis), arr, new)
    old = creation.arange(arr.shape[axis], device=arr.device)
    order = sorting.argsort(concat([keys.index_array(places, arr), old]))
    return views.doubt_unless_plain(selection.take(concat([new, arr], axis), order, axis), arr)


def delete(arr: Operand, obj: Any, axis: int | None = None) -> Tensor:
    """A copy of `arr` without the positions `obj` of an axis; by default, flattened."""
    arr, axis = dimensions.along_or_flat(recorder.as_tensor(arr, beside=obj), axis)
    places = _places(obj, arr.shape[axis], end_too=False)
    if places.size == 1:
        return concat(array_split(arr, [places.item(), places.item() + 1], axis)[::2], axis)
    stays = creation.ones(arr.shape[axis], bool, device=arr.device)
    stays[places] = False
    count = params_of(count=len(stays) - np.unique(places).size)
    kept = selection.take(arr, recorder.apply("flatnonzero", (stays,), count), axis)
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
