"""A request that has been queued, and the wait for its answer."""

import threading
import time
from collections.abc import Callable
from typing import Protocol, TypeAlias

from fartensor._link import progress
from fartensor_protos.commands import UNSKIPPABLE
from fartensor_protos.v1 import service_pb2 as pb

Sink: TypeAlias = Callable[[memoryview], None]
OnTraffic: TypeAlias = Callable[[str | None, float, int, int], None]
"""Takes the kind of a request or "upload", the seconds waited, the bytes moved and the calls."""


class Listener(Protocol):
    """What hears of a wait."""

    on_traffic: OnTraffic | None

    def cancel(self) -> None:
        """Called when Ctrl-C ends a wait."""

    def receive_for(self, ticket: "Ticket") -> None:
        """Called as a wait begins. It may take a while, and may finish the ticket."""


class Ticket:
    """The place where a request's replies go."""

    def __init__(self, request: pb.Request, sink: Sink | None, listener: Listener) -> None:
        self.request = request
        self.sink = sink
        """Takes each piece of data, on the receiving thread."""
        self.received = 0
        """Bytes of data so far."""
        self.abandoned = False
        """Nobody will see the answer."""
        self.outcome: pb.Reply | Exception | None = None
        self._listener = listener
        self._done = threading.Lock()
        self._done.acquire()

    def finish(self, outcome: pb.Reply | Exception) -> None:
        self.outcome = outcome
        self._done.release()

    def abandon(self) -> None:
        self.sink, self.abandoned = None, True

    def wait(self) -> pb.Reply:
        """The last reply. Ctrl-C cancels the session's queued work, and any data still to come."""
        began = time.perf_counter()
        try:
            self._listener.receive_for(self)
            while self.outcome is None:
                # On Windows, only a timeout lets Ctrl-C in.
                if not self._done.acquire(timeout=progress.REFRESH_SECONDS):
                    self._wait_with_bar()
        except BaseException as error:
            self.abandon()
            if isinstance(error, KeyboardInterrupt):
                self._listener.cancel()
            raise
        finally:
            if note := self._listener.on_traffic:
                seconds = time.perf_counter() - began
                note(self.request.WhichOneof("kind"), seconds, self.received, 1)
        self.sink = None
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome

    def is_answered_within(self, seconds: float) -> bool:
        return self.outcome is not None or self._done.acquire(timeout=seconds)

    def _wait_with_bar(self) -> None:
        with progress.Meter(progress.WAITING):
            while self.outcome is None:
                progress.refresh()
                self._done.acquire(timeout=progress.REFRESH_SECONDS)

    def request_to_send(self) -> pb.Request:
        """What is left to ask for: the rest of the data, or of an abandoned request, nothing."""
        if not (self.abandoned or self.received):
            return self.request
        kind = self.request.WhichOneof("kind")
        if self.abandoned and kind not in UNSKIPPABLE:
            return pb.Request(id=self.request.id)
        if kind == "read":
            self.request.read.offset = self.received
        return self.request
