"""A box is a rising range along each axis: the elements that a basic index needs."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from fartensor_protos.chunks import blocks
from fartensor_protos.errors import ArgumentError, OutOfRangeError, quote
from fartensor_protos.spec import Shape

Box: TypeAlias = tuple[range, ...]


def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def as_slices(box: Box) -> tuple[slice, ...]:
    return tuple([slice(x[0], x[-1] + 1, x.step) for x in box])


def split(key: Any, shape: Shape) -> tuple[Box, tuple[Any, ...]]:
    """The box, and the index that makes of its elements what NumPy would give for `key`."""
    entries = key if isinstance(key, tuple) else (key,)
    ellipses = sum(x is ... for x in entries)
    spare = len(shape) - sum(x is not None and x is not ... for x in entries)
    if ellipses > 1 or spare < 0:
        raise OutOfRangeError(f"{quote(key)} is not an index of {len(shape)} dimensions")
    box, rest = list[range](), list[Any]()
    for entry in entries:
        if entry is ...:
            box += whole(shape[len(box) :][:spare])
        elif isinstance(entry, slice):
            picked = _sliced(shape[len(box)], entry)
            box.append(picked[:: 1 if picked.step > 0 else -1] if picked else range(0))
            entry = slice(None, None, 1 if picked.step > 0 else -1)
        elif entry is not None:
            position = _position(entry, shape[len(box)], len(box))
            box.append(range(position, position + 1))
            entry = 0
        rest.append(entry)
    box += whole(shape[len(box) :])
    return tuple([x if len(x) > 1 else range(x.start, x.start + len(x)) for x in box]), tuple(rest)


def words_of(box: Box) -> list[int]:
    return [word for x in box for word in (x.start, len(x), x.step)]


def from_words(words: Sequence[int], shape: Shape) -> Box:
    """A box from outside."""
    if len(words) == 3 * len(shape) and all(words[2::3]):
        axes = list(zip(words[::3], words[1::3], words[2::3], shape, strict=True))
        if all(start + (count - 1) * step < length for start, count, step, length in axes):
            return tuple(
                [range(start, start + count * step, step) for start, count, step, _ in axes]
            )
    raise OutOfRangeError(f"{quote(list(words))} is not a box within shape {shape}")


def cut(box: Box, most: int) -> Iterator[Box]:
    """Boxes of at most `most` elements, in row-major order."""
    for block in blocks(shape_of(box), most):
        parts = [slice(x, x + 1) if isinstance(x, int) else x for x in block if x is not ...]
        yield (*[axis[x] for axis, x in zip(box, parts, strict=False)], *box[len(parts) :])


def _sliced(length: int, entry: slice) -> range:
    try:
        return range(length)[entry]
    except (TypeError, ValueError) as error:
        raise ArgumentError(error) from None


def _position(entry: Any, length: int, axis: int) -> int:
    is_mask = getattr(getattr(entry, "dtype", None), "kind", "") == "b" or isinstance(entry, bool)
    if is_mask or getattr(entry, "shape", ()) != () or not hasattr(entry, "__index__"):
        raise ArgumentError(
            "a file is indexed by integers, slices, None and '...'; index the tensor that those "
            f"give by a {type(entry).__name__}"
        )
    if not -length <= (position := operator.index(entry)) < length:
        raise OutOfRangeError(
            f"index {position} is out of range for axis {axis} of length {length}"
        )
    return position % length
