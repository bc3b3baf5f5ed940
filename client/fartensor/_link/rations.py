"""For a proxy that limits how much one stream may bring: batches over many streams. No I/O."""

from collections.abc import Iterator

from fartensor_protos import codec, limits
from fartensor_protos.v1 import service_pb2 as pb

_FRAMING_BYTES = 32  # gRPC's own for a message, and that of a piece.


class Rations:
    """Each iteration is for one stream. It may begin only once the stream before it has ended."""

    def __init__(self, batches: Iterator[bytes]) -> None:
        self.is_spent = False
        """Whether the last iteration ended for want of room."""
        self._batches = batches
        self._wire, self._offset = b"", 0

    def __iter__(self) -> Iterator[bytes]:
        room, self.is_spent = limits.PROXY_STREAM_BYTES, False
        while (room := room - _FRAMING_BYTES) > 0:
            if self._offset == len(self._wire):
                self._wire, self._offset = b"", 0  # Or it would stay while the session is idle.
                self._wire = next(self._batches, b"")
                if not self._wire:
                    return
            start, total = self._offset, len(self._wire)
            self._offset = min(start + room, total)
            room -= self._offset - start
            if self._offset - start == total:
                yield self._wire
            else:
                piece = pb.Batch(piece=pb.Batch.Piece(offset=start, total=total))
                yield codec.frame(piece, [memoryview(self._wire)[start : self._offset]])
        self.is_spent = True
