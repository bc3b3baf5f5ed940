"""One session's work on the cluster, from when it is described until it is known to be done."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from fartensor_backends.cluster.arrays import Storage
from fartensor_backends.cluster.chunks import Chunk, failure_among
from fartensor_backends.cluster.tasks import Tasks
from fartensor_backends.cluster.tiles import Tile
from fartensor_backends.cluster.uploads import Upload
from fartensor_backends.interface import Stream
from fartensor_protos.errors import CancelledError, UnavailableError

_active = threading.local()


def current() -> "ClusterStream":
    stream: ClusterStream = _active.stream
    return stream


class ClusterStream(Stream):
    """Work is held back until the session pauses, by when its temporaries have been freed."""

    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self._lock = threading.RLock()  # A download runs beside its session.
        self._unsubmitted: WeakSet[Storage] = WeakSet()
        self._unfinished: WeakSet[Storage] = WeakSet()
        self._upload: Upload | None = None

    def activate(self) -> None:
        _active.stream = self

    def watch(self, cancelled: Callable[[], bool]) -> None:
        self.tasks.cancelled = cancelled

    def launch(self) -> None:
        if self._unsubmitted:
            with suppress(CancelledError, UnavailableError):  # It stays, for whoever needs it.
                self.submit()

    def synchronize(self) -> None:
        """It raises a failure of the work since the last call, unless a read has raised it."""
        self.finish_upload()
        with self._lock:
            storages = list(self._unfinished)
            self._unfinished.clear()
        try:
            self.compute([chunk for storage in storages for chunk in storage.chunks()])
        except CancelledError:
            self.wrote(storages)
            raise

    def wrote(self, storages: Iterable[Storage]) -> None:
        with self._lock:
            for storage in storages:
                self._unsubmitted.add(storage)
                self._unfinished.add(storage)

    def submit(self, chunks: Iterable[Chunk] = ()) -> None:
        """Submit all that the session's tensors hold, and these besides."""
        with self._lock:
            held = [chunk for storage in self._unsubmitted for chunk in storage.chunks()]
            self.tasks.submit([*held, *chunks])
            self._unsubmitted.clear()

    def compute(self, chunks: Collection[Chunk]) -> None:
        """Wait for chunks, and raise the failure of any."""
        self.submit(chunks)
        self.tasks.wait(chunks)
        for chunk in chunks:
            chunk.check()

    def fetch(self, wanted: Sequence[Tile], keeping: Iterable[Tile] = ()) -> list[NDArray[Any]]:
        """The values of small tiles. Others that are made along the way can be kept for later."""
        chunks = [tile.packed().base for tile in wanted]
        self.submit([*chunks, *[tile.base for tile in keeping]])
        fetched = zip(wanted, self.tasks.gather(chunks), strict=True)
        return [np.ndarray(tile.shape, tile.dtype, data) for tile, data in fetched]

    def forget_failures(self) -> None:
        """The user is being told of one. Like a cancel, a loss need be news only once."""
        with self._lock:
            for storage in list(self._unfinished):
                if failure_among(storage.chunks()):
                    self._unfinished.discard(storage)

    def upload(self, storage: Storage, offset: int, data: memoryview) -> None:
        with self._lock:
            while data:
                if not (self._upload and self._upload.continues(storage, offset)):
                    self.finish_upload()
                    self._upload = Upload(self.tasks, storage, offset)
                taken = self._upload.add(data)
                offset, data = offset + taken, data[taken:]
                if self._upload.complete:
                    sent = self._upload.sent
                    self.finish_upload()
                    if sent:  # Or the workers would hold all the parcels, and then their copies.
                        self.launch()

    def finish_upload(self) -> None:
        """Put the bytes of an upload that has stopped within a chunk where they belong."""
        if self._upload:
            with self._lock:
                upload, self._upload = self._upload, None
                if upload:
                    upload.finish()
                    self.wrote([upload.storage])
