"""What a session needs of its way to a server, whether that is a connection or a call."""

from abc import ABC, abstractmethod
from itertools import count

from fartensor._link.batching import Begin
from fartensor._link.ticket import OnTraffic, Sink, Ticket
from fartensor._link.untold import raise_failure
from fartensor_protos.commands import Apply, Fill
from fartensor_protos.errors import Error
from fartensor_protos.limits import KIB
from fartensor_protos.v1 import service_pb2 as pb


class Link(ABC):
    """Takes commands and requests in program order, and has them carried out in that order."""

    url: str
    opened: pb.OpenReply
    """What the server has said of itself."""

    def __init__(self) -> None:
        self.handles = count(1)
        """Numbers the session's tensors and lists."""
        self.error: Error | None = None
        """Why nothing more can be sent."""
        self.connected = True
        self.on_traffic: OnTraffic | None = None
        self.round_trips = self.bytes_sent = self.bytes_received = self.reconnects = 0

    @abstractmethod
    def put(self, command: Apply | Fill, cost: int = 1) -> None:
        """Queue a command. This waits only if the server is far behind."""

    @abstractmethod
    def free(self, handle: int) -> None:
        """Queue a free. This never waits, locks or raises."""

    @abstractmethod
    def request(self, request: pb.Request, sink: Sink | None = None) -> Ticket:
        """Queue a request, and have everything before it carried out now."""

    @abstractmethod
    def end(self, error: Error) -> None:
        """Send nothing more, and raise `error` in every wait and every later call."""

    def mark(self, item: Begin | None) -> None:  # noqa: B027
        """Hint at the beginning or the end of a call under `jit`. This never waits or raises."""

    def cancel(self) -> None:  # noqa: B027
        """Have the server drop the computation that has been queued, if it can be told."""

    def close(self) -> None:  # noqa: B027
        """After `end`: have the server free the session, if it keeps one."""

    def put_data(self, handle: int, offset: int, data: bytes | memoryview) -> None:
        if note := self.on_traffic:
            note("upload", 0, len(data), not offset)
        self.put(Fill(handle, offset, data), 1 + len(data) // KIB)

    def ask(self, request: pb.Request, sink: Sink | None = None) -> pb.Reply:
        """Make a round trip, and raise the failure that it brings back, if any."""
        self.round_trips += 1
        reply = self.request(request, sink).wait()
        raise_failure(reply)
        return reply
