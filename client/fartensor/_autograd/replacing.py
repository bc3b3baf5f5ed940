"""Changing what a `Tensor` object stands for, as `to_` and `replace` do. A leaf stays a leaf."""

from fartensor._autograd import leaves
from fartensor._autograd.graph import attach, notes
from fartensor._autograd.mode import recording
from fartensor._core import recorder, transfer, views
from fartensor._core.recorder import to
from fartensor._core.session import Device
from fartensor._core.tensor import Tensor, is_scalar, live, set_scalar, take_over
from fartensor_protos.errors import ArgumentError, ShapeError
from fartensor_protos.ops.views import ELLIPSIS


def move(x: Tensor, device: Device | str) -> None:
    with recording(True):  # A move changes no value, so even under `no_grad` it keeps the history.
        moved = to(x, device)
    if moved is not x:
        try:
            transfer.check(moved)
            _take_over(x, moved)
        finally:
            moved.free()  # A traceback would keep it.


def replace(x: Tensor, other: Tensor, allow_shape_mismatch: bool) -> None:
    if not isinstance(other, Tensor):
        raise ArgumentError(f"other must be a Tensor, not {type(other).__name__}")
    if live(other).device.session is not live(x).device.session:
        raise recorder.mixed(x.device, other.device)
    if other.shape != x.shape and not allow_shape_mismatch:
        raise ShapeError(
            f"shapes {x.shape} and {other.shape} differ; "
            "pass allow_shape_mismatch=True if that is meant"
        )
    leaves.check_replacement(x, other)
    alias = views.alias("index", other, (("key", (ELLIPSIS,)),))
    set_scalar(alias, is_scalar(other))
    _take_over(x, alias)


def _take_over(x: Tensor, other: Tensor) -> None:
    leaf = leaves.is_leaf(x)
    notes(other).grad = leaves.converted_grad(x, other)
    notes(other).is_parameter = notes(x).is_parameter
    take_over(x, other)
    if leaf:
        leaves.mark(attach(x, None), True)
