"""What comes on a request's connection, for a worker thread: the body, and then its closing."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from http import HTTPStatus
from typing import ClassVar, TypeVar

import anyio
from starlette.types import Receive

from fartensor_protos import limits
from fartensor_protos.errors import ProtocolError
from fartensor_server.doors.rest.http.problems import with_status

_T = TypeVar("_T")

TRIP_BYTES = 4 * limits.MIB
"""The most data that passes between a thread and the event loop at once."""

# Trips are in no account. So they start small, and all the bodies that are open share an allowance.
_FIRST_TRIP_BYTES, _ALL_TRIPS_BYTES = 64 * limits.KIB, 32 * limits.MIB
_CHECK_SECONDS = 0.2


class Connection:
    """The event loop gathers the next bytes while these are being read."""

    _reading: ClassVar[set["Connection"]] = set()

    def __init__(self, receive: Receive, has_body: bool, check: Callable[[], None]) -> None:
        """`check` raises if the request should go no further."""
        self._receive, self._check = receive, check
        self._loop = asyncio.get_running_loop()
        self._pieces: deque[bytes] = deque()
        self._coming: Future[list[bytes]] | None = None
        self._trip = _FIRST_TRIP_BYTES
        self._turn: threading.Lock | None = None
        self._has_turn = False
        self._more, self._received = has_body, asyncio.Event()
        if not has_body:
            self._received.set()

    def read(self, size: int) -> bytes:
        if not self._pieces and (self._coming or self._more):
            self._pieces += self.awaited(self._coming or self._ask())
            self._coming = self._ask() if self._more else None
        if not self._pieces:
            return b""
        piece = self._pieces.popleft()
        if len(piece) > size:
            self._pieces.appendleft(piece[size:])
        return piece[:size]

    def awaited(self, future: Future[_T]) -> _T:
        """Wait for the network. A caller who is slow loses their turn meanwhile."""
        while not wait([future], _CHECK_SECONDS).done:
            self._leave_turn()
            self._check()
        self._check()
        self._take_turn()
        return future.result()

    @contextmanager
    def in_turn(self, turn: threading.Lock) -> Iterator[None]:
        """Until the block has this lock, the body waits unread."""
        self._turn = turn
        try:
            self._take_turn()
            yield
        finally:
            self._leave_turn()
            self._turn = None

    async def until_gone(self) -> None:
        """Returns when the caller hangs up. Within a body, that is `read`'s to find."""
        await self._received.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass

    def close(self) -> None:
        self._reading.discard(self)
        self._pieces.clear()
        if self._coming:
            self._coming.cancel()
            self._coming = None

    def _take_turn(self) -> None:
        while self._turn and not self._has_turn:
            self._has_turn = self._turn.acquire(timeout=_CHECK_SECONDS)
            self._check()

    def _leave_turn(self) -> None:
        if self._turn and self._has_turn:
            self._has_turn = False
            self._turn.release()

    def _ask(self) -> Future[list[bytes]]:
        self._reading.add(self)
        trip = min(self._trip, _ALL_TRIPS_BYTES // len(self._reading))
        self._trip = min(2 * trip, TRIP_BYTES)
        self._coming = asyncio.run_coroutine_threadsafe(self._gather(trip), self._loop)
        return self._coming

    async def _gather(self, trip: int) -> list[bytes]:
        pieces, size = [], 0
        with anyio.move_on_after(limits.MAX_SILENCE_SECONDS):
            while size < trip and self._more:
                message = await self._receive()
                if message["type"] != "http.request":
                    break
                self._more = message.get("more_body", False)
                if piece := message.get("body"):
                    pieces.append(piece)
                    size += len(piece)
        if not self._more:
            self._received.set()
        elif not pieces:
            error = ProtocolError("the body stopped coming before its end")
            raise with_status(HTTPStatus.REQUEST_TIMEOUT, error)
        return pieces
