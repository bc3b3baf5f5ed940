"""Work that is cut into slices. The cuts depend on shapes alone, so threads change no value."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

ELEMENTS = 1 << 17
"""In a slice. A few arrays of this size fit the cache, and a pass over one dwarfs its Python."""

Stage: TypeAlias = Sequence[Callable[[], object]]
"""Slices that do not depend on each other."""


class Sliced(NamedTuple):
    stages: Callable[..., Iterable[Stage]]
    """Takes the operands and the outputs. Each stage must end before the next is asked for."""
    each: int
    """The most bytes that a slice allocates."""
    shared: int = 0
    """The bytes that are allocated besides."""


def cuts(length: int, most: int) -> list[slice]:
    """Even pieces of at most `most`, or of one. None is longer than the first."""
    count = -(-length // max(most, 1))
    step = -(-length // count)
    return [slice(at, min(at + step, length)) for at in range(0, length, step)]


def boxes(outer: int, inner: int, most: int) -> list[tuple[slice, slice]]:
    """Pieces of a grid: several whole rows, or part of one."""
    return [(rows, part) for rows in cuts(outer, most // inner) for part in cuts(inner, most)]


def area(*box: slice) -> int:
    size = 1
    for piece in box:
        size *= piece.stop - piece.start
    return size
