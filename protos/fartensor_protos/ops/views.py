"""Rules of the ops that give another view of a storage. They are arithmetic in the client."""

from collections.abc import Sequence
from math import prod

from fartensor_protos.commands import Value
from fartensor_protos.dtypes import dtype_named, real_part
from fartensor_protos.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError, quote
from fartensor_protos.ops import arguments
from fartensor_protos.ops.selection import check_indices
from fartensor_protos.ops.table import Kind, Viewed, define
from fartensor_protos.spec import Layout, Spec, broadcast_strides, layout_of, reshaped

ELLIPSIS = "..."
_WHOLE_AXIS = (None, None, None)


def _view(x: Spec, shape: Sequence[int], strides: Sequence[int], offset: int) -> Viewed:
    return Spec(tuple(shape), x.dtype), layout_of(tuple(shape), tuple(strides), offset)


@define(Kind.VIEW, "index")
def _index(x: Spec, layout: Layout, /, *, key: Value) -> Viewed:
    """`key` is text such as "0:10,:", or integers, None, "..." and `(start, stop, step)`s."""
    shape: list[int] = []
    strides: list[int] = []
    offset, axis = layout.offset, 0
    for entry in _spell_out(key, len(x.shape)):
        if entry is None:
            shape.append(1)
            strides.append(0)
            continue
        length, stride = x.shape[axis], layout.strides[axis]
        if isinstance(entry, tuple):
            chosen = range(length)[_slice(entry)]
            shape.append(len(chosen))
            strides.append(stride * chosen.step)
            offset += stride * chosen.start
        else:
            position = arguments.integer("an index", entry)
            check_indices(position, position, length, axis)
            offset += stride * (position % length)
        axis += 1
    return _view(x, shape, strides, offset)


def _spell_out(key: Value, rank: int) -> tuple[Value, ...]:
    """The key with an entry for every axis."""
    if isinstance(key, str):
        key = parse_key(key)
    if not isinstance(key, tuple):
        raise ArgumentError(f"key must be a tuple or text, not {quote(key)}")
    ellipses = key.count(ELLIPSIS)
    if ellipses > 1:
        raise OutOfRangeError("an index can have only one ellipsis")
    indexed = len(key) - key.count(None) - ellipses
    if indexed > rank:
        raise OutOfRangeError(f"{indexed} indices are too many for a tensor of {rank} dimensions")
    at = key.index(ELLIPSIS) if ellipses else len(key)
    return key[:at] + (_WHOLE_AXIS,) * (rank - indexed) + key[at + 1 :]


def parse_key(text: str) -> tuple[Value, ...]:
    return tuple(map(_parse_entry, text.strip().strip("[]").removesuffix(",").split(",")))


def _parse_entry(text: str) -> Value:
    text = text.strip()
    if text in (ELLIPSIS, "None"):
        return ELLIPSIS if text == ELLIPSIS else None
    try:
        if text.count(":") not in (1, 2):
            return int(text)
        return (*[int(part) if part.strip() else None for part in text.split(":")], None)[:3]
    except ValueError:
        raise ArgumentError(
            f"{quote(text)} is not an integer, a slice such as 0:10:2, '...' or None"
        ) from None


def _slice(entry: tuple[Value, ...]) -> slice:
    if len(entry) != 3 or not all(part is None or type(part) is int for part in entry):
        raise ArgumentError(f"a slice is three integers or Nones, not {quote(entry)}")
    if entry[2] == 0:
        raise ArgumentError("a slice's step must not be zero")
    return slice(*entry)


@define(Kind.VIEW, "reshape")
def _reshape(x: Spec, layout: Layout, /, *, shape: Value) -> Viewed:
    asked = lengths = arguments.integers("shape", shape)
    known = prod([n for n in asked if n != -1])
    if asked.count(-1) == 1 and known > 0:
        lengths = tuple([x.size // known if n == -1 else n for n in asked])
    if any(n < 0 for n in lengths) or prod(lengths) != x.size:
        raise ShapeError(f"cannot give the {x.size} elements of {x.shape} shape {quote(asked)}")
    return Spec(lengths, x.dtype), reshaped(x, layout, lengths)


@define(Kind.VIEW, "permute_dims")
def _permute_dims(x: Spec, layout: Layout, /, *, axes: Value = None) -> Viewed:
    rank = len(x.shape)
    order = range(rank)[::-1] if axes is None else arguments.axes_of(axes, rank)
    if len(order) != rank:
        raise ShapeError(f"axes {axes} do not name all {rank} axes of shape {x.shape}")
    return _view(x, [x.shape[i] for i in order], [layout.strides[i] for i in order], layout.offset)


@define(Kind.VIEW, "matrix_transpose")
def _matrix_transpose(x: Spec, layout: Layout, /) -> Viewed:
    if len(x.shape) < 2:
        raise ShapeError(f"shape {x.shape} is not that of matrices")
    return _permute_dims(x, layout, axes=(*range(len(x.shape) - 2), -1, -2))


@define(Kind.VIEW, "expand_dims")
def _expand_dims(x: Spec, layout: Layout, /, *, axis: Value = 0) -> Viewed:
    added = arguments.integers("axis", axis)
    shape = list(x.shape)
    for position in sorted(arguments.axes_of(added, len(shape) + len(added))):
        shape.insert(position, 1)
    return _reshape(x, layout, shape=tuple(shape))


@define(Kind.VIEW, "squeeze")
def _squeeze(x: Spec, layout: Layout, /, *, axis: Value = None) -> Viewed:
    axes = arguments.axes_of(axis, len(x.shape))
    if axis is not None and any(x.shape[i] != 1 for i in axes):
        raise ShapeError(f"axis {axis} of shape {x.shape} is not of length 1")
    shape = tuple([n for i, n in enumerate(x.shape) if n != 1 or i not in axes])
    return _reshape(x, layout, shape=shape)


@define(Kind.VIEW, "broadcast_to")
def _broadcast_to(x: Spec, layout: Layout, /, *, shape: Value) -> Viewed:
    lengths = arguments.shape_of(shape)
    if not arguments.broadcasts_to(x.shape, lengths):
        raise ShapeError(f"shape {x.shape} does not broadcast to {quote(lengths)}")
    return _view(x, lengths, broadcast_strides(layout.strides, lengths), layout.offset)


@define(Kind.VIEW, "diagonal")
def _diagonal(
    x: Spec, layout: Layout, /, *, offset: Value = 0, axis1: Value = 0, axis2: Value = 1
) -> Viewed:
    down, across = arguments.axes_of((axis1, axis2), len(x.shape))
    k = arguments.integer("offset", offset)
    row, column = max(-k, 0), max(k, 0)
    length = max(min(x.shape[down] - row, x.shape[across] - column), 0)
    others = [i for i in range(len(x.shape)) if i not in (down, across)]
    strides = layout.strides
    return _view(
        x,
        [*[x.shape[i] for i in others], length],
        [*[strides[i] for i in others], strides[down] + strides[across]],
        layout.offset + row * strides[down] + column * strides[across],
    )


@define(Kind.VIEW, "sliding_window")
def _sliding_window(x: Spec, layout: Layout, /, *, length: Value, axis: Value = -1) -> Viewed:
    along, width = arguments.axis_of(axis, len(x.shape)), arguments.integer("length", length)
    if not 0 <= width <= x.shape[along]:
        raise ShapeError(f"a window of {width} does not fit axis {along} of shape {x.shape}")
    shape = (*x.shape[:along], x.shape[along] - width + 1, *x.shape[along + 1 :], width)
    return _view(x, shape, (*layout.strides, layout.strides[along]), layout.offset)


@define(Kind.VIEW, "strided")
def _strided(x: Spec, layout: Layout, /, *, shape: Value, strides: Value) -> Viewed:
    """Strides are in bytes, from the first element of `x`."""
    lengths, steps = arguments.shape_of(shape), arguments.integers("strides", strides)
    if len(lengths) != len(steps):
        raise ShapeError(f"strides {quote(steps)} do not suit shape {quote(lengths)}")
    return _view(x, lengths, steps, layout.offset)


@define(Kind.VIEW, "reinterpret")
def _reinterpret(x: Spec, layout: Layout, /, *, dtype: Value) -> Viewed:
    result, old = Spec(x.shape, dtype_named(dtype)), x.dtype.itemsize
    new = result.dtype.itemsize
    if new == old and not any(at % new for at in (layout.offset, *layout.strides)):
        return result, layout
    *outer, length = x.shape or (0,)
    adjoining = length == 1 or not x.size or layout.strides[-1:] == (old,)
    if not x.shape or not adjoining or length * old % new:
        raise ShapeError(
            f"the last axis of this {x.dtype} view is not a run of whole {result.dtype}s"
        )
    # A GPU cannot load an element that is not aligned.
    if any(at % new for at in (layout.offset, *layout.strides[:-1])):
        raise ShapeError(f"this view's rows are not aligned for {result.dtype}; view a copy()")
    return _view(result, (*outer, length * old // new), (*layout.strides[:-1], new), layout.offset)


@define(Kind.VIEW, "real")
def _real(x: Spec, layout: Layout, /) -> Viewed:
    return Spec(x.shape, real_part(x.dtype)), layout


@define(Kind.VIEW, "imag")
def _imag(x: Spec, layout: Layout, /) -> Viewed:
    if x.dtype.kind != "c":
        raise DTypeError(f"does not take {x.dtype}")
    part = Spec(x.shape, real_part(x.dtype))
    return _view(part, x.shape, layout.strides, layout.offset + part.dtype.itemsize)
