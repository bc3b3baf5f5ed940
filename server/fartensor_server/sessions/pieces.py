"""A batch that comes in pieces, on one stream after another, because a proxy limits each."""

from fartensor_protos.errors import ProtocolError
from fartensor_protos.limits import MAX_MESSAGE_BYTES
from fartensor_protos.v1 import service_pb2 as pb


class Pieces:
    """Each stream has its own, since one that has been cut may still deliver what it had."""

    def __init__(self, earlier: "Pieces | None" = None) -> None:
        self.so_far: bytes = earlier.so_far if earlier else b""

    def add(self, piece: pb.Batch.Piece, data: memoryview) -> bytes | None:
        """With the last piece, it gives the serialized batch."""
        offset, total, so_far = piece.offset, piece.total, self.so_far if piece.offset else b""
        if offset != len(so_far) or not offset + len(data) <= total <= MAX_MESSAGE_BYTES:
            raise ProtocolError(f"a piece at {offset} of {total} bytes follows {len(so_far)} bytes")
        so_far += data
        self.so_far = so_far if len(so_far) < total else b""
        return so_far if len(so_far) == total else None
