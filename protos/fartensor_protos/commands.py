"""What a client asks of a session, as both doors hand it to the executor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from fartensor_protos.dtypes import DType
from fartensor_protos.spec import Layout, Spec

Value: TypeAlias = "bool | int | float | str | tuple[Value, ...] | None"
Params: TypeAlias = tuple[tuple[str, Value], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """An op and its arguments, less its tensors and its scalars' values.

    Calls are cached and reused, and compare by identity, which makes them quick cache keys.
    """

    op: str
    device: str
    tensors: int
    """How many operands are tensors."""
    scalars: tuple[tuple[int, DType], ...] = ()
    """The position among all operands, and the dtype, of each other operand."""
    params: Params = ()
    writes: bool = False
    results: int = 1


def is_counted(call: Call) -> bool:
    """Whether it is `flatnonzero` with its count as a second operand, for the server to read."""
    if call.op != "flatnonzero" or call.scalars or call.params or call.writes:
        return False
    return (call.tensors, call.results) == (2, 1)


class Part(NamedTuple):
    """Some elements of a storage. The server checks that they lie within it."""

    handle: int
    spec: Spec
    layout: Layout


Operand: TypeAlias = int | Part
"""A handle alone stands for the whole storage, in the shape and dtype that it was made with."""

Apply: TypeAlias = tuple[Call, int, Sequence[Operand], bytes]
"""A call, its site, its tensors (operands, target, results' handles) and its scalars' bytes."""

Free: TypeAlias = int
"""The handle to release."""


def handle_in(operand: Operand) -> int:
    return operand if isinstance(operand, int) else operand.handle


@dataclass(frozen=True, slots=True)
class Fill:
    """Copy bytes into a storage."""

    handle: int
    offset: int
    data: bytes | memoryview


Command: TypeAlias = Apply | Free | Fill


class Code(NamedTuple):
    """A run of commands, encoded as in a `Batch`."""

    calls: Sequence[Call] = ()
    words: bytes = b""
    scalars: bytes = b""
    data: Sequence[bytes | memoryview] = ()
    """Not joined, which would copy an upload."""


UNSKIPPABLE = frozenset({"end_cancel", "begin_writes", "end_writes", "end_recording"})
"""The requests that are carried out even if nobody wants their answer."""
