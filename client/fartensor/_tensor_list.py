"""`TensorList`: the proxy for a list of tensors on a server."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any, NamedTuple, NoReturn, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from fartensor._autograd import lists as gradients
from fartensor._autograd.graph import Place
from fartensor._autograd.recording import place_of
from fartensor._core import connections, recorder
from fartensor._core.session import Device, Session, link_of
from fartensor._core.tensor import (
    Operand,
    ShapeLike,
    Storage,
    Tensor,
    handle_of,
    live,
    new_tensor,
    spec_of,
    storage_of,
)
from fartensor._link.sites import current_site, known_as
from fartensor._numpy import creation
from fartensor._numpy.creation import DeviceLike
from fartensor_protos import dtypes, lists
from fartensor_protos.commands import ListAction, ListCommand
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import ArgumentError, DeviceError, Error, HandleError, quote
from fartensor_protos.lists import Cut, Joiner, Slots
from fartensor_protos.spec import Shape, Spec

Indices = Tensor | Iterable[SupportsIndex]


class _Element(NamedTuple):
    """All that the client knows of an element."""

    spec: Spec
    place: Place | None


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

    __slots__ = ("_handle", "_link", "_lock", "_session", "_slots")
    __module__ = "fartensor"

    _handle: int  # 0 once closed.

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
        slots: Slots[_Element] = Slots(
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
        return cls._cut(t, ListAction.SCATTER, lists.cut_rows, lambda cut: ())

    @classmethod
    def scatter(cls, t: Operand, indices: Indices, size: int | None = None) -> Self:
        """A list with row i of `t` in slot `indices[i]`. Of two rows for one slot, the later stays.

        It has `size` slots, or else just enough. A negative index needs `size`.
        """
        wanted = _integers(indices, "indices")
        slots = None if size is None else _integer(size, "size")
        return cls._cut(
            t,
            ListAction.SCATTER,
            lambda spec: lists.cut_rows(spec, wanted, slots),
            lambda cut: [piece.position for piece in cut.pieces],
        )

    @classmethod
    def split(cls, t: Operand, lengths: Indices) -> Self:
        """A list of consecutive pieces of `t`, along its first axis."""
        wanted = _integers(lengths, "lengths")
        return cls._cut(
            t,
            ListAction.SPLIT,
            lambda spec: lists.cut_lengths(spec, wanted),
            lambda cut: wanted,
        )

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
            element = self._take(*slots.get(_index(index)))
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
            position, element = slots.last()
            result = self._take(position, element)

            def remove() -> None:
                slots.size = position
                slots.elements.pop(position, None)
                self._send(ListAction.UNSET, position)

            _whole(remove)
            return result

    def resize(self, size: int) -> TensorList:
        """A new list of `size` slots: these, cut short or followed by unset ones."""
        with self._using() as slots:
            other = object.__new__(TensorList)
            other._open(self._session, slots.resized(_integer(size, "size")))
            self._send(ListAction.COPY, other._handle, other._slots.size)
            return other

    def copy(self) -> TensorList:
        """A new list with the same slots and constraints. The two share their elements' memory."""
        with self._lock:
            return self.resize(len(self))

    def stack(self, *, fill_unset: bool = False) -> Tensor:
        """The elements along a new first axis. With `fill_unset`, an unset slot gives zeros."""
        with self._using():
            return self._join("stack", None, fill_unset)

    def concat(self, *, fill_unset: bool = False) -> Tensor:
        """The elements joined along their first axis, in which alone they may differ."""
        with self._using():
            return self._join("concat", None, fill_unset)

    def gather(self, indices: Indices, *, fill_unset: bool = False) -> Tensor:
        """The elements at `indices`, stacked."""
        with self._using():
            return self._join("stack", _integers(indices, "indices"), fill_unset)

    def close(self) -> None:
        """Free the elements now. Tensors taken out, and copies of the list, stay valid."""
        with self._lock:
            handle, self._handle = self._handle, 0
            self._slots.elements = {}
            if handle:
                self._link.free(handle)

    def __del__(self) -> None:
        if getattr(self, "_handle", 0):
            self._link.free(self._handle)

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
        if not self._handle:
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

    def _open(self, session: Session, slots: Slots[_Element]) -> None:
        self._session, self._slots, self._lock = session, slots, threading.RLock()
        self._link = link_of(session)
        self._handle = next(self._link.handles)

    @contextmanager
    def _using(self) -> Iterator[Slots[_Element]]:
        with self._lock:
            if not self._handle:
                raise HandleError("the list has been closed")
            yield self._slots

    def _send(self, action: ListAction, *words: int) -> None:
        command = ListCommand(action, current_site(), self._handle, words)
        self._link.put(command, 1 + len(words) // 16)

    def _put(self, index: SupportsIndex | None, value: Operand, device: Device) -> None:
        with self._using() as slots:
            at = slots.size if index is None else _index(index)
            x = live(value if isinstance(value, Tensor) else self._uploaded(value, device))
            if x.device.session is not self._session:
                raise DeviceError("the list and the tensor belong to different sessions")
            position = slots.admit(at, spec_of(x), x.device.name)
            element = _Element(spec_of(x), place_of(x))

            def put() -> None:
                slots.put(position, element, x.device.name)
                self._send(ListAction.PUT, handle_of(x), position)

            _whole(put)

    def _uploaded(self, value: Operand, device: Device) -> Tensor:
        """As in arithmetic, Python's numbers have no dtype of their own."""
        x, wanted = recorder.from_host(value, None, device), self._slots.dtype
        weak = type(recorder.leading(value)) in (bool, int, float, complex)
        if wanted is None or wanted == x.dtype:  # Not `in`: to NumPy, float64 equals None.
            return x
        if weak and dtypes.promote([wanted], [x.dtype]) == wanted:
            return creation.asarray(value, wanted, device=device)
        return x

    def _new(self, spec: Spec) -> Tensor:
        return new_tensor(self._device, spec, Storage(), None)

    def _take(self, position: int, element: _Element) -> Tensor:
        result = self._new(element.spec)
        self._send(ListAction.GET, handle_of(result), position)
        gradients.record_get(result, element.place)
        return result

    def _join(self, op: Joiner, indices: Sequence[int] | None, fill_unset: bool) -> Tensor:
        slots, device = self._slots, self._device
        positions, filler, spec = slots.join(op, indices, fill_unset)
        if not positions:
            return creation.zeros(spec.shape, spec.dtype, device=device)
        zeros = filler and creation.zeros(filler.shape, filler.dtype, device=device)
        result = self._new(spec)
        self._send(
            ListAction[op.upper()],
            handle_of(result),
            0 if zeros is None else handle_of(zeros),
            slots.size,
            *(() if indices is None else positions),
        )
        joined = map(slots.elements.get, positions, repeat(_Element(filler or spec, None)))
        specs, places = zip(*joined, strict=True)
        gradients.record_join(op, result, places, specs)
        return result

    @classmethod
    def _cut(
        cls,
        t: Operand,
        action: ListAction,
        rule: Callable[[Spec], Cut],
        words: Callable[[Cut], Sequence[int]],
    ) -> Self:
        x = live(recorder.as_tensor(t))
        cut = rule(spec_of(x))
        pairs = zip(cut.pieces, gradients.record_cut(x, cut.pieces), strict=True)
        elements = {piece.position: _Element(piece.spec, place) for piece, place in pairs}
        made = object.__new__(cls)
        slots = Slots(cut.element_shape, x.dtype, x.device.name, None, cut.size, elements)
        made._open(x.device.session, slots)
        made._send(action, handle_of(x), *words(cut))
        return made


slots_of: Callable[[TensorList], Slots[_Element]] = operator.attrgetter("_slots")
"""What the client knows of a list's elements. It is only to be read."""
is_open: Callable[[TensorList], object] = operator.attrgetter("_handle")


def _whole(change: Callable[[], None]) -> None:
    """Change both the slots here and those on the server, in a way that is safe to repeat.

    Ctrl-C could otherwise come between the two.
    """
    try:
        change()
    except Error:
        raise  # It is from the connection, and the command is queued.
    except BaseException:
        change()
        raise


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
    return tuple(_integers([lists.ANY_LENGTH if n is None else n for n in given], "element_shape"))
