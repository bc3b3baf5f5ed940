"""Makes views, and keeps track of which layouts are known to be NumPy's."""

from typing import Any

from fartensor._core import axis_order, hooks
from fartensor._core.axis_order import Axes
from fartensor._core.prepare import prepare, prepare_view
from fartensor._core.tensor import (
    Tensor,
    family_of,
    live,
    make_owner,
    new_storage,
    new_tensor,
    strides_of,
    watch_of,
)
from fartensor_protos.commands import Params
from fartensor_protos.errors import UnsupportedError
from fartensor_protos.ops.views import ELLIPSIS
from fartensor_protos.spec import repeats_elements

_REPEATING = frozenset({"broadcast_to", "sliding_window", "strided"})


def alias(op: str, x: Tensor, params: Params = ()) -> Tensor:
    """A view of `x`; or of a copy of it, where no view can have that shape."""
    device = live(x)._device
    spec, layout = prepare_view(device, op, params, x._spec, x._layout)
    if layout is None:
        copy = alias(op, _row_major_copy(x), params)
        return doubt(copy) if x._storage.unlike_numpy else copy
    device._link.tape.spend(1)  # It sends nothing, but the HTTP door bounds a function by this.
    result = new_tensor(device, spec, x._storage, layout)
    if x._read_only or (op in _REPEATING and repeats_elements(spec, layout)):
        result._read_only = True
    family = result._family = family_of(x)
    if family.watch is not None:
        hooks.observer.after_view(op, x, params, result)
    return result


def is_view(value: object, x: Tensor, op: str, params: Params) -> bool:
    """Whether `value` is already what `alias` would give."""
    if type(value) is not Tensor or not (value._family is x._family is not None):
        return False
    return prepare_view(x._device, op, params, x._spec, x._layout) == (value._spec, value._layout)


def _row_major_copy(x: Tensor) -> Tensor:
    device, key = x._device, ("copy", (), False, x._spec)
    call, (spec,), _ = device._prepared.get(key) or prepare(device, key)
    copy = new_tensor(device, spec, new_storage(device), None)
    device._link.tape.put(call, [x._operand, copy._operand], b"")
    if watch_of(x) is not None:
        hooks.observer.after_op("copy", (x,), (), (copy,), False)
    return copy


def doubt(x: Tensor) -> Tensor:
    """Note that NumPy might lay out this new tensor differently."""
    x._storage.unlike_numpy = has_order(x)
    return x


def doubt_unless_plain(x: Tensor, *operands: Tensor) -> Tensor:
    """For a function whose result is row-major in NumPy too, if all its operands are."""
    for operand in operands:
        if operand._storage.unlike_numpy or axis_order.is_permuted(strides_of(operand)):
            return doubt(x)
    return x


def check_known(x: Tensor, order: str) -> None:
    """Refuse an `order` that would make values depend on a layout which may not be NumPy's."""
    if x._storage.unlike_numpy and has_order(x):
        raise UnsupportedError(
            f"order={order!r} follows the layout in memory, and NumPy may lay out this "
            "result differently; say 'C' or 'F'"
        )


def restored(x: Tensor, order: Axes) -> Tensor:
    """A view of `x`, whose axes are in this order, with them back in their own."""
    return make_owner(alias("permute_dims", x, (("axes", axis_order.inverse(order)),)))


def permuted(x: Any, order: Axes) -> Any:
    """An operand, as it broadcasts to a result whose axes are in this order."""
    if type(x) is not Tensor or not x.ndim:
        return x
    if x.ndim < len(order):
        x = alias("index", x, (("key", (*[None] * (len(order) - x.ndim), ELLIPSIS)),))
    return alias("permute_dims", x, (("axes", order),))


def has_order(x: Tensor) -> bool:
    return sum(length > 1 for length in x.shape) > 1
