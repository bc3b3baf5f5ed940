"""What a session needs of its way to a server, whether that is a connection or a call."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from fartensor._link.tape import Tape
from fartensor._link.ticket import OnTraffic, Sink, Ticket
from fartensor._link.untold import raise_failure
from fartensor_protos import compiled
from fartensor_protos.errors import Error
from fartensor_protos.limits import KIB
from fartensor_protos.v1 import service_pb2 as pb

if not TYPE_CHECKING and (_compiled := compiled.load("fartensor._link.compiled_tape")):
    Tape = _compiled.Tape


class Link(ABC):
    """Takes commands and requests in program order, and has them carried out in that order."""

    url: str
    opened: pb.OpenReply
    """What the server has said of itself."""
    bytes_per_op = KIB
    """How much data uses up the credit of one op."""

    def __init__(self) -> None:
        self.tape = Tape(self._attend, self._wake_up, self._hurry)
        self.error: Error | None = None
        """Why nothing more can be sent."""
        self.connected = True
        self.on_traffic: OnTraffic | None = None
        self.round_trips = self.bytes_sent = self.bytes_received = self.reconnects = 0

    @abstractmethod
    def _attend(self) -> None:
        """The tape has no credit left, or is asleep. This may wait for the server, or raise."""

    def _wake_up(self) -> None:  # noqa: B027
        """A tape that is asleep has been given a free."""

    def _hurry(self) -> None:  # noqa: B027
        """The tape's `pace` has passed, so the server might begin on what has been recorded."""

    def receive_for(self, ticket: Ticket) -> None:  # noqa: B027
        """As a wait begins: see that the request has left, and perhaps read its reply."""

    @abstractmethod
    def request(self, request: pb.Request, sink: Sink | None = None) -> Ticket:
        """Queue a request, and have everything before it carried out now."""

    def _enter(self, request: pb.Request, sink: Sink | None) -> Ticket:
        """`request`, for one that is waited for at once. A link may leave the sending to that."""
        return self.request(request, sink)

    @abstractmethod
    def end(self, error: Error) -> None:
        """Send nothing more, and raise `error` in every wait and every later call."""

    def cancel(self) -> None:  # noqa: B027
        """Have the server drop the computation that has been queued, if it can be told."""

    def close(self) -> None:  # noqa: B027
        """After `end`: have the server free the session, if it keeps one."""

    def put_data(self, handle: int, offset: int, data: bytes | memoryview) -> None:
        if note := self.on_traffic:
            note("upload", 0, len(data), not offset)
        self.tape.fill(handle, offset, data)
        self.tape.spend(1 + len(data) // self.bytes_per_op)

    def ask(self, request: pb.Request, sink: Sink | None = None) -> pb.Reply:
        """Make a round trip, and raise the failure that it brings back, if any."""
        self.round_trips += 1
        reply = self._enter(request, sink).wait()
        raise_failure(reply)
        return reply
