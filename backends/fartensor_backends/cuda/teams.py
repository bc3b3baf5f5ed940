"""How the threads of a launch are shared out among lanes of elements. See `block.cuh`.

A lane has a team of up to a block's threads, and a long one has a team for each of several parts.
None of this depends on the card, so neither does the order in which values are combined.
"""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fartensor_backends.cuda.arrays import GpuArray, struct_of
from fartensor_backends.cuda.gpu import THREADS
from fartensor_backends.cuda.streams import COUNTERS
from fartensor_protos.spec import Shape, Strides, merge_axes

ITEMS = 8
"""The elements that a thread takes at a time. A tile has so many for each thread of a team."""

_BLOCK_BITS, _WARP_BITS = 8, 5
_FULL_CARD = COUNTERS * THREADS  # Threads. The largest cards hold about so many at once.
_FEWEST_TILES = 4  # In a part.
_PARTS_PER_THREAD = 32  # For the team that joins them.


class Teams(NamedTuple):
    lanes: int
    length: int
    groups: int
    """Of the lanes that one block has."""
    parts: int
    span: int
    """The length of a part."""
    low: int
    bits: int

    @property
    def blocks(self) -> int:
        return self.groups * self.parts

    @property
    def totals(self) -> int:
        """How many have to be kept in memory: one for each part, unless no lane is cut."""
        return self.lanes * self.parts * (self.parts > 1)


@lru_cache(maxsize=4096)
def teams_for(lanes: int, length: int, *, along: bool, whole_blocks: bool = False) -> Teams:
    """Neighbouring threads read `along` one lane, or else the same place of neighbouring lanes."""
    useful, needed = _bits_for(-(-length // ITEMS)), _bits_for(-(-_FULL_CARD // lanes))
    if whole_blocks:
        bits = _BLOCK_BITS
    elif along:
        bits = min(useful, max(needed, _WARP_BITS), _BLOCK_BITS)
    else:
        bits = min(useful, needed, _BLOCK_BITS - min(_bits_for(lanes), _WARP_BITS))
    groups, tile = -(-lanes // (THREADS >> bits)), ITEMS << bits
    tiles = max(-(-length // tile), 1)
    parts = max(min(COUNTERS // groups, tiles // _FEWEST_TILES, _PARTS_PER_THREAD << bits), 1)
    span = -(-tiles // parts) * tile
    low = 0 if along or whole_blocks else _BLOCK_BITS - bits
    return Teams(lanes, length, groups, max(-(-length // span), 1), span, low, bits)


def teams_along(shape: Shape, axis: int, *, whole_blocks: bool = False) -> Teams:
    """For the lanes of an array that is not empty, in row-major order."""
    lanes, is_last = prod(shape) // shape[axis], prod(shape[axis + 1 :]) == 1
    return teams_for(lanes, shape[axis], along=is_last, whole_blocks=whole_blocks)


def layout_of_lanes(x: GpuArray, axis: int) -> tuple[str, NDArray[Any]]:
    """A `lanes::Layout`: its type, and its value."""
    return _layout(x.shape, x.strides, axis)


@lru_cache(maxsize=4096)
def _layout(shape: Shape, strides: Strides, axis: int) -> tuple[str, NDArray[Any]]:
    lengths, (steps,) = merge_axes(shape, [strides], [x for x in range(len(shape)) if x != axis])
    return f"lanes::Layout<{len(lengths)}>", struct_of(lengths, steps, strides[axis])


def _bits_for(count: int) -> int:
    return max(count - 1, 0).bit_length()
