"""What a client asks of a session, as both doors hand it to the executor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from fartensor_protos.dtypes import DType

Value: TypeAlias = "bool | int | float | str | tuple[Value, ...] | None"
Params: TypeAlias = tuple[tuple[str, Value], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """An op and its arguments, less the handles and the scalars' values.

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


# There is an Apply and a Free for every op, so they are the cheapest objects that will do.

Apply: TypeAlias = tuple[Call, int, list[int], bytes]
"""A call, its site, its handles (operands, target, results) and its scalars' bytes."""

Free: TypeAlias = int
"""The handle to release."""


@dataclass(frozen=True, slots=True)
class Fill:
    """Copy bytes into a tensor that is not a view."""

    handle: int
    offset: int
    data: bytes | memoryview


@dataclass(frozen=True, slots=True)
class Stretch:
    """Commands that are likely to come again, with other handles. They mean what they always do."""

    function: int
    """A handle, with which the server drops what it has kept in order to replay them."""
    commands: Sequence[Apply | Free]


Command: TypeAlias = Apply | Free | Fill | Stretch

UNSKIPPABLE = frozenset({"end_cancel", "begin_writes", "end_writes"})
"""The requests that are carried out even if nobody wants their answer."""
