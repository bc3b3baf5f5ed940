"""The data of a `Tensor`, and the functions by which the layers above get at it.

Its methods come from `fartensor._methods`. The core calls none of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from fartensor._core.session import Device
from fartensor._link.link import Link
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import HandleError
from fartensor_protos.spec import Layout, Shape, Spec, contiguous


class Storage:
    """The identity of a tensor's elements, which its views share."""

    version = 0
    """How many writes have been queued for it."""
    nonzero: tuple[object, int] = (None, 0)
    """The version and view whose nonzero elements were last counted, and their number."""
    unlike_numpy = False
    """Whether NumPy might have laid it out in another order."""
    copy_of = ""
    """If it was read out of the store or a list, what to call that."""


class Family:
    """A tensor and its views. A twin shares their `Storage`, but has a family of its own."""

    __slots__ = ("spec", "watch")

    def __init__(self, spec: Spec, watch: Any = None) -> None:
        self.spec = spec
        """That of the whole storage."""
        self.watch = watch
        """The observer's own. Unless it is None, the observer is told of each op on a member."""


class SharedHandle:
    """Frees a handle when the last of its holders has let go of it."""

    __slots__ = ("handle", "link")

    def __init__(self, link: Link, handle: int = 0) -> None:
        self.link, self.handle = link, handle

    def __del__(self) -> None:
        if self.handle:
            self.link.free(self.handle)


class TensorData:
    """What is known of a tensor without asking, and its lifetime."""

    __slots__ = (
        "__weakref__",
        "_device",
        "_family",
        "_handle",
        "_layout",
        "_note",
        "_scalar",
        "_shared",
        "_spec",
        "_storage",
    )

    _device: Device
    _handle: int
    _spec: Spec
    _storage: Storage
    _layout: Layout | None
    _scalar: bool
    _shared: SharedHandle | None  # If there is one, it frees the handle.
    _family: Family | None  # None until the tensor has a view or is watched.
    _note: Any

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._spec.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a `numpy.dtype`."""
        return self._spec.dtype

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return self._device

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._spec.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._spec.size

    @property
    def nbytes(self) -> int:
        """The bytes that a download would bring."""
        return self._spec.nbytes

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._spec.dtype.itemsize

    def free(self) -> None:
        """Release this tensor now. Its views stay valid, and a second call does nothing."""
        handle, shared, self._handle = self._handle, self._shared, 0
        self._shared = self._family = self._note = None
        if handle and shared is None:
            self._device._link.free(handle)

    def __del__(self) -> None:
        try:
            if self._handle and self._shared is None:
                self._device._link.free(self._handle)
        except AttributeError:
            pass  # It was never finished.


if TYPE_CHECKING:
    from fartensor._core.completed import Tensor as Tensor
else:

    class Tensor(TensorData):
        __slots__ = ()


class Flattened:
    """An object that stands for the elements of `base` as a vector, wherever data is taken."""

    base: Tensor


Operand: TypeAlias = Tensor | ArrayLike
Axis: TypeAlias = int | Sequence[int] | None
ShapeLike: TypeAlias = int | Sequence[int]

_allocate = object.__new__

spec_of: Callable[[Tensor], Spec] = attrgetter("_spec")
storage_of: Callable[[Tensor], Storage] = attrgetter("_storage")
handle_of: Callable[[Tensor], int] = attrgetter("_handle")
"""0 once it has been freed."""
layout_of: Callable[[Tensor], Layout | None] = attrgetter("_layout")
"""None for a whole storage, which is row-major."""
is_scalar: Callable[[Tensor], bool] = attrgetter("_scalar")
"""Whether it is a computed 0-d result. As with a NumPy scalar, `+=` rebinds it."""
note_of: Callable[[Tensor], Any] = attrgetter("_note")
"""What the observer keeps with this one object, or None."""


def new_tensor(
    device: Device, spec: Spec, storage: Storage, layout: Layout | None, handle: int = 0
) -> Tensor:
    """For the result of a command that the caller queues. By default it gets a new handle."""
    x = _allocate(Tensor)
    x._device = device
    x._spec = spec
    x._storage = storage
    x._layout = layout
    x._scalar = False
    x._shared = x._family = x._note = None
    x._handle = handle or next(device._link.handles)
    return x


def twin(x: Tensor) -> Tensor:
    """Another object for the same handle, with no past. It costs the server nothing."""
    if x._shared is None:
        fresh = SharedHandle(x._device._link)
        if x._shared is None:  # Another thread may have come between.
            fresh.handle, x._shared = x._handle, fresh
    other = _allocate(Tensor)
    other._device, other._spec = x._device, x._spec
    other._storage, other._layout = x._storage, x._layout
    other._family = None if x._layout is None else Family(family_of(x).spec)
    other._note, other._scalar = None, False
    other._shared, other._handle = x._shared, x._handle
    return other


def take_over(x: Tensor, other: Tensor) -> None:
    """Make `x` stand for what `other` does, with its note. `other` is used up."""
    # Python runs signal handlers only at calls and loops, so Ctrl-C cannot split these lines.
    x._device, other._device = other._device, x._device
    x._handle, other._handle = other._handle, x._handle
    x._shared, other._shared = other._shared, x._shared
    x._spec, x._layout = other._spec, other._layout
    x._storage, x._scalar = other._storage, other._scalar
    x._family, x._note = other._family, other._note
    other.free()


def live(x: Tensor) -> Tensor:
    """`x`, unless it has been freed."""
    if not x._handle:
        raise HandleError("the tensor has been freed")
    return x


def strides_of(x: Tensor) -> tuple[int, ...]:
    return (x._layout or contiguous(x._spec)).strides


def set_scalar(x: Tensor, scalar: bool) -> Tensor:
    x._scalar = scalar
    return x


def set_note(x: Tensor, note: object) -> None:
    x._note = note


def family_of(x: Tensor) -> Family:
    if x._family is None:
        fresh = Family(x._spec)
        x._family = x._family or fresh  # Threads change only at calls, so this is atomic.
    return x._family


def watch_of(x: Tensor) -> Any:
    return x._family and x._family.watch


def start_family(x: Tensor, watch: object) -> None:
    """Part `x` from its earlier views. They still share its storage."""
    x._family = Family((x._family.spec if x._family else x._spec), watch)
