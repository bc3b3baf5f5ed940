"""Data whose length is known only at its end, and the memory that it takes until then."""

import mmap
from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeAlias

from fartensor_protos.limits import CHUNK_BYTES

Hold: TypeAlias = Callable[[int], object]
"""Is told of so many more bytes that a reader is about to keep, and may refuse by raising."""

_SLAB_BYTES = 4 * CHUNK_BYTES


def unlimited(nbytes: int) -> None:
    """The `Hold` of a reader that is in no account."""


class Pile:
    """Its pages go back to the system as they are taken, so a copy grows only as it shrinks."""

    def __init__(self, hold: Hold) -> None:
        self.nbytes = 0
        self._hold = hold
        self._slabs: deque[mmap.mmap] = deque()

    def add(self, data: bytes | memoryview) -> None:
        self._hold(len(data))
        rest = memoryview(data)
        while rest:
            if not (room := -self.nbytes % _SLAB_BYTES):
                self._slabs.append(mmap.mmap(-1, room := _SLAB_BYTES))
            self.nbytes += self._slabs[-1].write(rest[:room])
            rest = rest[room:]

    def drained(self) -> Iterator[bytes]:
        """In pieces that split no element."""
        while self._slabs:
            with self._slabs.popleft() as slab:
                end = slab.tell()
                for start in range(0, end, CHUNK_BYTES):
                    yield slab[start : min(start + CHUNK_BYTES, end)]
