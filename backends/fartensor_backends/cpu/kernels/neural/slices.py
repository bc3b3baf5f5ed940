"""Work that is cut into slices. The cuts depend on shapes alone, so threads change no value."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from fartensor_backends._cuts import Box, Boxes

ELEMENTS = 1 << 17
"""In a slice. A few arrays of this size fit the cache, and a pass over one dwarfs its Python."""


class Stage(NamedTuple):
    """Slices that do not depend on each other."""

    work: Callable[[int], object]
    """Takes the number of one."""
    slices: int


def over(boxes: Boxes, work: Callable[[Box], object]) -> Stage:
    return Stage(lambda number: work(boxes[number]), boxes.count)


class Sliced(NamedTuple):
    stages: Callable[..., Iterable[Stage]]
    """Takes the operands and the outputs. Each stage must end before the next is asked for."""
    each: int
    """The most bytes that a slice allocates."""
    shared: int = 0
    """The bytes that are allocated besides."""
