"""The server's link to a Dask scheduler, which it watches and makes anew when it breaks."""

import asyncio
import concurrent.futures
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from distributed import Client, Security
from distributed.utils import LoopRunner

from fartensor_backends.cluster.futures import translated
from fartensor_backends.cluster.worker.engine import Description, describe
from fartensor_protos import limits
from fartensor_protos.errors import CancelledError, UnavailableError
from fartensor_protos.version import VERSION

_T = TypeVar("_T")

BROKEN = "the connection to the cluster's scheduler broke"

_WATCH_SECONDS = 0.5
_POLL_SECONDS = 0.1
_CONNECT_SECONDS = 5
# By default a graph waits up to 10 ms for other messages to go with it.
_BATCH_SECONDS = 0.001

_log = logging.getLogger(__name__)


class Scheduler(NamedTuple):
    address: str
    security: Security | None = None
    """None leaves it to Dask's configuration."""


class Connection:
    """No call waits on a cluster that is known to be in trouble, so none hangs."""

    def __init__(
        self,
        locate: Callable[[], Scheduler],
        on_change: Callable[[Mapping[str, Description]], None],
    ) -> None:
        """`locate` is asked before each try to connect. `on_change` learns of the workers."""
        self.workers: dict[str, Description] = {}
        self._locate = locate
        self._on_change = on_change
        self._client: Client | None = None
        self._trouble: str | None = "the cluster has not been reached yet"
        self._staffed_at = -math.inf
        self._closing = threading.Event()
        self._runner = LoopRunner()  # A client that fails to connect would leave its own running.
        self._runner.start()
        self._look()
        self._watcher = threading.Thread(target=self._watch, name="fartensor-dask", daemon=True)
        self._watcher.start()

    def client(self) -> Client:
        """Raises `UnavailableError`, with the reason, if the cluster cannot work at this moment."""
        client, trouble = self._client, self._trouble
        if trouble or client is None or client.status != "running":
            raise UnavailableError(trouble or BROKEN)
        return client

    def worker_at(self, home: float) -> str | None:
        """The worker for a place along a tensor, from 0 to 1. Each thread has an equal stretch."""
        threads = [address for address, x in self.workers.items() for _ in range(x.threads)]
        return threads[int(home * len(threads))] if threads else None

    def call(self, request: Callable[[Client], Awaitable[_T]], cancelled: Callable[[], bool]) -> _T:
        """Wait for one of the client's coroutines, which must be safe to begin twice.

        One that is given up is not cancelled, since Dask lets several share a transfer.
        """
        client, workers = self.client(), self.workers
        answer = _begin(client, request)
        while not concurrent.futures.wait([answer], _POLL_SECONDS).done:
            if cancelled():
                raise CancelledError("it was cancelled")
            if self.client() is not client:
                raise UnavailableError(BROKEN)
            if workers.keys() - (workers := self.workers).keys():
                answer = _begin(client, request)  # A worker that has frozen would never answer.
        # Dask keeps its exception, which, if raised here, would keep the callers and their chunks.
        error = concurrent.futures.CancelledError() if answer.cancelled() else answer.exception()
        if error:
            raise translated(error)
        return answer.result()

    def close(self) -> None:
        self._closing.set()
        self._drop_client()

    def _watch(self) -> None:
        while not self._closing.wait(_WATCH_SECONDS):
            self._look()

    def _look(self) -> None:
        try:
            trouble = self._survey(self._connected())
        except TimeoutError:
            # The client is kept, and so are the tensors, in case the scheduler is only slow.
            trouble = (
                f"the cluster's scheduler has not answered for {limits.MAX_DASK_SILENCE_SECONDS} s"
            )
        except Exception as error:
            self._drop_client()
            trouble = f"cannot reach the cluster's scheduler: {_root_cause(error)}"
        self._report(trouble)

    def _report(self, trouble: str | None) -> None:
        before, now = ((x or "").partition(":")[0] for x in (self._trouble, trouble))
        if now != before and not self._closing.is_set():  # The detail may vary with each try.
            level = logging.WARNING if trouble else logging.INFO
            _log.log(level, "%s", trouble or "the cluster is ready")
        self._trouble = trouble

    def _connected(self) -> Client:
        if self._client is not None and self._client.status != "running":
            self._report(BROKEN)
            self._drop_client()
        if self._client is None:
            (address, security), loop = self._locate(), self._runner.loop
            client = Client(
                address, loop, _CONNECT_SECONDS, security=security, direct_to_workers=True
            )
            client.scheduler_comm.interval = _BATCH_SECONDS
            self._client, self._staffed_at = client, -math.inf
        return self._client

    def _survey(self, client: Client) -> str | None:
        """Learn which workers there are. Gives the reason why they will not do."""
        present = _begin(client, Client.nthreads).result(limits.MAX_DASK_SILENCE_SECONDS)
        workers = {address: x for address, x in self.workers.items() if address in present}
        trouble = None
        for address, answer in _introductions(client, present.keys() - workers.keys()).items():
            if isinstance(answer, Description) and answer.version == VERSION:
                workers[address] = answer
            elif isinstance(answer, Description):
                trouble = f"a worker has fartensor {answer.version}, and the server {VERSION}"
            elif not isinstance(answer, OSError):  # Or it has left meanwhile.
                trouble = f"a worker cannot run fartensor's tasks: {answer}"
        if len({x.gpu for x in workers.values()}) > 1:
            trouble = "some of the cluster's workers use a GPU and some do not; they must be alike"
        self._note(workers)
        if workers:
            self._staffed_at = time.monotonic()
        elif time.monotonic() - self._staffed_at > limits.MAX_DASK_SILENCE_SECONDS:
            return trouble or "the cluster has no workers"
        return trouble

    def _note(self, workers: dict[str, Description]) -> None:
        if workers != self.workers:
            self.workers = dict(sorted(workers.items()))
            self._on_change(self.workers)

    def _drop_client(self) -> None:
        self._note({})
        client, self._client = self._client, None
        if client is not None:
            with suppress(Exception):
                client.close(timeout=1)
            client.futures.clear()


def _begin(
    client: Client, request: Callable[[Client], Awaitable[_T]]
) -> concurrent.futures.Future[_T]:
    async def ask() -> Any:
        return await request(client)  # On its own loop, a client's methods are coroutines.

    return asyncio.run_coroutine_threadsafe(ask(), client.loop.asyncio_loop)


def _introductions(client: Client, new: Collection[str]) -> dict[str, Description | Exception]:
    if new:
        asked = _begin(client, lambda c: c.run(describe, workers=list(new), on_error="return"))
        with suppress(TimeoutError):  # They will be asked again.
            return dict(asked.result(limits.MAX_DASK_SILENCE_SECONDS))
    return {}


def _root_cause(error: BaseException) -> str:
    """Dask's own messages are mostly the addresses of its objects."""
    while error.__cause__:
        error = error.__cause__
    return str(error) or "it did not answer in time"
