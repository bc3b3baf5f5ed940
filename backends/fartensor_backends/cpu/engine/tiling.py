"""Cuts the elements of a fused program into tiles that stay in the cache."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, TypeAlias

from fartensor_protos.spec import Shape, Strides, merge_axes

Tile: TypeAlias = tuple[slice, ...]

# A loop along a row shorter than this costs more to start than to run.
_SHORT_ROW = 8
# Where an operand is transposed, a row touches one cache line for each element.
_TRANSPOSED_ROW = 128
_CACHE_LINE = 64


class Tiling(NamedTuple):
    """A program's shape with as few axes as its arrays allow. Loops run along the last."""

    lengths: Shape
    strides: tuple[Strides, ...]
    """For each array."""
    extents: Shape
    """The lengths of a tile that is not at an edge."""
    digits: tuple[tuple[int, int], ...]
    """How tiles are numbered: each axis with its number of tiles, the fastest first."""
    against_memory: bool
    """The last axis is not the one along which the elements are closest."""

    @property
    def tiles(self) -> int:
        return prod([count for _, count in self.digits])

    def tile(self, number: int) -> Tile:
        tile = [slice(0)] * len(self.lengths)
        for axis, count in self.digits:
            number, place = divmod(number, count)
            extent, length = self.extents[axis], self.lengths[axis]
            stop = (place + 1) * extent
            tile[axis] = slice(stop - extent, stop if stop < length else length)
        return tuple(tile)


def cut(
    shape: Shape, strides: Sequence[Strides], lead: Strides, most: int, total: int | None = None
) -> Tiling:
    """Tiles of at most `most` elements, in the order in which `lead` has them in memory.

    The array `total` receives a reduction. Tiles that add to the same part of it are consecutive.
    """
    inward = sorted(range(len(shape)), key=lambda axis: -abs(lead[axis]))
    lengths, merged = merge_axes(shape, strides, inward)
    # Each with its length and strides, the innermost first.
    axes = list(zip(lengths, zip(*merged, strict=True), strict=True))[::-1]

    transposed = any(
        abs(axes[0][1][at]) >= _CACHE_LINE > abs(steps[at]) > 0
        for _, steps in axes[1:]
        for at in range(len(strides))
        if at != total
    )
    extents: list[int] = []
    for length, _ in axes:
        room = min(most, _TRANSPOSED_ROW) if transposed and not extents else most
        pieces = -(-length // room)
        extents.append(-(-length // pieces))  # Even pieces, with no small one left over.
        most = max(most // extents[-1], 1)

    row = 0 if extents[0] >= _SHORT_ROW else extents.index(max(extents))
    order = [at for at in reversed(range(len(axes))) if at != row] + [row]
    digits = [(order.index(at), -(-axes[at][0] // extents[at])) for at in range(len(axes))]
    if total is not None:
        digits.sort(key=lambda digit: axes[order[digit[0]]][1][total] != 0)
    return Tiling(
        tuple([axes[at][0] for at in order]),
        tuple(zip(*[axes[at][1] for at in order], strict=True)),
        tuple([extents[at] for at in order]),
        tuple(digits),
        row != 0,
    )
