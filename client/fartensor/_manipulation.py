"""Functions that rearrange a tensor. Most give views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fartensor import (
    _arranging,
    _axes,
    _axis_order,
    _creation,
    _cumulative,
    _dispatch,
    _joining,
    _searching,
    _transfer,
)
from fartensor._axis_order import Order
from fartensor._prepare import params_of, prepare_view
from fartensor._tensor import Axis, Operand, ShapeLike, Tensor
from fartensor_protos.errors import ArgumentError, ShapeError
from fartensor_protos.ops import arguments
from fartensor_protos.spec import contiguous, is_row_major


def reshape(
    x: Operand, /, shape: ShapeLike, order: Order = "C", *, copy: bool | None = None
) -> Tensor:
    """The elements of `x` under another shape. One length may be -1.

    They are read in row-major order, or with `order="F"` in column-major order. The result is a
    view where the layout allows. `copy=True` always copies; `copy=False` raises rather than copy.
    """
    x = _dispatch.as_tensor(x)
    if order != "C" and reads_by_columns("reshape", x, order, "CFA"):
        return reshape(x.T, _axes.integers("reshape", "shape", shape)[::-1], copy=copy).T
    params = params_of(shape=shape)
    if copy is not None:
        _, spec, layout = prepare_view(x.device, "reshape", params, x._spec, x._layout)
        if layout is None and not copy:
            raise ArgumentError(f"reshape: this view cannot take shape {spec.shape} without a copy")
        if layout is not None and copy:
            x = x.copy()
    return _dispatch.view("reshape", x, params)


def ravel(x: Operand, /, order: Order = "C") -> Tensor:
    """The elements as a vector: a view if they lie side by side in that order, else a copy."""
    x = _in_order("ravel", _dispatch.as_tensor(x), order)
    return reshape(x, -1, copy=None if _is_row_major(x) else True)


def reads_by_columns(op: str, x: Tensor, order: Order | None, allowed: str) -> bool:
    """Whether `order` means column-major for `x`."""
    letter = _axis_order.letter(op, order, "C", allowed)
    if letter != "A":
        return letter == "F"
    _arranging.check_known(op, x, letter)
    return _axis_order.is_column_major(x._spec, x._layout) and not _is_row_major(x)


def _in_order(op: str, x: Tensor, order: Order | None) -> Tensor:
    """A view whose row-major order is this `order` of `x`."""
    if _axis_order.letter(op, order, "C") != "K":
        return x.T if reads_by_columns(op, x, order, "CFA") else x
    _arranging.check_known(op, x, "K")
    strides = (x._layout or contiguous(x._spec)).strides
    return permute_dims(x, _axis_order.for_results(x.ndim, strides))


def ascontiguousarray(x: Operand, /, dtype: DTypeLike | None = None) -> Tensor:
    """`x` if it is row-major, else a copy that is."""
    tensor: Tensor = atleast_1d(_creation.asarray(x, dtype))
    return tensor if _is_row_major(tensor) else tensor.copy()


def asfortranarray(x: Operand, /, dtype: DTypeLike | None = None) -> Tensor:
    """A view of `x` if it is column-major, else a copy that is."""
    return ascontiguousarray(_creation.asarray(x, dtype).T).T


def _is_row_major(x: Tensor) -> bool:
    return is_row_major(x._spec, x._layout)


def reinterpret(x: Tensor, /, dtype: DTypeLike | None = None) -> Tensor:
    """A view of the same bytes as another dtype. The last axis makes up a difference in size."""
    return _dispatch.view("reinterpret", x, params_of(dtype=x.dtype if dtype is None else dtype))


def resize(x: Operand, /, new_shape: ShapeLike) -> Tensor:
    """A tensor of this shape, filled with the elements of `x` over and over."""
    x, shape = ravel(x), _axes.integers("resize", "new_shape", new_shape)
    if not x.size:
        return _creation.zeros_like(x, shape=shape)
    return tile(x, -(-prod(shape) // x.size))[: prod(shape)].reshape(shape)


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Operand, *args: Any, **kwargs: Any
) -> Tensor:
    """The results of `func1d` on each vector along an axis. It is a loop of calls."""
    x = _dispatch.as_tensor(arr)
    axis = _axes.axis_of("apply_along_axis", axis, x.ndim)
    lanes = moveaxis(x, axis, -1)
    outer = lanes.shape[:-1]
    results = [func1d(lanes[index], *args, **kwargs) for index in np.ndindex(outer)]
    joined = _joining.stack(_dispatch.as_tensors(x, *results)[1:])
    joined, more = joined.reshape(outer + joined.shape[1:]), joined.ndim - 1
    return moveaxis(joined, range(len(outer), joined.ndim), range(axis, axis + more))


def flatten(x: Operand, /, order: Order = "C") -> Tensor:
    """A copy of the elements, as a vector."""
    return reshape(_in_order("flatten", _dispatch.as_tensor(x), order), -1, copy=True)


def permute_dims(x: Operand, /, axes: Sequence[int] | None = None) -> Tensor:
    """A view with the axes in the given order, or reversed."""
    return _dispatch.view("permute_dims", x, params_of(axes=axes))


def swapaxes(x: Operand, /, axis1: int, axis2: int) -> Tensor:
    """A view with two axes swapped."""
    x = _dispatch.as_tensor(x)
    a, b = (_axes.axis_of("swapaxes", axis, x.ndim) for axis in (axis1, axis2))
    return permute_dims(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


def moveaxis(x: Operand, source: ShapeLike, destination: ShapeLike) -> Tensor:
    """A view with some axes moved, and the others in their order."""
    x = _dispatch.as_tensor(x)
    moved, places = (_axes.axes_of("moveaxis", axes, x.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ArgumentError(f"moveaxis: {len(moved)} axes cannot go to {len(places)} places")
    at = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moved)
    return permute_dims(x, [at[place] if place in at else next(others) for place in range(x.ndim)])


def expand_dims(x: Operand, /, axis: ShapeLike = 0) -> Tensor:
    """A view with new axes of length 1 at these positions."""
    return _dispatch.view("expand_dims", x, params_of(axis=axis))


def squeeze(x: Operand, /, axis: Axis = None) -> Tensor:
    """A view without these axes, which must have length 1; by default, without all such."""
    return _dispatch.view("squeeze", x, params_of(axis=axis))


def atleast_1d(*arrays: Operand) -> Any:
    """Each operand as a view with at least one axis. Several give a tuple."""
    return _padded(arrays, [(None,)])


def atleast_2d(*arrays: Operand) -> Any:
    """Each operand as a view with at least two axes: a vector becomes a row."""
    return _padded(arrays, [(None, None), (None,)])


def atleast_3d(*arrays: Operand) -> Any:
    """Each operand as a view with at least three axes: a matrix gains a last one."""
    return _padded(arrays, [(None, None, None), (None, ..., None), (..., None)])


def _padded(arrays: Sequence[Operand], keys: list[Any]) -> Any:
    results = [x[keys[x.ndim]] if x.ndim < len(keys) else x for x in _dispatch.as_tensors(*arrays)]
    return results[0] if len(results) == 1 else tuple(results)


def broadcast_to(x: Operand, /, shape: ShapeLike) -> Tensor:
    """A view that repeats `x` to this shape. It takes no memory, and is read-only."""
    return _dispatch.view("broadcast_to", x, params_of(shape=shape))


def broadcast_shapes(*shapes: ShapeLike) -> tuple[int, ...]:
    """The shape to which these broadcast."""
    return arguments.broadcast(*[_axes.integers("broadcast_shapes", "shape", s) for s in shapes])


def broadcast_arrays(*arrays: Operand) -> tuple[Tensor, ...]:
    """Views of the operands, all of one shape."""
    tensors = _dispatch.as_tensors(*arrays)
    shape = broadcast_shapes(*[x.shape for x in tensors])
    return tuple([broadcast_to(x, shape) for x in tensors])


def diagonal(x: Operand, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A view in which two axes are replaced by a last one, along a diagonal of theirs."""
    return _dispatch.view("diagonal", x, params_of(offset=offset, axis1=axis1, axis2=axis2))


def sliding_window_view(x: Operand, window_shape: ShapeLike, axis: Axis = None) -> Tensor:
    """A read-only view of every window of this shape. The windows' axes come last."""
    x, op = _dispatch.as_tensor(x), "sliding_window_view"
    lengths = _axes.integers(op, "window_shape", window_shape)
    given = range(x.ndim) if axis is None else _axes.integers(op, "axis", axis)
    axes = [_axes.axis_of(op, each, x.ndim) for each in given]
    if len(lengths) != len(axes):
        raise ArgumentError(f"{op}: a window of shape {lengths} does not suit {len(axes)} axes")
    for length, along in zip(lengths, axes, strict=True):
        x = _dispatch.view("sliding_window", x, params_of(length=length, axis=along))
    return x


def flip(x: Operand, /, axis: Axis = None) -> Tensor:
    """A view with these axes reversed; by default, all."""
    x = _dispatch.as_tensor(x)
    axes = _axes.axes_of("flip", axis, x.ndim)
    return x[*[slice(None, None, -1 if i in axes else 1) for i in range(x.ndim)], ...]


def flipud(x: Operand, /) -> Tensor:
    """A view with the first axis reversed."""
    return flip(x, 0)


def fliplr(x: Operand, /) -> Tensor:
    """A view with the second axis reversed."""
    return flip(x, 1)


def rot90(x: Operand, /, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """A view turned `k` times by a right angle, from the first of `axes` toward the second."""
    x = _dispatch.as_tensor(x)
    first, second = _axes.axes_of("rot90", axes, x.ndim)
    for _ in range(k % 4):
        x = swapaxes(flip(x, second), first, second)
    return x[...]


def roll(x: Operand, /, shift: ShapeLike, axis: Axis = None) -> Tensor:
    """A copy with the elements moved along axes, and around their ends; by default, flattened."""
    x = _dispatch.as_tensor(x)
    if axis is None:
        return roll(x.reshape(-1), shift, 0).reshape(x.shape)
    shifts, axes = _axes.integers("roll", "shift", shift), _axes.integers("roll", "axis", axis)
    (count,) = broadcast_shapes(len(shifts), len(axes))
    rolled = x
    for at in range(count):
        along = _axes.axis_of("roll", axes[at % len(axes)], x.ndim)
        cut = -shifts[at % len(shifts)] % max(x.shape[along], 1)
        parts = [rolled[_axes.along(along, part)] for part in (slice(cut, None), slice(cut))]
        rolled = _joining.concat(parts, along)
    return _arranging.doubt_unless_plain(rolled if count else x.copy(), x)


def tile(x: Operand, /, reps: ShapeLike) -> Tensor:
    """`x` repeated, whole, this often along each axis."""
    x, counts = _dispatch.as_tensor(x), _axes.integers("tile", "reps", reps)
    rank = max(x.ndim, len(counts))
    pairs = list(zip(*[(1,) * (rank - len(s)) + s for s in (counts, x.shape)], strict=True))
    spread = x.reshape([n for _, length in pairs for n in (1, length)])
    spread = broadcast_to(spread, [n for pair in pairs for n in pair])
    tiled = reshape(spread, [count * length for count, length in pairs], copy=True)
    return _arranging.doubt_unless_plain(tiled, x)


def repeat(x: Operand, /, repeats: Operand, axis: int | None = None) -> Tensor:
    """Each element along an axis, repeated. If `repeats` is a tensor, it waits for their total."""
    x = _dispatch.as_tensor(x, beside=repeats)
    x, axis = (x.reshape(-1), 0) if axis is None else (x, _axes.axis_of("repeat", axis, x.ndim))
    counts: Any = repeats if isinstance(repeats, Tensor) else np.asarray(repeats)
    length = x.shape[axis]
    if counts.size and counts.dtype.kind not in "biu":
        raise ArgumentError(f"repeat: repeats must be integers, not {counts.dtype}")
    if counts.ndim > 1 or counts.size not in (1, length):
        raise ShapeError(f"repeat: repeats of shape {counts.shape} do not suit length {length}")
    if not counts.size:
        return x.copy()
    figures = counts.min(), counts.sum()
    least, total = map(int, _transfer.fetch(*figures) if isinstance(counts, Tensor) else figures)
    if least < 0:
        raise ArgumentError(f"repeat: a count cannot be negative, but one is {least}")
    if counts.size == 1:
        spread = broadcast_to(expand_dims(x, axis + 1), _axes.resized(x.shape, axis, length, total))
        return reshape(spread, _axes.resized(x.shape, axis, length * total), copy=True)
    places = _creation.arange(total, device=x.device)
    ends = _cumulative.cumsum(_creation.asarray(counts, places.dtype, device=x.device))
    return x[_axes.along(axis, _searching.searchsorted(ends, places, "right"))]
