"""A tensor's values, held still for a download."""

from collections.abc import Generator

from fartensor_server.storage import View


class Snapshot:
    """A tensor's values as they are now, to send while the session goes on. Close it after."""

    def __init__(self, view: View) -> None:
        assert view.storage.buffer is not None
        self.nbytes = view.spec.nbytes
        self.chunks = self._chunks(view, view.array())
        self._buffer = view.storage.buffer.share()

    def close(self) -> None:
        self.chunks.close()
        self._buffer.release()

    @staticmethod
    def _chunks(view: View, array: object) -> Generator[memoryview, None, None]:
        if view.spec.size:
            view.storage.arena.stream.activate()
            yield from view.storage.arena.backend.copy_out(array)
