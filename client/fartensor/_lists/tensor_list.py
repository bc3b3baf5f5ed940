"""`TensorList`: a list of tensors on a server."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import connections, recorder
from fartensor._core.session import Device, Session
from fartensor._core.tensor import Operand, ShapeLike, Tensor, spec_of, storage_of
from fartensor._link.sites import known_as
from fartensor._lists.slots import ANY_LENGTH, Element, Slots, cut_lengths, cut_rows, kept
from fartensor._numpy import creation
from fartensor._numpy.creation import DeviceLike
from fartensor_protos import dtypes
from fartensor_protos.dtypes import FLOAT64, DType
from fartensor_protos.errors import ArgumentError, DeviceError, HandleError, quote
from fartensor_protos.limits import MAX_OPERANDS
from fartensor_protos.spec import Shape

Indices = Tensor | Iterable[SupportsIndex]


class TensorList:
    """A list of tensors on a server. Its calls are queued like ops, and mistakes raise at once.

    Elements are values: no later write to a tensor that was put in, or taken out, changes the list.

    Args:
        tensors: The first elements.
        element_shape: What each must fit: -1 is any length, and None any shape at all.
        dtype: What each must have. It defaults to that of the first.
        max_size: The most slots that the list may have.
        device: Where each must be. It defaults to that of the first.
    """

    __slots__ = ("_is_open", "_lock", "_session", "_slots")
    __module__ = "fartensor"

    def __init__(
        self,
        tensors: Iterable[Operand] = (),
        *,
        element_shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        max_size: int | None = None,
        device: DeviceLike = None,
    ) -> None:
        if not isinstance(tensors, Iterable):
            raise ArgumentError(f"tensors must be a sequence of them, not {quote(tensors)}")
        given = list(tensors)
        beside = next((x.device for x in given if isinstance(x, Tensor)), None)
        place = beside if beside and device is None else connections.resolve_device(device)
        slots = Slots(
            None if element_shape is None else _shape(element_shape),
            None if dtype is None else dtypes.as_dtype(dtype),
            None if device is None else place.name,
            None if max_size is None else _integer(max_size, "max_size"),
        )
        self._open(place.session, slots)
        try:
            for x in given:
                self._put(None, x, place)
        except BaseException:
            self.close()  # A traceback would keep it.
            raise

    @classmethod
    def reserve(
        cls,
        size: int,
        *,
        element_shape: ShapeLike | None = None,
        dtype: DTypeLike,
        max_size: int | None = None,
        device: DeviceLike = None,
    ) -> Self:
        """A list of `size` unset slots."""
        empty = cls(element_shape=element_shape, dtype=dtype, max_size=max_size, device=device)
        empty._slots = empty._slots.resized(_integer(size, "size"))
        return empty

    @classmethod
    def from_tensor(cls, t: Operand) -> Self:
        """A list with an element for each row of `t`."""
        x = recorder.as_tensor(t)
        return cls._of(x.device.session, cut_rows(x))

    @classmethod
    def scatter(cls, t: Operand, indices: Indices, size: int | None = None) -> Self:
        """A list with row i of `t` in slot `indices[i]`. Of two rows for one slot, the later stays.

        It has `size` slots, or else just enough. A negative index needs `size`.
        """
        x, slots = recorder.as_tensor(t), None if size is None else _integer(size, "size")
        return cls._of(x.device.session, cut_rows(x, _integers(indices, "indices"), slots))

    @classmethod
    def split(cls, t: Operand, lengths: Indices) -> Self:
        """A list of consecutive pieces of `t`, along its first axis."""
        x = recorder.as_tensor(t)
        return cls._of(x.device.session, cut_lengths(x, _integers(lengths, "lengths")))

    @property
    def element_shape(self) -> Shape | None:
        """What each element must fit: -1 is any length, and None any shape at all."""
        return self._slots.element_shape

    @property
    def dtype(self) -> DType | None:
        """None until it is given, or an element has been put in."""
        return self._slots.dtype

    @property
    def device(self) -> Device | None:
        """None until it is given, or an element has been put in."""
        return None if self._slots.device is None else self._device

    @property
    def max_size(self) -> int | None:
        """The most slots that it may have, if there is a limit."""
        return self._slots.max_size

    @known_as("len")
    def __len__(self) -> int:
        with self._using() as slots:
            return slots.size

    @known_as("TensorList[]")
    def __getitem__(self, index: SupportsIndex) -> Tensor:
        with self._using() as slots:
            element = kept(slots.get(_index(index))[1].view())
        storage_of(element).copy_of = "list"
        return element

    @known_as("TensorList[]")
    def __setitem__(self, index: SupportsIndex, value: Operand) -> None:
        """Set a slot. One past the end grows the list, and any slots between are unset."""
        self._put(index, value, self._device)

    def __iter__(self) -> Iterator[Tensor]:
        position = 0
        while position < len(self):
            yield self[position]
            position += 1

    def append(self, t: Operand) -> None:
        """Add an element at the end."""
        self._put(None, t, self._device)

    def pop(self) -> Tensor:
        """Remove the last element, and give it."""
        with self._using() as slots:
            element = kept(slots.last()[1].view())
            slots.shorten()
            return element

    def resize(self, size: int) -> TensorList:
        """A new list of `size` slots: these, cut short or followed by unset ones."""
        with self._using() as slots:
            return self._of(self._session, slots.resized(_integer(size, "size")))

    def copy(self) -> TensorList:
        """A new list with the same slots and constraints. The two share their elements' memory."""
        with self._lock:
            return self.resize(len(self))

    def stack(self, *, fill_unset: bool = False) -> Tensor:
        """The elements along a new first axis. With `fill_unset`, an unset slot gives zeros."""
        return self._join("stack", None, fill_unset)

    def concat(self, *, fill_unset: bool = False) -> Tensor:
        """The elements joined along their first axis, in which alone they may differ."""
        return self._join("concat", None, fill_unset)

    def gather(self, indices: Indices, *, fill_unset: bool = False) -> Tensor:
        """The elements at `indices`, stacked."""
        return self._join("stack", _integers(indices, "indices"), fill_unset)

    def close(self) -> None:
        """Free the elements now. Tensors taken out, and copies of the list, stay valid."""
        with self._lock:
            self._is_open, self._slots.elements = False, {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> TensorList:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a TensorList lives in its session and cannot be pickled; store its stack()"
        )

    def __repr__(self) -> str:
        slots = self._slots
        if not self._is_open:
            return "<TensorList, closed>"
        facts = {
            "unset": slots.size - len(slots.elements) or None,
            "element_shape": slots.element_shape,
            "dtype": slots.dtype,
            "device": slots.device,
            "max_size": slots.max_size,
        }
        known = "".join(f", {name}={fact}" for name, fact in facts.items() if fact is not None)
        return f"<TensorList of {slots.size}{known}>"

    @property
    def _device(self) -> Device:
        return connections.resolve_device(self._slots.device, self._session)

    @classmethod
    def _of(cls, session: Session, slots: Slots) -> Self:
        made = object.__new__(cls)
        made._open(session, slots)
        return made

    def _open(self, session: Session, slots: Slots) -> None:
        self._session, self._slots = session, slots
        self._lock, self._is_open = threading.RLock(), True

    @contextmanager
    def _using(self) -> Iterator[Slots]:
        with self._lock:
            if not self._is_open:
                raise HandleError("the list has been closed")
            yield self._slots

    def _put(self, index: SupportsIndex | None, value: Operand, device: Device) -> None:
        with self._using() as slots:
            at = slots.size if index is None else _index(index)
            x = value if isinstance(value, Tensor) else self._uploaded(value, device)
            if x.device.session is not self._session:
                raise DeviceError("the list and the tensor belong to different sessions")
            slots.put(slots.admit(at, spec_of(x), x.device.name), Element(spec_of(x), kept(x)))

    def _uploaded(self, value: Operand, device: Device) -> Tensor:
        """As in arithmetic, Python's numbers have no dtype of their own."""
        x, wanted = recorder.from_host(value, None, device), self._slots.dtype
        weak = type(recorder.leading(value)) in (bool, int, float, complex)
        if wanted is None or wanted == x.dtype:  # Not `in`: to NumPy, float64 equals None.
            return x
        if weak and dtypes.promote([wanted], [x.dtype]) == wanted:
            return creation.asarray(value, wanted, device=device)
        return x

    def _join(self, op: str, indices: Sequence[int] | None, fill_unset: bool) -> Tensor:
        with self._using() as slots:
            positions, unset = slots.chosen(indices, fill_unset)
            dtype = FLOAT64 if slots.dtype is None else slots.dtype
            if not positions:
                shape = slots.common_shape((), "an empty result", from_axis=int(op == "concat"))
                return creation.zeros((0, *shape), dtype, device=self._device)
            zeros = None if unset is None else creation.zeros(unset, dtype, device=self._device)
            parts = []
            for start in range(0, len(positions), MAX_OPERANDS):
                chosen = map(slots.elements.get, positions[start : start + MAX_OPERANDS])
                operands = [x.view() if x else zeros for x in chosen]
                parts.append(recorder.apply(op, operands, arranged=True))
            return recorder.apply("concat", parts) if parts[1:] else parts[0]


slots_of: Callable[[TensorList], Slots] = operator.attrgetter("_slots")
"""They are only to be read."""
is_open: Callable[[TensorList], bool] = operator.attrgetter("_is_open")


def _integer(value: Any, name: str, hint: str = "") -> int:
    if isinstance(value, Tensor):
        return operator.index(value)
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} must be an integer, not {quote(value)}{hint}") from None


def _index(value: object) -> int:
    return _integer(value, "an index", "; gather takes several")


def _integers(values: Any, name: str) -> list[int]:
    """A tensor's values have to be read, since the client checks them."""
    listed = values.tolist() if isinstance(values, Tensor | np.ndarray) else values
    if not isinstance(listed, Iterable):
        raise ArgumentError(f"{name} must be a sequence of integers, not {quote(listed)}")
    integers = list(listed)
    if bool in set(map(type, integers)):
        raise ArgumentError(f"{name} must be integers, not a mask")
    return [_integer(value, f"each of {name}") for value in integers]


def _shape(lengths: Any) -> Shape:
    given = lengths if isinstance(lengths, Iterable) else [lengths]
    return tuple(_integers([ANY_LENGTH if n is None else n for n in given], "element_shape"))
