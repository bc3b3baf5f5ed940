"""From the tape to the thread that sends, and from replies to their tickets. It does no I/O."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

from fartensor._link.backlog import Backlog, Sent
from fartensor._link.chatter import Chatter
from fartensor._link.link import Link
from fartensor._link.ticket import Sink, Ticket
from fartensor_protos import codec, vigil
from fartensor_protos.errors import Error
from fartensor_protos.v1 import service_pb2 as pb

Courier: TypeAlias = Any
"""It exists only compiled."""

# Queued commands leave within one tick. After many empty ticks the sender sleeps until woken.
TICK_SECONDS, _BUSY_TICK_SECONDS = 0.002, 0.01
_TICKS_BEFORE_SLEEP = 50

# Backpressure. Each stride of ops ends with a request for an acknowledgement, and recording waits
# while too many of those are unanswered.
STRIDE = 16384
STRIDES_IN_FLIGHT = 4
# The server should work while the program records, but each batch has a cost on both sides. So a
# batch leaves once it has taken this long, which without a courier doubles until the next wait.
_COURIERS_PACE_SECONDS, _PACE_SECONDS, _SLOWEST_PACE_SECONDS = 0.0002, 0.001, 0.008
# A thread that records holds the GIL, and the sender would get it only every 5 ms.
_HAND_OVER_SECONDS = 0.001
# After this, to have the reply handed over adds little to the wait.
_OWN_WAIT_SECONDS = 0.005
# Cores that fall asleep add a sixth to a shorter wait, so a thread that expects one stays awake.
_WATCHED_SECONDS = 0.0008


class Outbox(Link):
    """Commands in program order, cut into numbered batches, and the requests awaiting replies."""

    bytes_per_op = 512

    def __init__(self) -> None:
        super().__init__()
        self.tape.credit, self.tape.pace = STRIDE, _PACE_SECONDS
        self._courier: Courier | None = None
        self._last_wait = _WATCHED_SECONDS
        self._left = threading.Lock()
        """The sender releases it, if it is held, as a batch leaves."""
        self._wake: SimpleQueue[None] = SimpleQueue()  # Its `put` is safe in a finalizer.
        self._strides: deque[Ticket] = deque()
        self._tickets: dict[int, Ticket] = {}
        self._request_ids = count(1)
        self._backlog = Backlog()
        self._chatter = Chatter(self._ping)
        self._stream = 0
        self._taking = threading.Lock()  # Between the senders of an old stream and of the new one.

    def request(self, request: pb.Request, sink: Sink | None = None) -> Ticket:
        ticket = self._enter(request, sink)
        self._send()
        return ticket

    def ask(self, request: pb.Request, sink: Sink | None = None) -> pb.Reply:
        began = time.perf_counter()
        reply = super().ask(request, sink)
        ended = time.perf_counter()
        self._last_wait = ended - began
        self._chatter.note(began, ended)
        if self.error is None:
            self.tape.credit = STRIDE
            self.tape.pace = _COURIERS_PACE_SECONDS if self._courier else _PACE_SECONDS
        return reply

    def receive_for(self, ticket: Ticket) -> None:
        self._send()
        if courier := self._courier:
            courier.receive_for(ticket, _OWN_WAIT_SECONDS)
        elif self._last_wait < _WATCHED_SECONDS and len(self._tickets) == 1:
            vigil.keep(lambda: ticket.outcome is not None, _WATCHED_SECONDS)

    def abandoned(self) -> list[int]:
        """The ids of the unanswered requests that nobody waits for any more."""
        return [number for number, ticket in list(self._tickets.items()) if ticket.abandoned]

    def deliver(self, reply: pb.Reply, data: memoryview) -> None:
        """Hand a reply to its ticket."""
        if reply.HasField("error") or reply.untold:
            self.tape.forget()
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
        self.tape.discard()
        self.tape.forget()
        self.tape.credit, self._backlog = 0, Backlog()
        if self._wake.empty():
            self._wake.put(None)
        if courier := self._courier:
            courier.hang_up()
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
        self.tape.asleep = True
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

    def send_by(
        self, make: Callable[..., Courier], acknowledged: int, longest: float
    ) -> Generator[None, None, None]:
        """For a new stream, in place of `batches`: attend to a courier, until it raises.

        It yields after each look, of which there is one in the `longest` seconds at least.
        """
        with self._taking:
            again = self._backlog.unsettled(acknowledged)
            courier = self._courier = make(self.tape, self._backlog, again, self._encoded)
        self.tape.pace = _COURIERS_PACE_SECONDS
        try:
            for _ in self._ticks(self._stream, lambda tick: courier.attend(tick or longest)):
                courier.dispatch()
                yield
        finally:
            courier.hang_up()
            self._courier = None

    def _batches(self, stream: int, again: deque[Sent]) -> Iterator[bytes]:
        while again and stream == self._stream:
            yield b"".join(self._encoded(again.popleft()))
        for _ in self._ticks(stream, self._await_wake):
            while self.error is None:
                with self._taking:
                    if stream != self._stream or not (taken := self.tape.take()):
                        break
                    sent = self._backlog.add(*taken)
                wire = b"".join(self._encoded(sent))
                with suppress(RuntimeError):
                    self._left.release()
                yield wire
                del sent, taken, wire  # Or it would keep an upload's source alive.
        self._wake.put(None)  # The last wake-up may have been meant for another.

    def _ticks(self, stream: int, wait: Callable[[float | None], bool]) -> Iterator[None]:
        """Each time that the sender should look for batches. `wait` gives whether it was woken."""
        tape, quiet, seen = self.tape, 0, self._backlog.last
        while self.error is None and stream == self._stream:
            # While others keep it going, to wake up would only take the GIL from them.
            tick = TICK_SECONDS if seen == self._backlog.last else _BUSY_TICK_SECONDS
            before = self._backlog.last
            if quiet >= _TICKS_BEFORE_SLEEP:
                tape.asleep = True  # Before the look at the tape, so that no wake-up is lost.
            if wait(None if tape.asleep and tape.empty else tick):
                quiet = 0
            else:
                quiet += 1
                tape.cut()
            tape.asleep, others = False, self._backlog.last - before
            yield
            seen = self._backlog.last - others
            if self._backlog.last != before:
                quiet = 0

    def _await_wake(self, seconds: float | None) -> bool:
        try:
            self._wake.get(timeout=seconds)
        except Empty:
            return False
        return True

    def _enter(self, request: pb.Request, sink: Sink | None) -> Ticket:
        """The wait sends it, so that Ctrl-C cannot come between the two and cancel nothing."""
        request.id = next(self._request_ids)
        ticket = self._tickets[request.id] = Ticket(request, sink, self)
        self.tape.cut(ticket)
        self._raise_if_ended()  # After the ticket is entered, so that it cannot be missed by `end`.
        return ticket

    def _ping(self) -> None:
        with suppress(Error):
            self.request(pb.Request()).wait()

    def _encoded(self, sent: Sent) -> list[bytes | memoryview]:
        request = sent.ticket.request_to_send() if sent.ticket else None
        return codec.batch_in_pieces(sent.sequence, sent.code, request, self._backlog.confirmed)

    def _finish(self, request_id: int, outcome: pb.Reply | Exception) -> None:
        ticket = self._tickets.pop(request_id, None)  # Atomic, so only one thread finishes it.
        if ticket is not None:
            ticket.finish(outcome)

    def _attend(self) -> None:
        self._raise_if_ended()
        if self.tape.asleep:
            self._wake_up()
        if self.tape.credit > 0:
            return
        self.tape.credit = STRIDE
        self._left.acquire(blocking=False)
        self._strides.append(self.request(pb.Request()))
        if not self._courier:
            self._left.acquire(timeout=_HAND_OVER_SECONDS)
        if len(self._strides) > STRIDES_IN_FLIGHT:
            with suppress(IndexError):  # Another thread has emptied it.
                self._strides.popleft().wait()

    def _hurry(self) -> None:
        if courier := self._courier:
            if not courier.is_ahead:
                self.tape.cut()
                courier.dispatch()
        elif self.connected:
            self.tape.pace = min(2 * self.tape.pace, _SLOWEST_PACE_SECONDS)
            self._left.acquire(blocking=False)
            self.tape.cut()
            self._wake.put(None)
            self._left.acquire(timeout=_HAND_OVER_SECONDS)

    def _send(self) -> None:
        if courier := self._courier:
            courier.dispatch()
        else:
            self._wake.put(None)

    def _wake_up(self) -> None:
        self.tape.asleep = False
        if courier := self._courier:
            courier.wake()
        else:
            self._wake.put(None)

    def _raise_if_ended(self) -> None:
        if self.error:
            self.end(self.error)
            raise _fresh(self.error)


def _fresh(error: Error) -> Error:
    # One instance, raised again and again, would collect every traceback.
    return type(error)(*error.args)
