"""Moving a tensor between devices, and changing what a `Tensor` object stands for."""

from typing import Any

from fartensor import _connect, _dispatch, _indexing
from fartensor._autograd import leaves
from fartensor._autograd.graph import attach
from fartensor._autograd.mode import recording
from fartensor._device import Device
from fartensor._tensor import Tensor
from fartensor_protos.errors import ArgumentError, ShapeError
from fartensor_protos.ops import TRANSFER
from fartensor_protos.ops.views import ELLIPSIS


def to(x: Tensor, device: Device | str, op: str = "to") -> Tensor:
    if device is None:
        raise ArgumentError(f"{op}: give a device, such as 'cpu'")
    place = _connect.resolve_device(device, x._device.session)
    if not x._handle:
        raise _dispatch.freed(op)
    if place is x._device:
        return x
    if place.session is not x._device.session:
        raise _dispatch.mixed(op, x._device, place)
    moved = _dispatch.apply(TRANSFER, (x,), device=place)
    moved._scalar = x._scalar
    return moved


def move(x: Tensor, device: Device | str) -> None:
    with recording(True):  # A move changes no value, so even under `no_grad` it keeps the history.
        moved = to(x, device, "to_")
    if moved is not x:
        try:
            _dispatch.check(moved)
            _take_over(x, moved)
        finally:
            moved.free()  # A traceback would keep it.


def replace(x: Tensor, other: Tensor, allow_shape_mismatch: bool) -> None:
    if not isinstance(other, Tensor):
        raise ArgumentError(f"replace: other must be a Tensor, not {type(other).__name__}")
    if not (x._handle and other._handle):
        raise _dispatch.freed("replace")
    if other._device.session is not x._device.session:
        raise _dispatch.mixed("replace", x._device, other._device)
    if other.shape != x.shape and not allow_shape_mismatch:
        raise ShapeError(
            f"replace: shapes {x.shape} and {other.shape} differ; "
            "pass allow_shape_mismatch=True if that is meant"
        )
    leaves.check_replacement(x, other)
    alias = _dispatch.alias("index", other, (("key", (ELLIPSIS,)),))
    alias._scalar = other._scalar
    _take_over(x, alias)


def copy_into(x: Tensor, source: Any) -> None:
    if isinstance(source, Tensor) and source._device is not x._device:
        if source.dtype not in x._device.dtypes:
            source = source.astype(x.dtype)
        source = to(source, x._device, "copy_")
    _indexing.assign(x, source, "copy_")


def _take_over(x: Tensor, other: Tensor) -> None:
    """Make `x` stand for what `other` does. `other` is used up. A leaf stays a leaf."""
    leaf, grad = leaves.is_leaf(x), leaves.converted_grad(x, other)
    # Python runs signal handlers only at calls and loops, so Ctrl-C cannot split these lines.
    x._device, other._device = other._device, x._device
    x._handle, other._handle = other._handle, x._handle
    x._shared, other._shared = other._shared, x._shared
    x._spec, x._layout = other._spec, other._layout
    x._storage, x._scalar = other._storage, other._scalar
    x._history, x._place, x._grad = other._history, other._place, grad
    other.free()
    if leaf:
        leaves.mark(attach(x, None), True)
