"""Dask's hold on a chunk, and what a user is told when the chunk cannot be had."""

import logging
from collections.abc import Iterable
from concurrent.futures import CancelledError

from distributed import Future, KilledWorker

from fartensor_backends.cluster.chunks import Chunk
from fartensor_protos import errors

LOST_WITH_SCHEDULER = "its data was lost when the connection to the cluster's scheduler broke"
_LOST_WITH_WORKER = "its data was lost with a worker of the cluster, and cannot be computed again"

_log = logging.getLogger(__name__)


class Held:
    """A `Remote` that is a future."""

    __slots__ = ("future",)

    def __init__(self, future: Future) -> None:
        self.future = future

    def __del__(self) -> None:
        self.future.release()  # Dask's tracebacks may keep the future itself for much longer.

    def check(self) -> None:
        future = self.future
        if future.client.futures.get(future.key) is None:  # A client that breaks forgets them all.
            raise errors.UnavailableError(LOST_WITH_SCHEDULER)
        if future.status == "cancelled":
            raise errors.UnavailableError(_LOST_WITH_WORKER)
        if future.status == "error":
            raise translated(future.exception())


def futures_of(chunks: Iterable[Chunk]) -> list[Future]:
    return [chunk.remote.future for chunk in chunks if isinstance(chunk.remote, Held)]


def translated(error: BaseException | None) -> errors.Error:
    """The failure of a task, as one of the project's errors."""
    if isinstance(error, errors.Error):
        return type(error)(*error.args)
    if isinstance(error, MemoryError):
        return errors.OutOfMemoryError("a worker of the cluster has no room left")
    if isinstance(error, CancelledError):
        return errors.UnavailableError(_LOST_WITH_WORKER)
    if isinstance(error, OSError):
        return errors.UnavailableError("a connection within the cluster broke")
    if isinstance(error, KilledWorker):
        return errors.UnavailableError(
            "one worker of the cluster after another died while computing it, perhaps for want of "
            "memory; a smaller --dask-chunk needs less"
        )
    _log.error("a task failed on the cluster", exc_info=error)
    return errors.InternalError("a fault on the cluster; the server's log has the details")
