"""Batches and replies to bytes and back, with no I/O.

Bulk data is field 1 of both messages. It is written and found by hand, because a trip through a
protobuf `bytes` field costs two more copies of every chunk.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from fartensor_protos import limits
from fartensor_protos.call_codec import decode_call, encode_call
from fartensor_protos.commands import Call, Code
from fartensor_protos.errors import LimitError, ProtocolError
from fartensor_protos.v1 import service_pb2 as pb

_DATA_TAG = b"\x0a"  # Field 1, length-delimited.

_Message = TypeVar("_Message", bound=Message)
_Framed = TypeVar("_Framed", pb.Batch, pb.Reply)


def parse(kind: type[_Message], wire: bytes) -> _Message:
    """Parse a message from outside."""
    try:
        return kind.FromString(wire)
    except DecodeError:
        raise ProtocolError(f"the bytes are not a valid {kind.__name__} message") from None


def frame(message: Message, data: Sequence[bytes | memoryview] = ()) -> bytes:
    """Serialize `message`, with the pieces of `data` as its field 1."""
    return b"".join(_in_pieces(message, data))


def _in_pieces(message: Message, data: Sequence[bytes | memoryview]) -> list[bytes | memoryview]:
    length = sum(map(len, data))
    if not length:
        return [message.SerializeToString()]
    header = bytearray(_DATA_TAG)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    header.append(length)
    return [bytes(header), *data, message.SerializeToString()]


def unframe(kind: type[_Framed], wire: bytes) -> tuple[_Framed, memoryview]:
    """Parse a message, and give its `data` field apart, as a view of `wire`."""
    start = end = 0
    if wire.startswith(_DATA_TAG):
        length = 0
        for start, byte in enumerate(wire[1:11], 2):
            length |= (byte & 0x7F) << 7 * (start - 2)
            if byte < 0x80:
                end = start + length
                break
    if end > len(wire):
        raise ProtocolError(f"a {kind.__name__} message is cut short within its data")
    message = parse(kind, wire[end:])
    return message, memoryview(message.data) if message.data else memoryview(wire)[start:end]


def batch_in_pieces(
    sequence: int, code: Code, request: pb.Request | None, confirmed: int = 0
) -> list[bytes | memoryview]:
    """A serialized batch, whose data has not been copied."""
    batch = pb.Batch(
        sequence=sequence,
        calls=map(encode_call, code.calls),
        code=code.words,
        scalars=code.scalars,
        request=request,
        confirmed=confirmed,
    )
    return _in_pieces(batch, code.data)


def code_in(batch: pb.Batch, data: memoryview) -> Code:
    if len(batch.calls) > limits.MAX_BATCH_CALLS:
        raise LimitError(
            f"{len(batch.calls)} calls in one batch; the limit is {limits.MAX_BATCH_CALLS}"
        )
    return Code(list(map(_known_call, batch.calls)), batch.code, batch.scalars, [data])


def interned(call: Call) -> Call:
    """The call as if it had come over the wire: within the limits, and one object for its like."""
    return _known_call(encode_call(call))


_known_call = lru_cache(maxsize=4096)(decode_call)
