"""Commands to the words of a batch's `code`, and back. `service.proto` specifies them."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from fartensor_protos import codec
from fartensor_protos.commands import Call, Code, Command, Fill, Operand, Part
from fartensor_protos.dtypes import DTYPES, DType, name_of
from fartensor_protos.errors import ProtocolError
from fartensor_protos.limits import MAX_RANK
from fartensor_protos.spec import Layout, Spec, layout_of
from fartensor_protos.v1 import service_pb2 as pb

FREE, FILL, FIRST_CALL = range(3)

_FORMS_PER_RANK = 16


class _Numbers(dict[DType, int]):
    def __missing__(self, dtype: DType) -> int:
        return self.setdefault(dtype, list(DTYPES).index(name_of(dtype)))


DTYPE_NUMBERS = _Numbers()


@cache
def dtype_numbered(number: int) -> DType:
    return DTYPES[list(DTYPES)[number]]


def encode(commands: Iterable[Command]) -> Code:
    opcodes: dict[Call, int] = {}
    words: list[int] = []
    scalars: list[bytes] = []
    data: list[bytes | memoryview] = []
    for command in commands:
        if isinstance(command, tuple):
            call, site, tensors, values = command
            given = call.tensors + call.writes
            words += opcodes.setdefault(call, FIRST_CALL + len(opcodes)), site
            for x in tensors[:given]:
                words += (x, 0) if isinstance(x, int) else (x.handle, *view_words(*x[1:]))
            words += tensors[given:]  # type: ignore[arg-type]
            scalars.append(values)
        elif isinstance(command, int):
            words += FREE, command
        else:
            words += FILL, command.handle, command.offset, len(command.data)
            data.append(command.data)
    return Code(list(opcodes), packed(words), b"".join(scalars), data)


def decode(code: Code) -> list[Command]:
    """The commands. They are well-formed as a whole, or this raises."""
    words = codec.parse(pb.Words, codec.frame(pb.Words(), [code.words])).words[:]
    sizes = list(map(scalar_bytes, code.calls))
    data, commands = joined(code.data), list[Command]()
    at = scalars_at = data_at = 0
    try:
        while at < len(words):
            opcode = words[at]
            if opcode >= FIRST_CALL:
                call, nbytes = code.calls[opcode - FIRST_CALL], sizes[opcode - FIRST_CALL]
                site, tensors = words[at + 1], list[Operand]()
                at += 2
                for _ in range(call.tensors + call.writes):
                    end = at + 1 + _view_length(words[at + 1])
                    tensors.append(operand(words[at], words[at + 1 : end]))
                    at = end
                tensors += words[at : at + call.results]
                at += call.results
                values = code.scalars[scalars_at : scalars_at + nbytes]
                commands.append((call, site, tensors, values))
                scalars_at += nbytes
            elif opcode == FILL:
                length = words[at + 3]
                commands.append(Fill(words[at + 1], words[at + 2], data[data_at:][:length]))
                at += 4
                data_at += length
            else:
                commands.append(words[at + 1])
                at += 2
    except IndexError:
        raise ProtocolError(
            f"the command at word {at} is cut short, or has an opcode that means nothing here"
        ) from None
    for field, used, given in (
        ("code", at, len(words)),
        ("scalars", scalars_at, len(code.scalars)),
        ("data", data_at, len(data)),
    ):
        if used != given:
            raise ProtocolError(f"the commands need `{field}` of length {used}, not {given}")
    return commands


def packed(words: Iterable[int]) -> bytes:
    """As varints."""
    wire = pb.Words(words=words).SerializeToString()
    return wire and wire[next(at for at in range(1, 11) if wire[at] < 0x80) + 1 :]


def joined(data: Sequence[bytes | memoryview]) -> memoryview:
    return memoryview(data[0] if len(data) == 1 else b"".join(data))


def scalar_bytes(call: Call) -> int:
    return sum([dtype.itemsize for _, dtype in call.scalars])


@lru_cache(maxsize=4096)
def view_words(spec: Spec, layout: Layout) -> tuple[int, ...]:
    """What follows the handle of an operand that is a view."""
    words = [1 + DTYPE_NUMBERS[spec.dtype] + _FORMS_PER_RANK * len(spec.shape), layout.offset]
    for length, stride in zip(spec.shape, layout.strides, strict=True):
        words += length, 2 * stride if stride >= 0 else ~(2 * stride)
    return tuple(words)


def operand(handle: int, view: Sequence[int]) -> Operand:
    """From the words that follow its handle. Nothing is known yet of where it reaches."""
    return Part(handle, *_view(*view)) if view and view[0] else handle


@lru_cache(maxsize=4096)
def _view(form: int, *words: int) -> tuple[Spec, Layout]:
    if 1 + len(words) != _view_length(form):
        raise ProtocolError(f"a view of form {form} takes {_view_length(form)} words")
    shape, strides = words[1::2], tuple([~(x >> 1) if x & 1 else x >> 1 for x in words[2::2]])
    dtype = dtype_numbered((form - 1) % _FORMS_PER_RANK)
    return Spec(shape, dtype), layout_of(shape, strides, words[0])


def _view_length(form: int) -> int:
    rank, number = divmod(form - 1, _FORMS_PER_RANK)
    if form and (rank > MAX_RANK or number >= len(DTYPES)):
        raise ProtocolError(f"{form} is not the form of a view")
    return 2 + 2 * rank if form else 1
