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
