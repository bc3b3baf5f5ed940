"""The queue between the threads that record ops and the one that sends them. It does no I/O.

Recording is one `deque.append`, with no lock, so a finalizer may run at any point and Ctrl-C can
leave nothing half done. All encoding happens on the sending thread.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue

from fartensor._link.backlog import Backlog, Sent
from fartensor._link.batching import Begin, Item, take
from fartensor._link.link import Link
from fartensor._link.ticket import Sink, Ticket
from fartensor_protos import codec
from fartensor_protos.commands import Apply, Fill
from fartensor_protos.errors import Error
from fartensor_protos.v1 import service_pb2 as pb

# Queued commands leave within one tick. After many empty ticks the sender sleeps until woken.
TICK_SECONDS = 0.002
_TICKS_BEFORE_SLEEP = 50

# Backpressure. An op costs 1, and data 1 per KiB. Each stride of cost ends with a request for an
# acknowledgement, and recording waits while too many of those are unanswered.
STRIDE = 4096
STRIDES_IN_FLIGHT = 8


class Outbox(Link):
    """Commands in program order, cut into numbered batches, and the requests awaiting replies."""

    def __init__(self) -> None:
        super().__init__()
        self._queue: deque[Item] = deque()
        self._wake: SimpleQueue[None] = SimpleQueue()  # Its `put` is safe in a finalizer.
        self._asleep = False
        self._credit = STRIDE
        self._strides: deque[Ticket] = deque()
        self._tickets: dict[int, Ticket] = {}
        self._request_ids = count(1)
        self._backlog = Backlog()
        self._stream = 0
        self._taking = threading.Lock()  # Between the senders of an old stream and of the new one.

    def put(self, command: Apply | Fill, cost: int = 1) -> None:
        self._queue.append(command)
        self._credit -= cost
        if self._credit <= 0 or self._asleep:
            self._attend()

    def free(self, handle: int) -> None:
        self._queue.append(handle)
        if self._asleep:
            self._asleep = False
            self._wake.put(None)

    def mark(self, item: Begin | None) -> None:
        self._queue.append(item)

    def request(self, request: pb.Request, sink: Sink | None = None) -> Ticket:
        request.id = next(self._request_ids)
        ticket = self._tickets[request.id] = Ticket(request, sink, self)
        self._queue.append(ticket)
        self._wake.put(None)
        self._raise_if_ended()  # After the ticket is entered, so that it cannot be missed by `end`.
        return ticket

    def abandoned(self) -> list[int]:
        """The ids of the unanswered requests that nobody waits for any more."""
        return [number for number, ticket in list(self._tickets.items()) if ticket.abandoned]

    def deliver(self, reply: pb.Reply, data: memoryview) -> None:
        """Hand a reply to its ticket."""
        if not reply.more:
            self._backlog.confirm(reply.request)
        ticket = self._tickets.get(reply.request)
        if ticket is None:
            return
        outcome: pb.Reply | Exception | None = None if reply.more else reply
        if data and (sink := ticket.sink):
            try:
                sink(data)
                ticket.received += len(data)
            except Exception as error:
                outcome = error
        if outcome is not None:
            self._finish(reply.request, outcome)

    def give_up(self, error: Error) -> None:
        """Raise `error` in every wait. What is queued stays so, for a later stream."""
        self._strides.clear()
        for request_id, ticket in list(self._tickets.items()):
            ticket.abandon()
            self._finish(request_id, _fresh(error))

    def end(self, error: Error) -> None:
        self.error = self.error or error
        self._queue, self._backlog = deque(maxlen=0), Backlog()
        self._credit = 0
        if self._wake.empty():
            self._wake.put(None)
        self.give_up(self.error)

    def detach(self) -> None:
        """End the stream's `batches`. No reply of that stream may be delivered after this."""
        with self._taking:
            self._stream += 1
        self._wake.put(None)

    def await_use(self, seconds: float | None) -> bool:
        """While there is no stream: wait for the next call. Gives whether there was one."""
        with suppress(Empty):
            while True:
                self._wake.get_nowait()
        self._asleep = True
        with suppress(Empty):
            if not (self._tickets or self.error):
                self._wake.get(timeout=seconds)
            return True
        return False

    def batches(self, acknowledged: int = 0) -> Iterator[bytes]:
        """For a new stream: the serialized batches, each as soon as it should leave.

        First come those of earlier streams that the server has not `acknowledged`, or not answered.
        """
        with self._taking:
            return self._batches(self._stream, deque(self._backlog.unsettled(acknowledged)))

    def _batches(self, stream: int, again: deque[Sent]) -> Iterator[bytes]:
        while again and stream == self._stream:
            yield self._encoded(again.popleft())
        queue, quiet = self._queue, 0
        while self.error is None and stream == self._stream:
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
            left, urgent = len(queue), not quiet
            while left > 0 and self.error is None:
                with self._taking:
                    if stream != self._stream:
                        break
                    commands, ticket, items = take(queue, left, urgent)
                    if not items:
                        break
                    left -= items
                    if not (commands or ticket):
                        continue
                    sent = self._backlog.add(commands, ticket)
                quiet = 0
                yield self._encoded(sent)
                del sent, commands  # Or it would keep an upload's source alive.
        self._wake.put(None)  # The last wake-up may have been meant for another.

    def _encoded(self, sent: Sent) -> bytes:
        request = sent.ticket.request_to_send() if sent.ticket else None
        return codec.encode_batch(sent.sequence, sent.commands, request, self._backlog.confirmed)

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
                with suppress(IndexError):  # Another thread has emptied it.
                    self._strides.popleft().wait()

    def _raise_if_ended(self) -> None:
        if self.error:
            self.end(self.error)
            raise _fresh(self.error)


def _fresh(error: Error) -> Error:
    # One instance, raised again and again, would collect every traceback.
    return type(error)(*error.args)
