"""A tensor's values, held still for a download."""

import copy
from collections.abc import Generator

from fartensor_server.memory.storage import View


class Snapshot:
    """A tensor's values as they are now, to send while the session goes on. Close it after."""

    def __init__(self, view: View) -> None:
        assert view.storage.buffer is not None
        self.spec, self.nbytes = view.spec, view.spec.nbytes
        self._arena = view.storage.arena
        self._array = view.array()
        self._buffer = view.storage.buffer.share()

    def share(self) -> "Snapshot":
        """The same values, to be closed apart."""
        self._buffer.share()
        return copy.copy(self)

    def chunks(self, offset: int = 0) -> Generator[memoryview, None, None]:
        """The bytes from `offset` on."""
        if offset < self.nbytes:
            self._arena.stream.activate()
            for chunk in self._arena.backend.copy_out(self._array):
                if offset < len(chunk):
                    yield chunk[offset:]
                offset = max(offset - len(chunk), 0)

    def close(self) -> None:
        del self._array
        self._buffer.release()
