"""Batches in pieces over many streams, and the server's side of that."""

import pytest

from fartensor._link.rations import Rations
from fartensor_protos import codec, limits
from fartensor_protos.errors import ProtocolError
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.sessions.pieces import Pieces


def test_every_batch_arrives_whole_and_no_stream_passes_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "PROXY_STREAM_BYTES", 500)
    batches = [
        codec.frame(pb.Batch(sequence=1), [bytes([n % 251]) * n]) for n in range(0, 2000, 37)
    ]
    rations, pieces, arrived = Rations(iter(batches)), Pieces(), []
    while True:
        stream = list(rations)
        assert sum(5 + len(wire) for wire in stream) <= 500
        for wire in stream:
            batch, data = codec.unframe(pb.Batch, wire)
            arrived.append(pieces.add(batch.piece, data) if batch.HasField("piece") else wire)
        if not rations.is_spent:
            break
    assert list(filter(None, arrived)) == batches


@pytest.mark.parametrize(("offset", "total"), [(3, 9), (2, 3), (0, limits.MAX_MESSAGE_BYTES + 1)])
def test_a_piece_that_does_not_follow_or_fit_is_refused(offset, total):
    pieces, data = Pieces(), memoryview(b"ab")
    assert pieces.add(pb.Batch.Piece(total=9), data) is None
    with pytest.raises(ProtocolError, match=f"a piece at {offset} of {total} bytes"):
        pieces.add(pb.Batch.Piece(offset=offset, total=total), data)
