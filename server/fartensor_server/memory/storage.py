"""Who owns what: a handle names a `Storage`, which has `View`s and a copy-on-write `Buffer`."""

from functools import lru_cache
from typing import Any

from fartensor_protos.dtypes import BOOL
from fartensor_protos.spec import Layout, Spec, contiguous, extent
from fartensor_server.memory.buffers import Arena, Buffer
from fartensor_server.memory.failures import Failure

UNKNOWN = Spec((), BOOL)
"""Stands for the spec of a result whose op did not pass its checks."""


class Storage:
    """A tensor's elements, as all its views see them. It belongs to one session.

    It has no buffer while the op that makes it waits its turn, or if that op failed.
    """

    __slots__ = ("__weakref__", "arena", "buffer", "failure", "handles", "pins", "spec")

    def __init__(
        self, spec: Spec, arena: Arena, buffer: Buffer | None = None, handles: int = 0
    ) -> None:
        self.spec = spec
        self.arena = arena
        self.buffer = buffer
        self.handles = handles
        self.pins = 0
        """Uses by steps that have yet to run."""
        self.failure: Failure | None = None
        """What any use of it shares. With a buffer, this is a mark, which can be cleared."""

    @property
    def shared(self) -> bool:
        """Whether a write would first have to copy the buffer."""
        return self.buffer is not None and self.buffer.owners > 1

    def unshare(self) -> None:
        """Make sure that a write will be seen through this storage alone."""
        buffer = self.buffer
        if buffer is not None and buffer.owners > 1:
            try:
                self.buffer = self.arena.duplicate(self.spec, buffer.array)
            except MemoryError:
                if buffer.owners > 1:  # Or the store gave up its share in the search for room.
                    raise
            else:
                self.arena.release(self.spec, buffer)

    def drop_buffer(self) -> None:
        if self.buffer is not None:
            self.arena.release(self.spec, self.buffer)
            self.buffer = None

    def unpin(self) -> None:
        self.pins -= 1
        if not (self.handles or self.pins):
            self.drop_buffer()


class View:
    """Some of a storage's elements, with a shape."""

    __slots__ = ("layout", "spec", "storage")

    def __init__(self, storage: Storage, spec: Spec, layout: Layout | None = None) -> None:
        self.storage = storage
        self.spec = spec
        self.layout = layout
        """None if this is the storage just as it was allocated."""

    def derive(self, spec: Spec, layout: Layout) -> "View":
        """Another view of the same storage."""
        whole = spec == self.storage.spec and layout == contiguous(spec)
        return View(self.storage, spec, None if whole else layout)

    def array(self) -> Any:
        """The backend's array. It is good until the storage's buffer is replaced."""
        buffer = self.storage.buffer
        assert buffer is not None
        if self.layout is None:
            return buffer.array
        return self.storage.arena.backend.view(buffer.array, self.spec, self.layout)

    @property
    def covers_storage(self) -> bool:
        return self.spec.nbytes == self.storage.spec.nbytes and self.storage.spec is not UNKNOWN

    def collides(self, other: "View") -> bool:
        """Whether the two may hold one element at different indices.

        If they do, and either is written, the order in which the elements are visited matters.
        """
        if self.storage is not other.storage:
            return False
        return (self.layout != other.layout or self.spec != other.spec) and self.overlaps(other)

    def overlaps(self, other: "View") -> bool:
        """Whether the two may have an element in common."""
        if self.storage is not other.storage:
            return False
        mine, theirs = _extent(self.spec, self.layout), _extent(other.spec, other.layout)
        return max(mine.start, theirs.start) < min(mine.stop, theirs.stop)


@lru_cache(maxsize=4096)
def _extent(spec: Spec, layout: Layout | None) -> range:
    return extent(spec, layout) if layout else range(spec.nbytes)
