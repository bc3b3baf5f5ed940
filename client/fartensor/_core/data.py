"""The fields of a tensor, for an install that has no compiled parts.

`compiled.data` has the same, and besides records the commonest ops without any Python.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from fartensor._core.likeness import mask_class, scalar_class
from fartensor._core.session import Device
from fartensor._core.storage import Storage
from fartensor_protos.commands import Operand, Params, Part
from fartensor_protos.dtypes import DType
from fartensor_protos.spec import Layout, Shape, Spec

_FREED = Storage(None)


class Family:
    """A tensor and its views. A twin shares their `Storage`, but has a family of its own."""

    __slots__ = ("owner", "spec", "watch")

    def __init__(self, spec: Spec, watch: Any = None) -> None:
        self.spec = spec
        """That of the whole storage."""
        self.watch = watch
        """The observer's own. Unless it is None, the observer is told of each op on a member."""
        self.owner: Callable[[], Any] | None = None
        """A weak reference to the member that the others are views of."""


class TensorData:
    """What is known of a tensor without asking."""

    __slots__ = (
        "__weakref__", "_device", "_family", "_layout", "_note", "_read_only", "_scalar", "_spec",
        "_storage",
    )  # fmt: skip

    _device: Device
    _spec: Spec
    _storage: Storage
    _layout: Layout | None
    _scalar: bool
    _read_only: bool
    _family: Family | None  # None until the tensor has a view or is watched.
    _note: Any

    _selection: ClassVar[Any] = None
    """Only with the compiled parts can a tensor be unsettled; see `selections`."""

    @classmethod
    def _new(cls, device: Device, spec: Spec, storage: Storage, layout: Layout | None) -> Self:
        x = object.__new__(cls)
        x._device, x._spec, x._storage, x._layout = device, spec, storage, layout
        x._scalar, x._read_only, x._family, x._note = False, False, None, None
        return x

    def _become(self, other: Self) -> None:
        # Python runs signal handlers only at calls and loops, so Ctrl-C cannot split these lines.
        self._device, self._spec, self._layout = other._device, other._spec, other._layout
        self._scalar, self._family, self._note = other._scalar, other._family, other._note
        self._storage, self._read_only = other._storage, other._read_only

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if self._scalar:
            return scalar_class(self.dtype)
        return mask_class(TensorData, sys._getframe(1)) if self.dtype.kind == "b" else TensorData

    def _recall(self) -> bytes | None:
        """Its first element, if that is remembered. If not, it is among the next `Wishes`."""

    @property
    def _operand(self) -> Operand:
        handle = self._storage.handle
        return handle if self._layout is None else Part(handle, self._spec, self._layout)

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

    def free(self) -> None:
        """Release this tensor now. Its views stay valid, and a second call does nothing."""
        self._storage, self._family, self._note = _FREED, None, None


def record(op: str, operands: Sequence[Any], out: TensorData | None, arranged: bool) -> Any:
    """The result of an op with no params, if it could be recorded at once; or else None."""


def record_again(op: str, operands: Sequence[Any], params: Params, arranged: bool) -> Any:
    """The same for any op on tensors, if it has been prepared for their shapes and dtypes."""


def can_put_off(mask: TensorData) -> bool:
    """Whether the number of its nonzero elements can be left on the server."""
    return False


def defers_to(name: str, method: object) -> bool:
    """Whether `TensorData` has a method of this name, which then leaves the rest to `method`."""
    return False
