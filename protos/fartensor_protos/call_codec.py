"""`Call` to bytes and back."""

from functools import lru_cache
from itertools import pairwise

from google.protobuf.message import DecodeError

from fartensor_protos import limits
from fartensor_protos.commands import Call, Value
from fartensor_protos.dtypes import dtype_named, name_of
from fartensor_protos.errors import LimitError, ProtocolError, quote
from fartensor_protos.v1 import service_pb2 as pb

_INT64 = range(-(1 << 63), 1 << 63)


@lru_cache(maxsize=4096)
def encode_call(call: Call) -> bytes:
    """Serialize a call. Raises `LimitError` for one that a server would refuse."""
    message = pb.Call(
        op=call.op,
        device=call.device,
        tensors=call.tensors,
        writes=call.writes,
        results=call.results,
    )
    for position, dtype in call.scalars:
        message.scalars.add(position=position, dtype=name_of(dtype))
    for name, value in call.params:
        _put_value(message.params.add(name=name).value, value)
    encoded = message.SerializeToString()
    _check_size(encoded)
    _check_counts(message)
    return encoded


def decode_call(encoded: bytes) -> Call:
    """Parse a call, and check all that can be checked without its op's rule."""
    _check_size(encoded)
    try:
        message = pb.Call.FromString(encoded)
    except DecodeError:
        raise ProtocolError("an entry of `calls` is not a Call message") from None
    _check_counts(message)
    positions = [scalar.position for scalar in message.scalars]
    if any(a >= b for a, b in pairwise([*positions, message.tensors + len(positions)])):
        raise ProtocolError(f"scalar positions {quote(positions)} do not rise within the operands")
    return Call(
        message.op,
        message.device,
        message.tensors,
        tuple([(scalar.position, dtype_named(scalar.dtype)) for scalar in message.scalars]),
        tuple([(param.name, _get_value(param.value)) for param in message.params]),
        message.writes,
        message.results,
    )


def _check_size(encoded: bytes) -> None:
    if len(encoded) > limits.MAX_CALL_BYTES:
        raise LimitError(
            f"the call takes {len(encoded)} bytes to describe; the limit is {limits.MAX_CALL_BYTES}"
        )


def _check_counts(message: pb.Call) -> None:
    if message.tensors > limits.MAX_OPERANDS:
        raise LimitError(f"{message.tensors} operands; the limit is {limits.MAX_OPERANDS}")
    if message.results > limits.MAX_RESULTS:
        raise LimitError(f"{message.results} results; the limit is {limits.MAX_RESULTS}")


def _put_value(message: pb.Value, value: Value) -> None:
    if isinstance(value, bool):
        message.flag = value
    elif isinstance(value, int):
        if value not in _INT64:
            raise LimitError(f"the argument {quote(value)} does not fit in 64 bits")
        message.integer = value
    elif isinstance(value, float):
        message.real = value
    elif isinstance(value, str):
        message.text = value
    elif value is not None:
        message.tuple.SetInParent()
        for item in value:
            _put_value(message.tuple.items.add(), item)


def _get_value(message: pb.Value) -> Value:
    kind = message.WhichOneof("kind")
    if kind == "tuple":  # The protobuf parser bounds the nesting.
        return tuple([_get_value(item) for item in message.tuple.items])
    return getattr(message, kind) if kind else None
