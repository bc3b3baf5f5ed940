"""Batching and backpressure, with no socket."""

import gc
import threading
import weakref

import pytest

from fartensor._link.outbox import STRIDE, STRIDES_IN_FLIGHT, Outbox
from fartensor_protos import codec, command_codec
from fartensor_protos.commands import Call
from fartensor_protos.errors import UnavailableError
from fartensor_protos.limits import CHUNK_BYTES, FULL_BATCH_BYTES, MAX_BATCH_CALLS
from fartensor_protos.v1 import service_pb2 as pb
from tests.support.servers import eventually

NEGATE = Call("negative", "cpu", tensors=1)
NO_DATA = memoryview(b"")


def opened(wire):
    batch, data = codec.unframe(pb.Batch, wire)
    return batch, command_codec.decode(codec.code_in(batch, data))


def sent_so_far(outbox):
    ticket, found = outbox.request(pb.Request()), []
    for wire in outbox.batches():
        found.append(opened(wire))
        if found[-1][0].request == ticket.request:
            return found
    return found


def test_ops_and_frees_leave_in_order_and_a_request_ends_its_batch():
    outbox = Outbox()
    outbox.tape.site = 7
    outbox.tape.put(NEGATE, [1, 2], b"")
    outbox.tape.free(1)
    ticket = outbox.request(pb.Request(check=2))
    outbox.tape.free(2)
    batches = outbox.batches()
    batch, (apply, free) = opened(next(batches))
    assert (batch.sequence, batch.request) == (1, ticket.request)
    assert (apply[0].op, *apply[1:], free) == ("negative", 7, [1, 2], b"", 1)
    batch, commands = opened(next(batches))
    assert (batch.sequence, commands, batch.HasField("request")) == (2, [2], False)


def test_batches_are_bounded_in_code_calls_and_data():
    outbox, frees = Outbox(), range(2**60, 2**60 + FULL_BATCH_BYTES // 8)
    for handle in frees:
        outbox.tape.free(handle)
    for _ in range(MAX_BATCH_CALLS + 1):
        outbox.tape.put(Call("negative", "cpu", tensors=1), [1, 2], b"")
    for _ in range(3):
        outbox.tape.fill(1, 0, bytes(CHUNK_BYTES // 2))
    batches, commands = zip(*sent_so_far(outbox), strict=True)
    assert max(len(batch.code) for batch in batches) < FULL_BATCH_BYTES + 100
    assert sum(map(len, commands)) == len(frees) + MAX_BATCH_CALLS + 4
    assert [sum(hasattr(x, "data") for x in some) for some in commands[-2:]] == [2, 1]


def test_the_collector_may_free_at_any_allocation():
    outbox, threshold = Outbox(), gc.get_threshold()
    gc.set_threshold(1)
    try:
        for handle in range(1, 500):
            cycle = lambda: None  # noqa: E731
            cycle.itself = cycle
            weakref.finalize(cycle, outbox.tape.free, handle)
            del cycle
            outbox.tape.cut() if handle % 2 else outbox.tape.put(NEGATE, [1, 2], b"")
    finally:
        gc.set_threshold(*threshold)
    gc.collect()
    commands = [x for _, some in sent_so_far(outbox) for x in some]
    assert sorted(x for x in commands if type(x) is int) == list(range(1, 500))
    assert [x[2] for x in commands if type(x) is tuple] == [[1, 2]] * 249


def test_recording_waits_for_acknowledgements():
    outbox, recorded = Outbox(), []
    allowed = STRIDE * (STRIDES_IN_FLIGHT + 1) - 1

    def record():
        for count in range(1, allowed + 10):
            outbox.tape.put(NEGATE, [1, 2], b"")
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
    outbox.tape.free(1)
    assert list(outbox.batches()) == []
    for use in (ticket.wait, lambda: outbox.request(pb.Request()), lambda: outbox.tape.spend(1)):
        with pytest.raises(UnavailableError, match="gone"):
            use()
