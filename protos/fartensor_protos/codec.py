"""Batches and replies to bytes and back, with no I/O.

Bulk data is field 1 of both messages. It is written and found by hand, because a trip through a
protobuf `bytes` field costs two more copies of every chunk.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from fartensor_protos import limits
from fartensor_protos.call_codec import decode_call, encode_call
from fartensor_protos.commands import Call, Command, Fill, Stretch
from fartensor_protos.errors import LimitError, ProtocolError
from fartensor_protos.v1 import service_pb2 as pb

_FREE, _FILL, _STRETCH, _FIRST_CALL = range(4)
_DATA_TAG = b"\x0a"  # Field 1, length-delimited.

_Message = TypeVar("_Message", bound=Message)
_Framed = TypeVar("_Framed", pb.Batch, pb.Reply)


def parse(kind: type[_Message], wire: bytes) -> _Message:
    """Parse a message from outside."""
    try:
        return kind.FromString(wire)
    except DecodeError:
        raise ProtocolError(f"the bytes are not a valid {kind.__name__} message") from None


def frame(message: pb.Batch | pb.Reply, data: Sequence[bytes | memoryview] = ()) -> bytes:
    """Serialize `message`, with the pieces of `data` as its `data` field."""
    length = sum(map(len, data))
    if not length:
        return message.SerializeToString()
    header = bytearray(_DATA_TAG)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    header.append(length)
    return b"".join([header, *data, message.SerializeToString()])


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


def encode_batch(
    sequence: int, commands: Sequence[Command], request: pb.Request | None, confirmed: int = 0
) -> bytes:
    opcodes: dict[Call, int] = {}
    code: list[int] = []
    scalars: list[bytes] = []
    data: list[bytes | memoryview] = []
    for command in _flattened(commands):
        if isinstance(command, tuple):
            call, site, handles, values = command
            code += (opcodes.setdefault(call, _FIRST_CALL + len(opcodes)), site)
            code += handles
            scalars.append(values)
        elif isinstance(command, int):
            code += (_FREE, command)
        elif isinstance(command, Stretch):
            code += (_STRETCH, command.function, len(command.commands))
        else:
            code += (_FILL, command.handle, command.offset, len(command.data))
            data.append(command.data)
    batch = pb.Batch(
        sequence=sequence,
        calls=[encode_call(call) for call in opcodes],
        code=code,
        scalars=b"".join(scalars),
        request=request,
        confirmed=confirmed,
    )
    return frame(batch, data)


def decode_commands(batch: pb.Batch, data: memoryview) -> list[Command]:
    """The commands of a batch. It is well-formed as a whole, or this raises."""
    if len(batch.calls) > limits.MAX_BATCH_CALLS:
        raise LimitError(
            f"{len(batch.calls)} calls in one batch; the limit is {limits.MAX_BATCH_CALLS}"
        )
    calls = [_measured(encoded) for encoded in batch.calls]
    code, scalars = batch.code[:], batch.scalars
    commands: list[Command] = []
    stretches: list[tuple[int, int, int]] = []
    at = scalars_at = data_at = 0
    end = len(code)
    try:
        while at < end:
            opcode = code[at]
            if opcode >= _FIRST_CALL:
                call, words, nbytes = calls[opcode - _FIRST_CALL]
                values = scalars[scalars_at : scalars_at + nbytes]
                commands.append((call, code[at + 1], code[at + 2 : at + words], values))
                at += words
                scalars_at += nbytes
            elif opcode == _FREE:
                commands.append(code[at + 1])
                at += 2
            elif opcode == _STRETCH:
                stretches.append((len(commands), code[at + 1], code[at + 2]))
                at += 3
            else:
                length = code[at + 3]
                commands.append(Fill(code[at + 1], code[at + 2], data[data_at : data_at + length]))
                at += 4
                data_at += length
    except IndexError:
        raise ProtocolError(
            f"the command at word {at} is cut short, or has an opcode that means nothing here"
        ) from None
    for field, used, given in (
        ("code", at, end),
        ("scalars", scalars_at, len(scalars)),
        ("data", data_at, len(data)),
    ):
        if used != given:
            raise ProtocolError(f"the commands need `{field}` of length {used}, not {given}")
    return _nested(commands, stretches) if stretches else commands


def _flattened(commands: Sequence[Command]) -> Iterator[Command]:
    for command in commands:
        yield command
        if type(command) is Stretch:
            yield from command.commands


def _nested(flat: list[Command], stretches: list[tuple[int, int, int]]) -> list[Command]:
    """Each stretch is given as its start in `flat`, its function and its length."""
    commands: list[Command] = []
    end = 0
    for start, function, count in stretches:
        inner = [x for x in flat[start : start + count] if isinstance(x, tuple | int)]
        if start < end or len(inner) != count:
            raise ProtocolError(f"a stretch is not followed by {count} ops and frees of its own")
        commands += flat[end:start]
        commands.append(Stretch(function, inner))
        end = start + count
    return commands + flat[end:]


def interned(call: Call) -> Call:
    """The call as if it had come over the wire: within the limits, and one object for its like."""
    return _measured(encode_call(call))[0]


@lru_cache(maxsize=4096)
def _measured(encoded: bytes) -> tuple[Call, int, int]:
    """A call, with the words of code and the bytes of scalars that each use of it takes."""
    call = decode_call(encoded)
    words = 2 + call.tensors + call.writes + call.results
    return call, words, sum(dtype.itemsize for _, dtype in call.scalars)
