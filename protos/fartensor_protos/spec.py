"""What both sides know of a tensor without its values: shape, dtype and place in its storage."""

from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple, TypeAlias

from fartensor_protos.dtypes import DType

Shape: TypeAlias = tuple[int, ...]
Strides: TypeAlias = tuple[int, ...]


class Spec(NamedTuple):
    """A shape and a dtype."""

    shape: Shape
    dtype: DType
    weak: bool = False
    """A Python scalar, which adopts the dtype of the tensors that it meets."""

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


def collapsed(shape: Shape, axes: Container[int]) -> Shape:
    """The shape of a reduction that keeps its axes."""
    return tuple([1 if axis in axes else length for axis, length in enumerate(shape)])


class Layout(NamedTuple):
    """Where a view's elements lie in its storage, in bytes.

    Axes of length 1 have stride 0, and an empty view is all zeros, so that views of the same
    elements in the same order have equal layouts.
    """

    strides: Strides
    offset: int


def layout_of(shape: Shape, strides: Strides, offset: int) -> Layout:
    """The canonical layout with these strides."""
    if 0 in shape:
        return Layout((0,) * len(shape), 0)
    return Layout(tuple([s if n > 1 else 0 for n, s in zip(shape, strides, strict=True)]), offset)


@lru_cache(maxsize=4096)
def contiguous(spec: Spec) -> Layout:
    """The row-major layout, which every storage has."""
    strides = []
    stride = spec.dtype.itemsize
    for length in reversed(spec.shape):
        strides.append(stride)
        stride *= length
    return layout_of(spec.shape, tuple(reversed(strides)), 0)


def is_row_major(spec: Spec, layout: Layout | None) -> bool:
    """Whether a view's elements lie in that order, with no gaps. None is a whole storage."""
    return layout is None or layout.strides == contiguous(spec).strides


def extent(spec: Spec, layout: Layout) -> range:
    """The span of bytes from a view's lowest element to its highest."""
    if 0 in spec.shape:
        return range(0)
    reach = [(n - 1) * stride for n, stride in zip(spec.shape, layout.strides, strict=True)]
    low = layout.offset + sum(r for r in reach if r < 0)
    high = layout.offset + sum(r for r in reach if r > 0)
    return range(low, high + spec.dtype.itemsize)


@lru_cache(maxsize=4096)
def repeats_elements(spec: Spec, layout: Layout) -> bool:
    """Whether a view shows an element at several indices, as a broadcast does. It is read-only."""
    if 0 in spec.shape:
        return False
    reach = spec.dtype.itemsize
    for stride, length in sorted(zip(map(abs, layout.strides), spec.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def broadcast_strides(strides: Strides, to: Shape) -> Strides:
    """Those that show a view in a shape that it broadcasts to."""
    return (0,) * (len(to) - len(strides)) + strides


def merge_axes(
    shape: Shape, strides: Sequence[Strides], axes: Iterable[int]
) -> tuple[list[int], list[list[int]]]:
    """The fewest axes, at least one, that walk several arrays just as `axes` would, in order."""
    lengths: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis in axes:
        length = shape[axis]
        if length == 1:
            continue
        pairs = list(zip(merged, strides, strict=True))
        if lengths and all(new[-1] == old[axis] * length for new, old in pairs):
            lengths[-1] *= length
            for new, old in pairs:
                new[-1] = old[axis]
        else:
            lengths.append(length)
            for new, old in pairs:
                new.append(old[axis])
    return (lengths, merged) if lengths else ([1], [[0] for _ in strides])


def reshaped(spec: Spec, layout: Layout, shape: Shape) -> Layout | None:
    """The layout of the same elements under another shape, or None if no strides can say it."""
    if 0 in shape:
        return layout_of(shape, (), 0)
    # Merge the axes into evenly spaced runs, innermost first. No new axis may span two runs.
    runs: list[tuple[int, int]] = []
    for length, stride in zip(reversed(spec.shape), reversed(layout.strides), strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = (runs[-1][0] * length, runs[-1][1])
        elif length > 1:
            runs.append((length, stride))
    strides = []
    left, stride = 1, 0
    for length in reversed(shape):
        if left == 1 and length > 1:
            left, stride = runs.pop(0)
        if left % length:
            return None
        strides.append(stride)
        left, stride = left // length, stride * length
    return layout_of(shape, tuple(reversed(strides)), layout.offset)
