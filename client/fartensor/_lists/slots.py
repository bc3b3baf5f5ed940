"""The rules of a TensorList: its slots, its constraints, and how a tensor is cut up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

from fartensor._core.recorder import apply
from fartensor._core.tensor import Tensor, set_scalar
from fartensor._core.views import alias
from fartensor_protos import limits
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import (
    DeviceError,
    DTypeError,
    HandleError,
    LimitError,
    OutOfRangeError,
    ShapeError,
    quote,
)
from fartensor_protos.spec import Shape, Spec

ANY_LENGTH = -1


class Element(NamedTuple):
    """A tensor that nothing else can write to, or a piece of one."""

    spec: Spec
    whole: Tensor
    key: Value = None
    """For the first axis, as the op `index` takes it."""

    def view(self) -> Tensor:
        return (
            self.whole if self.key is None else alias("index", self.whole, (("key", (self.key,)),))
        )


@dataclass(eq=False)
class Slots:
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

    def put(self, position: int, element: Element) -> None:
        """Set a slot that has been admitted."""
        change = (
            element,
            max(self.size, position + 1),
            element.spec.dtype,
            element.whole.device.name,
        )
        # With no call in it, Ctrl-C cannot split this.
        self.elements[position], self.size, self.dtype, self.device = change

    def last(self) -> tuple[int, Element]:
        if not self.size:
            raise OutOfRangeError("the list is empty")
        return self.get(-1)

    def shorten(self) -> None:
        """Drop the last slot. If Ctrl-C comes in the middle, that is still done."""
        size = self.size - 1
        try:
            self.elements.pop(size, None)
            self.size = size
        except BaseException:
            self.elements.pop(size, None)
            self.size = size
            raise

    def resized(self, size: int) -> "Slots":
        """Another list, with the same constraints and the elements that it has room for."""
        kept = {at: element for at, element in self.elements.items() if at < size}
        return replace(self, size=size, elements=kept)

    def chosen(
        self, indices: Sequence[int] | None, fill_unset: bool
    ) -> tuple[Sequence[int], Shape | None]:
        """The positions of `indices`, or all; and the shape of the zeros for any that are unset."""
        positions: Sequence[int] = range(self.size)
        if indices is not None:
            check_size(len(indices))
            positions = list(map(self.position, indices))
        unset = next((at for at in positions if at not in self.elements), None)
        if unset is not None and not fill_unset:
            raise HandleError(f"slot {unset} is unset; set it, or give fill_unset to have zeros")
        if unset is None:
            return positions, None
        return positions, self.common_shape(positions, f"zeros for the unset slot {unset}")

    def _fits(self, shape: Shape) -> bool:
        wanted = self.element_shape
        return wanted is None or (
            len(shape) == len(wanted)
            and all(n in (ANY_LENGTH, length) for n, length in zip(wanted, shape, strict=True))
        )

    def common_shape(self, positions: Iterable[int], purpose: str, from_axis: int = 0) -> Shape:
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


def cut_rows(x: Tensor, indices: Sequence[int] | None = None, size: int | None = None) -> Slots:
    """Row i at `indices[i]`; with no indices, at i. Of two rows for one slot, the later stays."""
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
    row, whole = Spec(x.shape[1:], x.dtype), kept(x)
    elements = {_position(to, size): Element(row, whole, i) for i, to in enumerate(indices)}
    return Slots(row.shape, x.dtype, x.device.name, None, size, elements)


def cut_lengths(x: Tensor, lengths: Sequence[int]) -> Slots:
    """Consecutive pieces along the first axis."""
    check_size(len(lengths))
    if min(lengths, default=0) < 0 or sum(lengths) != _rows(x):
        raise ShapeError(
            f"lengths {quote(lengths)} must not be negative, and must sum to the {_rows(x)} rows "
            f"of shape {x.shape}"
        )
    whole = kept(x)
    elements = {
        at: Element(Spec((length, *x.shape[1:]), x.dtype), whole, (end - length, end, None))
        for at, (length, end) in enumerate(zip(lengths, accumulate(lengths), strict=True))
    }
    return Slots((ANY_LENGTH, *x.shape[1:]), x.dtype, x.device.name, None, len(lengths), elements)


def kept(x: Tensor) -> Tensor:
    """A row-major copy. Unless `x` is a view, the server only shares its buffer."""
    return set_scalar(apply("copy", (x,), arranged=True), False)


def _rows(x: Tensor) -> int:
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
