"""Bytes on their way from the server to one chunk. The server holds one parcel at a time."""

from bisect import bisect_right

import numpy as np

from fartensor_backends.cluster import tiles
from fartensor_backends.cluster.arrays import Storage
from fartensor_backends.cluster.chunks import Chunk, Failed
from fartensor_backends.cluster.strided import BYTE, Strided
from fartensor_backends.cluster.tasks import Tasks
from fartensor_backends.cluster.tiles import Tile
from fartensor_protos.chunks import put_bytes
from fartensor_protos.errors import Error
from fartensor_protos.limits import CLUSTER_PARCEL_BYTES, KIB
from fartensor_protos.spec import Spec

_LITERAL_BYTES = 64 * KIB


class Upload:
    """A run of bytes, from an offset in a storage to at most the end of the chunk there."""

    def __init__(self, tasks: Tasks, storage: Storage, offset: int) -> None:
        self.storage = storage
        self.sent = False
        """Some of it is on a worker."""
        self._tasks = tasks
        self._content = content = storage.content
        self._number = bisect_right(content.bounds, offset) - 1
        self._start, self._stop = content.bounds[self._number : self._number + 2]
        self._offset = offset
        self._parcel = np.empty(0, BYTE)
        self._filled = 0
        self._moves: list[tuple[Strided[None], Tile]] = []
        self._failure: Failed | None = None

    @property
    def complete(self) -> bool:
        return self._offset == self._stop

    def continues(self, storage: Storage, offset: int) -> bool:
        return storage is self.storage and offset == self._offset

    def add(self, data: memoryview) -> int:
        """Take the first of these bytes, and give their number."""
        if not self._filled:
            self._parcel = np.empty(min(self._stop - self._offset, CLUSTER_PARCEL_BYTES), BYTE)
        data = data[: len(self._parcel) - self._filled]
        put_bytes(self._parcel, self._filled, data)
        self._filled += len(data)
        self._offset += len(data)
        if self._filled == len(self._parcel):
            self._send()
        return len(data)

    def finish(self) -> None:
        """If any of it did not arrive, the chunk fails, and every use of it says why."""
        if self.storage.freed:
            return
        self._send()
        content, nbytes = self._content, self._stop - self._start
        covered = sum([tile.spec.nbytes for _, tile in self._moves]) == nbytes
        try:
            if self._failure:
                self._failure.check()
            base = None if covered else content.chunks[self._number]
            chunk = tiles.patched(base, nbytes, self._moves)
        except Error as error:
            chunk = Chunk.at(Failed(error), nbytes)
        self.storage.content = content.with_chunks({self._number: chunk})

    def _send(self) -> None:
        data, self._parcel, self._filled = self._parcel[: self._filled], np.empty(0, BYTE), 0
        if self._failure or not data.size:
            return
        spec = Spec(data.shape, BYTE)
        if data.size <= _LITERAL_BYTES:
            tile = tiles.as_tile(data)
        else:
            try:
                tile = Tile.over(self._tasks.scatter(data, self._content.home(self._number)), spec)
            except Error as error:
                self._failure = Failed(error)
                return
            self.sent = True
        self._moves.append((Strided.over(None, spec, self._offset - data.size - self._start), tile))
