"""The data of a `Tensor`, and the functions by which the layers above get at it.

Its methods come from `fartensor._methods`. The core calls none of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import ref

from numpy.typing import ArrayLike

from fartensor._core import data, storage
from fartensor._core.session import Device
from fartensor_protos import command_codec, commands, compiled
from fartensor_protos.errors import ArgumentError, HandleError
from fartensor_protos.ops import check_writable
from fartensor_protos.spec import Layout, Spec, contiguous

if TYPE_CHECKING:
    from fartensor._core.completed import Tensor as Tensor
    from fartensor._core.data import Family as Family
    from fartensor._core.data import TensorData as TensorData
    from fartensor._core.storage import Storage as Storage
else:
    data = compiled.load("fartensor._core.compiled.data") or data
    storage = compiled.load("fartensor._core.compiled.storage") or storage
    Storage, Family, TensorData = storage.Storage, data.Family, data.TensorData
    Tensor = TensorData  # A subclass would be slower to make and to free.
    Tensor.__name__ = Tensor.__qualname__ = "Tensor"

compiled_data: Any = data
"""For what only the compiled module has."""
record_at_once, record_again = data.record, data.record_again
defers_to, Wishes = data.defers_to, storage.Wishes


class Flattened:
    """An object that stands for the elements of `base` as a vector, wherever data is taken."""

    base: Tensor


Operand: TypeAlias = Tensor | ArrayLike
Axis: TypeAlias = int | Sequence[int] | None
ShapeLike: TypeAlias = int | Sequence[int]

spec_of: Callable[[Tensor], Spec] = attrgetter("_spec")
storage_of: Callable[[Tensor], Storage] = attrgetter("_storage")
handle_of: Callable[[Tensor], int] = attrgetter("_storage.handle")
"""That of its storage; or 0 once it has been freed."""
operand_of: Callable[[Tensor], commands.Operand] = attrgetter("_operand")
layout_of: Callable[[Tensor], Layout | None] = attrgetter("_layout")
"""None for a whole storage, which is row-major."""
is_scalar: Callable[[Tensor], bool] = attrgetter("_scalar")
"""Whether it is a computed 0-d result. As with a NumPy scalar, `+=` rebinds it."""
is_read_only: Callable[[Tensor], bool] = attrgetter("_read_only")
"""Views inherit it."""
note_of: Callable[[Tensor], Any] = attrgetter("_note")
"""What the observer keeps with this one object, or None."""


new_tensor: Callable[[Device, Spec, Storage, Layout | None], Tensor] = Tensor._new


def new_storage(device: Device) -> Storage:
    """For the result of a command that the caller queues."""
    return Storage(device._link.tape)


def twin(x: Tensor) -> Tensor:
    """Another object for the same elements, with no past."""
    other = new_tensor(x._device, x._spec, x._storage, x._layout)
    other._family = None if x._layout is None else Family(family_of(x).spec)
    return other


def take_over(x: Tensor, other: Tensor) -> None:
    """Make `x` stand for what `other` does, with its note. `other` is used up."""
    x._become(other)
    other.free()


def view_words(x: Tensor) -> Sequence[int]:
    """What a request says of a tensor besides its handle."""
    return command_codec.view_words(x._spec, x._layout) if x._layout else ()


def live(x: Tensor) -> Tensor:
    """`x`, unless it has been freed."""
    if not x._storage.handle:
        raise HandleError("the tensor has been freed")
    return x


def strides_of(x: Tensor) -> tuple[int, ...]:
    return (x._layout or contiguous(x._spec)).strides


def set_scalar(x: Tensor, scalar: bool) -> Tensor:
    x._scalar = scalar
    return x


def set_read_only(x: Tensor, read_only: bool) -> Tensor:
    x._read_only = read_only
    return x


def check_writeable(x: Tensor) -> None:
    if x._layout:
        check_writable(x._spec, x._layout)
    if x._read_only:
        raise ArgumentError("the tensor is read-only; write to a copy() of it")


def set_note(x: Tensor, note: object) -> None:
    x._note = note


def family_of(x: Tensor) -> Family:
    if x._family is None:
        fresh = Family(x._spec)
        fresh.owner = ref(x)
        x._family = x._family or fresh  # Threads change only at calls, so this is atomic.
    return x._family


def watch_of(x: Tensor) -> Any:
    return x._family and x._family.watch


def start_family(x: Tensor, watch: object) -> None:
    """Part `x` from its earlier views. They still share its storage."""
    x._family = Family((x._family.spec if x._family else x._spec), watch)


def owner_of(x: Tensor) -> Tensor:
    """The tensor that `x` is a view of, or `x`. If that has gone, another of its whole storage."""
    family = family_of(x)
    owner: Tensor | None = family.owner() if family.owner else None
    if owner is None or owner._family is not family:
        owner = x if x._layout is None else new_tensor(x._device, family.spec, x._storage, None)
        owner._family = family
        make_owner(owner)
    return owner


def make_owner(x: Tensor) -> Tensor:
    """For a function's result that is a view only of what the function has made."""
    family_of(x).owner = ref(x)
    return x
