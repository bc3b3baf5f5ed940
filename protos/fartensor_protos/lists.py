"""The rules of a TensorList. They need no values, so whoever records commands can apply them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate
from typing import Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from fartensor_protos import limits
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import FLOAT64, DType
from fartensor_protos.errors import (
    DeviceError,
    DTypeError,
    HandleError,
    LimitError,
    OutOfRangeError,
    ShapeError,
    quote,
)
from fartensor_protos.ops import OPS, bind
from fartensor_protos.spec import Shape, Spec

ANY_LENGTH = -1

Joiner: TypeAlias = Literal["stack", "concat"]


class HasSpec(Protocol):
    @property
    def spec(self) -> Spec: ...


Element = TypeVar("Element", bound=HasSpec)


class Piece(NamedTuple):
    """One element that is cut from a tensor."""

    position: int
    key: Value
    """For the first axis, as the op `index` takes it."""
    spec: Spec


class Cut(NamedTuple):
    """A list that is made of one tensor. Of two pieces with one position, the later stays."""

    element_shape: Shape
    size: int
    pieces: list[Piece]


class Join(NamedTuple):
    """Elements that become one tensor. With no positions, the result is simply empty."""

    positions: Sequence[int]
    filler: Spec | None
    """That of the zeros which stand in for unset slots, if there are any."""
    result: Spec


@dataclass(eq=False)
class Slots(Generic[Element]):
    """A list's slots and constraints. A method that raises has changed nothing.

    A dtype or a device that is not given is that of the first element to be put in.
    """

    element_shape: Shape | None = None
    dtype: DType | None = None
    device: str | None = None
    max_size: int | None = None
    size: int = 0
    elements: dict[int, Element] = field(default_factory=dict)
    """By position. An unset slot takes no memory."""

    def __post_init__(self) -> None:
        shape = self.element_shape or ()
        if min(shape, default=0) < ANY_LENGTH:
            raise ShapeError(f"element_shape {quote(shape)} has a negative length other than -1")
        if len(shape) > limits.MAX_RANK:
            raise LimitError(f"element_shape has {len(shape)} axes; the limit is {limits.MAX_RANK}")
        if max([*shape, self.max_size or 0]) >= 1 << 63:
            raise LimitError("element_shape and max_size must fit in 64 bits")
        if self.max_size is not None and self.max_size < 0:
            raise ShapeError(f"max_size must not be negative, but is {self.max_size}")
        check_size(self.size, self.max_size)

    def position(self, index: int) -> int:
        return _position(index, self.size)

    def get(self, index: int) -> tuple[int, Element]:
        position = self.position(index)
        if position not in self.elements:
            raise HandleError(f"slot {position} is unset")
        return position, self.elements[position]

    def admit(self, index: int, spec: Spec, device: str) -> int:
        """Check that such an element may be put at `index`, and give its position."""
        if self.dtype is not None and spec.dtype != self.dtype:
            raise DTypeError(
                f"the list holds {self.dtype}, not {spec.dtype}; convert it with astype"
            )
        if not self._fits(spec.shape):
            raise ShapeError(f"shape {spec.shape} does not fit element_shape {self.element_shape}")
        if self.device not in (None, device):
            raise DeviceError(
                f"the list is on {self.device}, but the tensor on {device}; move it with to()"
            )
        if index < self.size:
            return self.position(index)
        check_size(index + 1, self.max_size)
        return index

    def put(self, index: int, element: Element, device: str) -> int:
        """Set a slot, which may lie past the end. Gives its position."""
        position = self.admit(index, element.spec, device)
        self.dtype, self.device = element.spec.dtype, device
        self.size = max(self.size, position + 1)
        self.elements[position] = element
        return position

    def last(self) -> tuple[int, Element]:
        if not self.size:
            raise OutOfRangeError("the list is empty")
        return self.get(-1)

    def pop(self) -> tuple[int, Element]:
        position, element = self.last()
        self.size = position
        del self.elements[position]
        return position, element

    def resized(self, size: int) -> "Slots[Element]":
        """Another list, with the same constraints and the elements that it has room for."""
        kept = {at: element for at, element in self.elements.items() if at < size}
        return replace(self, size=size, elements=kept)

    def join(self, op: Joiner, indices: Sequence[int] | None, fill_unset: bool) -> Join:
        """Plan `op` along a first axis, of the elements at `indices`; with None, of all."""
        positions: Sequence[int] = range(self.size)
        if indices is not None:
            check_size(len(indices))
            positions = list(map(self.position, indices))
        unset = next((at for at in positions if at not in self.elements), None)
        if unset is not None and not fill_unset:
            raise HandleError(f"slot {unset} is unset; set it, or give fill_unset to have zeros")
        dtype = FLOAT64 if self.dtype is None else self.dtype
        if not positions:
            shape = self._common_shape((), "an empty result", from_axis=int(op == "concat"))
            return Join(positions, None, Spec((0, *shape), dtype))
        filler = None
        if unset is not None:
            filler = Spec(self._common_shape(positions, f"zeros for the unset slot {unset}"), dtype)
        specs = [x.spec if (x := self.elements.get(at)) else filler for at in positions]
        return Join(positions, filler, _joined(op, tuple(filter(None, specs))))

    def _fits(self, shape: Shape) -> bool:
        wanted = self.element_shape
        return wanted is None or (
            len(shape) == len(wanted)
            and all(n in (ANY_LENGTH, length) for n, length in zip(wanted, shape, strict=True))
        )

    def _common_shape(self, positions: Iterable[int], purpose: str, from_axis: int = 0) -> Shape:
        """What `element_shape` says; or else what the chosen elements share, or else all."""
        if self.element_shape is not None and ANY_LENGTH not in self.element_shape[from_axis:]:
            return self.element_shape[from_axis:]
        chosen = [self.elements[at] for at in positions if at in self.elements]
        shapes = {x.spec.shape[from_axis:] for x in chosen or self.elements.values()}
        if len(shapes) != 1:
            reason = "the elements' shapes differ" if shapes else "no element shows it"
            raise ShapeError(
                f"cannot tell the shape of {purpose}: element_shape is {self.element_shape}, "
                f"and {reason}"
            )
        return shapes.pop()


def cut_rows(x: Spec, indices: Sequence[int] | None = None, size: int | None = None) -> Cut:
    """Row i at position `indices[i]`; with no indices, at position i."""
    rows = _rows(x)
    check_size(rows)
    indices = range(rows) if indices is None else indices
    if len(indices) != rows:
        raise ShapeError(f"there are {len(indices)} indices for the {rows} rows of shape {x.shape}")
    if size is None:
        if min(indices, default=0) < 0:
            raise OutOfRangeError(
                f"index {quote(min(indices))} counts from the end, so the list needs a size"
            )
        size = max(indices, default=-1) + 1
    check_size(size)
    row = Spec(x.shape[1:], x.dtype)
    return Cut(
        row.shape, size, [Piece(_position(to, size), i, row) for i, to in enumerate(indices)]
    )


def cut_lengths(x: Spec, lengths: Sequence[int]) -> Cut:
    """Consecutive pieces along the first axis."""
    check_size(len(lengths))
    if min(lengths, default=0) < 0 or sum(lengths) != _rows(x):
        raise ShapeError(
            f"lengths {quote(lengths)} must not be negative, and must sum to the {_rows(x)} rows "
            f"of shape {x.shape}"
        )
    pieces = [
        Piece(at, (end - length, end, None), Spec((length, *x.shape[1:]), x.dtype))
        for at, (length, end) in enumerate(zip(lengths, accumulate(lengths), strict=True))
    ]
    return Cut((ANY_LENGTH, *x.shape[1:]), len(lengths), pieces)


@lru_cache(maxsize=1)  # Lists that grow in step are often joined in a row.
def _joined(op: Joiner, specs: tuple[Spec, ...]) -> Spec:
    return bind(OPS[op], specs, ()).outputs[0]


def _rows(x: Spec) -> int:
    if not x.shape:
        raise ShapeError("a 0-d tensor has no rows")
    return x.shape[0]


def _position(index: int, size: int) -> int:
    if not -size <= index < size:
        raise OutOfRangeError(f"index {quote(index)} is out of range for a list of {size}")
    return index % size


def check_size(size: int, max_size: int | None = None) -> None:
    if size < 0:
        raise ShapeError(f"a size must not be negative, but is {quote(size)}")
    if max_size is not None and size > max_size:
        raise LimitError(f"{quote(size)} elements would pass the list's max_size of {max_size}")
    if size > limits.MAX_LIST_SIZE:
        raise LimitError(f"{quote(size)} elements; the limit is {limits.MAX_LIST_SIZE}")
