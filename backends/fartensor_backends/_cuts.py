"""Cuts work into even pieces.

They are never listed, because a kernel is prepared before its result is known to fit in memory.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import TypeAlias

Box: TypeAlias = tuple[slice, ...]


class Boxes:
    """The pieces of a grid, in row-major order. None is larger than the first."""

    def __init__(self, *axes: tuple[int, int]) -> None:
        """Each axis has a length, and the most of it in a piece, which counts as at least 1."""
        counts = [(length, -(-length // max(most, 1))) for length, most in axes]
        self._starts = [range(0, length, -(-length // count)) for length, count in counts]
        self.count = prod(map(len, self._starts))

    def __getitem__(self, number: int) -> Box:
        box = []
        for starts in reversed(self._starts):
            number, at = divmod(number, len(starts))
            box.append(_piece(starts, at))
        return tuple(reversed(box))

    def __iter__(self) -> Iterator[Box]:
        return map(self.__getitem__, range(self.count))

    def shapes(self) -> set[tuple[int, ...]]:
        """Those that any piece has."""
        return set(product(*[[area(_piece(x, at)) for at in (0, -1)] for x in self._starts]))


def _piece(starts: range, at: int) -> slice:
    return slice(starts[at], min(starts[at] + starts.step, starts.stop))


def rows_of(outer: int, inner: int, most: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Two axes for `Boxes`, whose pieces are several whole rows, or part of one."""
    return (outer, most // inner), (inner, most)


def area(*box: slice) -> int:
    return prod([piece.stop - piece.start for piece in box])
