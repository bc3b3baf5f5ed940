"""Functions that rearrange a tensor. Most give views."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from numpy.typing import DTypeLike

from fartensor._core import axis_order, dimensions, recorder, views
from fartensor._core.axis_order import Order
from fartensor._core.prepare import params_of, prepare_view
from fartensor._core.tensor import (
    Axis,
    Operand,
    ShapeLike,
    Tensor,
    layout_of,
    set_read_only,
    spec_of,
    strides_of,
)
from fartensor._numpy import creation
from fartensor_protos.errors import ArgumentError
from fartensor_protos.ops import arguments
from fartensor_protos.spec import is_row_major

__all__ = [
    "ascontiguousarray", "asfortranarray", "atleast_1d", "atleast_2d", "atleast_3d",
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "diagonal", "expand_dims", "flip",
    "fliplr", "flipud", "moveaxis", "permute_dims", "ravel", "reshape", "resize", "rollaxis",
    "rot90", "sliding_window_view", "squeeze", "swapaxes", "tile",
]  # fmt: skip


def reshape(
    a: Operand, /, shape: ShapeLike, order: Order = "C", *, copy: bool | None = None
) -> Tensor:
    """The elements of `a` under another shape. One length may be -1.

    They are read in row-major order, or with `order="F"` in column-major order. The result is a
    view where the layout allows. `copy=True` always copies; `copy=False` raises rather than copy.
    """
    a = recorder.as_tensor(a)
    if order != "C" and reads_by_columns(a, order, "CFA"):
        return reshape(a.T, dimensions.integers("shape", shape)[::-1], copy=copy).T
    params = params_of(shape=shape)
    if copy is not None:
        spec, layout = prepare_view(a.device, "reshape", params, spec_of(a), layout_of(a))
        if layout is None and not copy:
            raise ArgumentError(f"this view cannot take shape {spec.shape} without a copy")
        if layout is not None and copy:
            a = a.copy()
    return recorder.view("reshape", a, params)


def ravel(a: Operand, order: Order = "C") -> Tensor:
    """The elements as a vector: a view if they lie side by side in that order, else a copy."""
    a = _in_order(recorder.as_tensor(a), order)
    return reshape(a, -1, copy=None if _is_row_major(a) else True)


def reads_by_columns(x: Tensor, order: Order | None, allowed: str) -> bool:
    """Whether `order` means column-major for `x`."""
    letter = axis_order.letter(order, "C", allowed)
    if letter != "A":
        return letter == "F"
    views.check_known(x, letter)
    return axis_order.is_column_major(spec_of(x), layout_of(x)) and not _is_row_major(x)


def _in_order(x: Tensor, order: Order | None) -> Tensor:
    """A view whose row-major order is this `order` of `x`."""
    if axis_order.letter(order, "C") != "K":
        return x.T if reads_by_columns(x, order, "CFA") else x
    views.check_known(x, "K")
    return permute_dims(x, axis_order.for_results(x.ndim, strides_of(x)))


def ascontiguousarray(a: Operand, dtype: DTypeLike | None = None, *, like: object = None) -> Tensor:
    """`a` if it is row-major, else a copy that is."""
    tensor: Tensor = atleast_1d(creation.asarray(a, dtype, like=like))
    return tensor if _is_row_major(tensor) else tensor.copy()


def asfortranarray(a: Operand, dtype: DTypeLike | None = None, *, like: object = None) -> Tensor:
    """`a` if it is column-major, else a copy that is."""
    tensor: Tensor = atleast_1d(creation.asarray(a, dtype, "F", like=like))
    return tensor


def _is_row_major(x: Tensor) -> bool:
    return is_row_major(spec_of(x), layout_of(x))


def reinterpret(x: Tensor, /, dtype: DTypeLike | None = None) -> Tensor:
    """A view of the same bytes as another dtype. The last axis makes up a difference in size."""
    return recorder.view("reinterpret", x, params_of(dtype=x.dtype if dtype is None else dtype))


def resize(a: Operand, new_shape: ShapeLike) -> Tensor:
    """A tensor of this shape, filled with the elements of `a` over and over."""
    a, shape = ravel(a), dimensions.integers("new_shape", new_shape)
    if not a.size or min(shape, default=0) < 0:
        return creation.zeros_like(a, shape=shape)
    return tile(a, -(-prod(shape) // a.size))[: prod(shape)].reshape(shape)


def flatten(x: Operand, /, order: Order = "C") -> Tensor:
    """A copy of the elements, as a vector."""
    return reshape(_in_order(recorder.as_tensor(x), order), -1, copy=True)


def permute_dims(a: Operand, axes: Sequence[int] | None = None) -> Tensor:
    """A view with the axes in the given order, or reversed."""
    return recorder.view("permute_dims", a, params_of(axes=axes))


def swapaxes(a: Operand, axis1: int, axis2: int) -> Tensor:
    """A view with two axes swapped."""
    x = recorder.as_tensor(a)
    i, j = (dimensions.axis_of(axis, x.ndim) for axis in (axis1, axis2))
    return permute_dims(x, [{i: j, j: i}.get(axis, axis) for axis in range(x.ndim)])


def moveaxis(a: Operand, source: ShapeLike, destination: ShapeLike) -> Tensor:
    """A view with some axes moved, and the others in their order."""
    a = recorder.as_tensor(a)
    moved, places = (dimensions.axes_of(axes, a.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ArgumentError(f"{len(moved)} axes cannot go to {len(places)} places")
    at = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved)
    return permute_dims(a, [at[place] if place in at else next(others) for place in range(a.ndim)])


def rollaxis(a: Operand, axis: int, start: int = 0) -> Tensor:
    """A view with an axis moved to before the one at `start`."""
    x = recorder.as_tensor(a)
    axis = dimensions.axis_of(axis, x.ndim)
    before = start if start == x.ndim else dimensions.axis_of(start, x.ndim)
    return moveaxis(x, axis, before - (axis < before))


def expand_dims(a: Operand, axis: ShapeLike = 0) -> Tensor:
    """A view with new axes of length 1 at these positions."""
    return recorder.view("expand_dims", a, params_of(axis=axis))


def squeeze(a: Operand, axis: Axis = None) -> Tensor:
    """A view without these axes, which must have length 1; by default, without all such."""
    return recorder.view("squeeze", a, params_of(axis=axis))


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
    results = [x[keys[x.ndim]] if x.ndim < len(keys) else x for x in recorder.as_tensors(*arrays)]
    return results[0] if len(results) == 1 else tuple(results)


def broadcast_to(array: Operand, shape: ShapeLike, subok: bool = False) -> Tensor:
    """A view that repeats `array` to this shape. It takes no memory, and is read-only."""
    return recorder.view("broadcast_to", array, params_of(shape=shape))


def broadcast_shapes(*shapes: ShapeLike) -> tuple[int, ...]:
    """The shape to which these broadcast."""
    return arguments.broadcast(
        *[arguments.shape_of(dimensions.integers("shape", s)) for s in shapes]
    )


def broadcast_arrays(*arrays: Operand, subok: bool = False) -> tuple[Tensor, ...]:
    """Views of the operands, all of one shape."""
    tensors = recorder.as_tensors(*arrays)
    shape = broadcast_shapes(*[x.shape for x in tensors])
    return tuple([broadcast_to(x, shape) for x in tensors])


def diagonal(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A view in which two axes are replaced by a last one, along a diagonal of theirs."""
    return recorder.view("diagonal", a, params_of(offset=offset, axis1=axis1, axis2=axis2))


def sliding_window_view(
    x: Operand,
    window_shape: ShapeLike,
    axis: Axis = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Tensor:
    """A view of every window of this shape, whose axes come last.

    It is read-only, unless it is asked to be `writeable` and the windows do not overlap.
    """
    x = recorder.as_tensor(x)
    lengths = dimensions.integers("window_shape", window_shape)
    given = range(x.ndim) if axis is None else dimensions.integers("axis", axis)
    axes = [dimensions.axis_of(each, x.ndim) for each in given]
    if len(lengths) != len(axes):
        raise ArgumentError(f"a window of shape {lengths} does not suit {len(axes)} axes")
    for length, along in zip(lengths, axes, strict=True):
        x = recorder.view("sliding_window", x, params_of(length=length, axis=along))
    return x[...] if writeable else set_read_only(x[...], True)


def flip(m: Operand, axis: Axis = None) -> Tensor:
    """A view with these axes reversed; by default, all."""
    m = recorder.as_tensor(m)
    if axis is None:
        return m[*[slice(None, None, -1)] * m.ndim, ...]
    axes = dimensions.axes_of(axis, m.ndim)
    return m[*[slice(None, None, -1 if i in axes else 1) for i in range(m.ndim)], ...]


def flipud(m: Operand) -> Tensor:
    """A view with the first axis reversed."""
    return flip(m, 0)


def fliplr(m: Operand) -> Tensor:
    """A view with the second axis reversed."""
    return flip(m, 1)


def rot90(m: Operand, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """A view turned `k` times by a right angle, from the first of `axes` toward the second."""
    m = recorder.as_tensor(m)
    first, second = dimensions.axes_of(axes, m.ndim)
    for _ in range(k % 4):
        m = swapaxes(flip(m, second), first, second)
    return m[...]


def tile(A: Operand, reps: ShapeLike) -> Tensor:
    """`A` repeated, whole, this often along each axis."""
    A, counts = recorder.as_tensor(A), dimensions.integers("reps", reps)
    rank = max(A.ndim, len(counts))
    pairs = list(zip(*[(1,) * (rank - len(s)) + s for s in (counts, A.shape)], strict=True))
    spread = A.reshape([n for _, length in pairs for n in (1, length)])
    spread = broadcast_to(spread, [n for pair in pairs for n in pair])
    tiled = reshape(spread, [count * length for count, length in pairs], copy=True)
    return views.doubt_unless_plain(tiled, A)


def lanes_of(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """With these axes merged into a last one."""
    moved = moveaxis(x, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: x.ndim - len(axes)], prod(x.shape[i] for i in axes))
