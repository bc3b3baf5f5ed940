"""The queue between the threads that record ops and the one that sends them. It does no I/O.

Recording is one `deque.append`, with no lock, so a finalizer may run at any point and Ctrl-C can
leave nothing half done. All encoding happens on the sending thread.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from queue import Empty, SimpleQueue

from fartensor_protos import codec
from fartensor_protos.commands import Command, Fill, ListCommand
from fartensor_protos.errors import Error
from fartensor_protos.limits import CHUNK_BYTES, KIB, MAX_BATCH_CALLS
from fartensor_protos.v1 import service_pb2 as pb

# Queued commands leave within one tick. After many empty ticks the sender sleeps until woken.
TICK_SECONDS = 0.002
_TICKS_BEFORE_SLEEP = 50

# Backpressure. An op costs 1, and data 1 per KiB. Each stride of cost ends with a request for an
# acknowledgement, and recording waits while too many of those are unanswered.
STRIDE = 4096
STRIDES_IN_FLIGHT = 8

_BATCH_HANDLES = 1 << 14


class Ticket:
    """A request that has been queued, and the place where its replies go."""

    def __init__(self, request: pb.Request, sink: Callable[[memoryview], None] | None) -> None:
        self.request = request
        self.sink = sink
        """Takes each piece of data, on the receiving thread."""
        self.outcome: pb.Reply | Exception | None = None
        self._done = threading.Lock()
        self._done.acquire()

    def finish(self, outcome: pb.Reply | Exception) -> None:
        self.outcome = outcome
        self._done.release()

    def wait(self) -> pb.Reply:
        """The last reply. If the wait is interrupted, any data still to come is dropped."""
        try:
            while self.outcome is None:
                self._done.acquire(timeout=0.5)  # On Windows, only a timeout lets Ctrl-C in.
        finally:
            self.sink = None
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


class Outbox:
    """Commands in program order, cut into numbered batches, and the requests awaiting replies."""

    def __init__(self) -> None:
        self.error: Error | None = None
        """Why nothing more can be sent."""
        self._queue: deque[Command | Ticket] = deque()
        self._wake: SimpleQueue[None] = SimpleQueue()  # Its `put` is safe in a finalizer.
        self._asleep = False
        self._credit = STRIDE
        self._strides: deque[Ticket] = deque()
        self._tickets: dict[int, Ticket] = {}
        self._request_ids = count(1)

    def put(self, command: Command, cost: int = 1) -> None:
        """Queue a command. This waits only if the server is far behind."""
        self._queue.append(command)
        self._credit -= cost
        if self._credit <= 0 or self._asleep:
            self._attend()

    def put_data(self, handle: int, offset: int, data: bytes | memoryview) -> None:
        self.put(Fill(handle, offset, data), 1 + len(data) // KIB)

    def free(self, handle: int) -> None:
        """Queue a free. This never waits, locks or raises."""
        self._queue.append(handle)
        if self._asleep:
            self._asleep = False
            self._wake.put(None)

    def request(
        self, request: pb.Request, sink: Callable[[memoryview], None] | None = None
    ) -> Ticket:
        """Queue a request, and have everything sent now."""
        request.id = next(self._request_ids)
        ticket = self._tickets[request.id] = Ticket(request, sink)
        self._queue.append(ticket)
        self._wake.put(None)
        self._raise_if_ended()  # After the ticket is entered, so that it cannot be missed by `end`.
        return ticket

    def deliver(self, reply: pb.Reply, data: memoryview) -> None:
        """Hand a reply to its ticket."""
        ticket = self._tickets.get(reply.request)
        if ticket is None:
            return
        outcome: pb.Reply | Exception | None = None if reply.more else reply
        if data and (sink := ticket.sink):
            try:
                sink(data)
            except Exception as error:
                outcome = error
        if outcome is not None:
            self._finish(reply.request, outcome)

    def end(self, error: Error) -> None:
        """Stop sending, and raise `error` in every wait and every later call."""
        self.error = self.error or error
        self._queue = deque(maxlen=0)
        self._credit = 0
        if self._wake.empty():
            self._wake.put(None)
        for request_id in list(self._tickets):
            self._finish(request_id, self._fresh_error())

    def batches(self) -> Iterator[bytes]:
        """The serialized batches, each as soon as it should leave, until `end`."""
        queue, sequence = self._queue, count(1)
        quiet = 0
        while self.error is None:
            if quiet >= _TICKS_BEFORE_SLEEP:
                self._asleep = True  # Before the look at the queue, so that no wake-up is lost.
            try:
                self._wake.get(timeout=None if self._asleep and not queue else TICK_SECONDS)
            except Empty:
                quiet += 1
            else:
                quiet = 0
            self._asleep = False
            # What is recorded meanwhile waits for its own tick, or batches would shrink to one op.
            left = len(queue)
            while left > 0 and self.error is None:
                commands, request = _take(queue, left)
                left -= len(commands) + (request is not None)
                quiet = 0
                yield codec.encode_batch(next(sequence), commands, request)

    def _finish(self, request_id: int, outcome: pb.Reply | Exception) -> None:
        ticket = self._tickets.pop(request_id, None)  # Atomic, so only one thread finishes it.
        if ticket is not None:
            ticket.finish(outcome)

    def _attend(self) -> None:
        self._raise_if_ended()
        if self._asleep:
            self._asleep = False
            self._wake.put(None)
        if self._credit <= 0:
            self._credit = STRIDE
            self._strides.append(self.request(pb.Request()))
            if len(self._strides) > STRIDES_IN_FLIGHT:
                self._strides.popleft().wait()

    def _raise_if_ended(self) -> None:
        if self.error:
            self.end(self.error)
            raise self._fresh_error()

    def _fresh_error(self) -> Error:
        # One instance, raised again and again, would collect every traceback.
        assert self.error is not None
        return type(self.error)(*self.error.args)


def _take(queue: deque[Command | Ticket], most: int) -> tuple[list[Command], pb.Request | None]:
    """One batch's worth from the front of the queue."""
    commands: list[Command] = []
    handles = nbytes = 0
    for _ in range(min(most, MAX_BATCH_CALLS)):
        full = nbytes >= CHUNK_BYTES or handles >= _BATCH_HANDLES
        if full and not isinstance(queue[0], Ticket):
            break
        item = queue.popleft()
        if isinstance(item, tuple):
            handles += len(item[2])
        elif isinstance(item, Ticket):
            return commands, item.request
        elif isinstance(item, ListCommand):
            handles += len(item.words)
        elif isinstance(item, Fill):
            nbytes += len(item.data)
        commands.append(item)
    return commands, None
