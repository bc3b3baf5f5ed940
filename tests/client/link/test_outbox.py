"""Batching and backpressure, with no socket."""

import gc
import math
import threading
import weakref
from collections import deque

import pytest

from fartensor._link import outbox as _outbox
from fartensor._link.batching import END, Begin, take
from fartensor._link.outbox import STRIDE, STRIDES_IN_FLIGHT, Outbox
from fartensor_protos import codec
from fartensor_protos.commands import Call, Fill, Stretch
from fartensor_protos.errors import UnavailableError
from fartensor_protos.limits import CHUNK_BYTES, MAX_BATCH_CALLS
from fartensor_protos.v1 import service_pb2 as pb
from tests.support.servers import eventually

NEGATE = Call("negative", "cpu", tensors=1)
NO_DATA = memoryview(b"")


def opened(wire):
    batch, data = codec.unframe(pb.Batch, wire)
    return batch, codec.decode_commands(batch, data)


def test_ops_and_frees_leave_in_order_and_a_request_ends_its_batch():
    outbox = Outbox()
    outbox.put((NEGATE, 7, [1, 2], b""))
    outbox.free(1)
    ticket = outbox.request(pb.Request(check=2))
    outbox.free(2)
    batches = outbox.batches()
    batch, (apply, free) = opened(next(batches))
    assert (batch.sequence, batch.request) == (1, ticket.request)
    assert (apply[0].op, *apply[1:], free) == ("negative", 7, [1, 2], b"", 1)
    batch, commands = opened(next(batches))
    assert (batch.sequence, commands, batch.HasField("request")) == (2, [2], False)


def test_batches_are_bounded_in_commands_and_bytes():
    outbox = Outbox()
    for handle in range(MAX_BATCH_CALLS + 1):
        outbox.free(handle)
    for _ in range(3):
        outbox.put_data(1, 0, bytes(CHUNK_BYTES // 2))
    batches = outbox.batches()
    assert [len(opened(next(batches))[1]) for _ in range(3)] == [MAX_BATCH_CALLS, 3, 1]


def test_a_call_under_jit_leaves_whole_unless_somebody_waits():
    def op(handle):
        return NEGATE, 0, [1, handle], b""

    running, upload, ticket = Begin(9), Fill(1, 0, b"x"), Outbox().request(pb.Request())
    running.hold_until = math.inf
    queue = deque([op(2), running, op(3), Begin(8), 3, END, upload, op(4)])
    assert take(queue, len(queue), urgent=False) == ([op(2)], None, 1)
    first, last = Stretch(9, [op(3), 3]), Stretch(9, [op(4)])
    assert take(queue + deque([ticket]), 8, urgent=True) == ([first, upload, last], ticket, 8)
    queue.extend([END, op(5)])
    running.hold_until = 0
    assert take(queue, 1, urgent=False) == ([first, upload, last], None, 8)


def test_the_collector_may_free_while_the_sender_holds_its_lock(monkeypatch):
    outbox, cycle = Outbox(), lambda: None
    cycle.itself = cycle
    weakref.finalize(cycle, outbox.free, 2)
    kept, take = [cycle], _outbox.take
    del cycle

    def collecting(*arguments):
        assert outbox._taking.locked()
        kept.clear()
        gc.collect()
        return take(*arguments)

    monkeypatch.setattr(_outbox, "take", collecting)
    outbox.free(1)
    batches = outbox.batches()
    assert [opened(next(batches))[1] for _ in range(2)] == [[1], [2]]


def test_recording_waits_for_acknowledgements():
    outbox, recorded = Outbox(), []
    allowed = STRIDE * (STRIDES_IN_FLIGHT + 1) - 1

    def record():
        for count in range(1, allowed + 10):
            outbox.put((NEGATE, 0, [1, 2], b""))
            recorded.append(count)

    thread = threading.Thread(target=record, daemon=True)
    thread.start()
    eventually(lambda: len(recorded) == allowed)
    thread.join(0.1)
    assert len(recorded) == allowed
    outbox.deliver(pb.Reply(request=1), NO_DATA)
    thread.join()
    assert len(recorded) == allowed + 9


def test_replies_find_their_tickets_by_id():
    outbox, pieces = Outbox(), []
    first = outbox.request(pb.Request(), lambda data: pieces.append(bytes(data)))
    second = outbox.request(pb.Request())
    outbox.deliver(pb.Reply(request=2, acknowledged=2), NO_DATA)
    outbox.deliver(pb.Reply(request=1, more=True), memoryview(b"ab"))
    assert (first.outcome, second.wait().acknowledged) == (None, 2)
    outbox.deliver(pb.Reply(request=1), memoryview(b"c"))
    assert (first.wait().request, pieces) == (1, [b"ab", b"c"])


def test_the_end_reaches_every_wait_and_every_later_call():
    outbox = Outbox()
    ticket = outbox.request(pb.Request())
    outbox.end(UnavailableError("gone"))
    outbox.free(1)
    assert list(outbox.batches()) == []
    for use in (ticket.wait, lambda: outbox.request(pb.Request()), lambda: outbox.put(1)):
        with pytest.raises(UnavailableError, match="gone"):
            use()
