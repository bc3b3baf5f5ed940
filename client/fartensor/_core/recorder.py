"""The one path of every op: check it, number its results, queue it and return at once."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fartensor._core import axis_order, connections, foresight, hooks, uploads, views
from fartensor._core.arranging import arrange
from fartensor._core.axis_order import is_permuted
from fartensor._core.prepare import SCALAR_SPECS, prepare
from fartensor._core.session import Device
from fartensor._core.tensor import (
    Flattened,
    Tensor,
    check_writeable,
    live,
    new_storage,
    new_tensor,
    record_again,
    record_at_once,
    set_scalar,
)
from fartensor_protos.commands import Params
from fartensor_protos.dtypes import DType, is_bfloat16, name_of
from fartensor_protos.errors import (
    ArgumentError,
    DeviceError,
    Error,
    HandleError,
    ScalarOverflowError,
)
from fartensor_protos.limits import MAX_RANK
from fartensor_protos.ops import TRANSFER
from fartensor_protos.ops.elementwise import COMPARISONS
from fartensor_protos.spec import Spec


def apply(
    op: str,
    operands: Sequence[Any],
    params: Params = (),
    device: Device | None = None,
    out: Tensor | None = None,
    more: list[Tensor] | None = None,
    arranged: bool = False,
) -> Tensor:
    """Queue an op, and give its result.

    It runs on its tensors' device, or else on `device`, or else on the current one. An op that can
    write does so into `out`, if that is given. Any further results are appended to `more`. If its
    operands are already `arranged`, the result is row-major whatever their layout.
    """
    if device is None and more is None:
        quick: Tensor | None = None if params else record_at_once(op, operands, out, arranged)
        if quick is None and out is None:
            quick = record_again(op, operands, params, arranged)
        if quick is not None:
            return quick

    key: list[object] = [op, params, out is not None]
    tensors = []
    storages = []  # While they are held, no other thread can free them.
    values = []
    watched = unusual = False
    for x in operands if out is None else (*operands, out):
        kind = type(x)
        if kind is Tensor:
            if x._selection:
                unsettled = hooks.on_unsettled(x, op, operands, params, out)
                if unsettled is not None:
                    return unsettled
            if device is None:
                device = x._device
            elif x._device is not device and op != TRANSFER:
                raise mixed(device, x._device)
            key.append(x._spec)
            storages.append(storage := x._storage)
            tensors.append(x._operand)
            if not storage.handle:
                raise HandleError("the tensor has been freed")
            if x._family is not None and x._family.watch is not None:
                watched = True
            if storage.unlike_numpy or (x._layout and is_permuted(x._layout.strides)):
                unusual = True
        elif kind in SCALAR_SPECS:
            key.append(kind)
            values.append(x)
        else:
            adopted = _adopt(operands, device, out)
            result = apply(op, adopted, params, device, out, more, arranged)
            if out is None and not result.ndim and _has_no_options(params):
                foresight.note(op, operands, result)
            return result
    if device is None:
        device = connections.resolve_device(None)

    frozen = tuple(key)
    call, outputs, packers = device._prepared.get(frozen) or prepare(device, frozen)
    try:
        if len(values) < 2:
            scalars = packers[0](values[0]) if values else b""
        else:
            scalars = b"".join(map(operator.call, packers, values))
    except Error as error:
        if isinstance(error, ScalarOverflowError) and op in COMPARISONS and len(values) == 1:
            # An integer beyond the dtype's range compares as an infinity does.
            operands = [
                x if type(x) is Tensor else math.inf if x > 0 else -math.inf for x in operands
            ]
            return apply(op, operands, params, device, out)
        raise

    if unusual and not arranged:
        plan = arrange(op, operands, params, outputs[0].shape, out)
        result = apply(op, plan.operands, plan.params, device, plan.out, more, arranged=True)
        if plan.doubtful:
            for x in (result, *(more or ())):
                views.doubt(x)
        if plan.order:
            return views.restored(result, plan.order)
        return result if out is None else out
    target = out
    if out is None:
        out = new_tensor(device, outputs[0], new_storage(device), None)
        out._scalar = not outputs[0].shape
        tensors.append(out._operand)
    else:
        check_writeable(out)
        if watched:
            operands = hooks.observer.before_write(op, operands, params, out)
    if more is not None:
        for spec in outputs[1:]:
            result = new_tensor(device, spec, new_storage(device), None)
            more.append(set_scalar(result, not spec.shape))
            tensors.append(result._operand)
    if target is None:
        device._link.tape.put(call, tensors, scalars)
    else:
        storages[-1].write(call, tensors, scalars)
    if watched:
        hooks.observer.after_op(op, operands, params, (out, *(more or ())), target is not None)
    return out


def _has_no_options(params: Params) -> bool:
    return params in ((), (("keepdims", False),))


def view(op: str, x: Any, params: Params = ()) -> Tensor:
    """`views.alias` of any operand. As in NumPy, nothing writes through to a scalar."""
    x = as_tensor(x)
    if not (x._scalar and x._storage.handle):
        return views.alias(op, x, params)
    result = views.alias(op, converted(x, "C"), params)
    result._scalar = not result.ndim and op != "index"
    return result


def converted(x: Tensor, order: str, dtype: DType | None = None) -> Tensor:
    """A copy, with the layout that NumPy's `order` asks for, and perhaps another dtype."""
    if dtype is None and order == "C":
        return set_scalar(apply("copy", (x,), arranged=True), x._scalar)
    params = () if dtype is None or dtype == x.dtype else (("dtype", name_of(dtype)),)
    like = x._selection.stand_in if x._selection else x
    op, axes = "astype" if params else "copy", axis_order.for_copy(order, like._spec, like._layout)
    if axis_order.changes_anything(axes, like.shape):
        result = views.restored(apply(op, (views.permuted(x, axes),), params, arranged=True), axes)
    else:
        result = apply(op, (x,), params, arranged=True)
    result._scalar = x._scalar
    return views.doubt(result) if order in "AK" and like._storage.unlike_numpy else result


def as_tensor(x: Any, beside: Any = None) -> Tensor:
    """`x`; if it is not a tensor, uploaded to the device of `beside` or else to the current one."""
    return x if type(x) is Tensor else from_host(x, None, _device_among((x, beside)))


def as_tensors(*operands: Any) -> list[Tensor]:
    """The operands, with those that are not tensors uploaded to where the first tensor is."""
    beside = next((x for x in operands if type(x) is Tensor), None)
    return [as_tensor(x, beside) for x in operands]


def finished(x: Tensor) -> Tensor:
    """A function's result, which it has put together by writes.

    A failed write only marks its target, whose contents can be read once the failure is raised.
    A copy has the failure for good, and moves no data.
    """
    return converted(x, "K")


def mixed(one: Device, other: Device) -> DeviceError:
    if one.session is not other.session:
        return DeviceError(
            f"the tensors belong to different sessions ({one.session.url} and "
            f"{other.session.url}); move one with asarray(t.numpy(), device=other.device)"
        )
    return DeviceError(
        f"the tensors are on different devices, {one} and {other}; move one with to()"
    )


def leading(x: Any) -> Any:
    """The first element of nested lists; anything else is its own."""
    while isinstance(x, list | tuple) and x:
        x = x[0]
    return x


def _device_among(operands: Sequence[Any]) -> Device:
    """That of the first tensor, or of one that leads a list; with none, the current device."""
    for x in map(leading, operands):
        if type(x) is Tensor:
            return x._device
    return connections.resolve_device(None)


def _adopt(operands: Sequence[Any], device: Device | None, out: Tensor | None) -> list[Any]:
    """The operands, with the arrays and lists among them uploaded to where the tensors are."""
    device = device or _device_among((*operands, out))
    adopted = []
    for x in operands:
        if type(x) is np.ndarray and not x.ndim and x.dtype.type in SCALAR_SPECS:
            x = x[()]
        elif issubclass(type(x), np.generic) and is_bfloat16(x.dtype):
            SCALAR_SPECS[type(x)] = Spec((), x.dtype)  # Only now has its library been loaded.
        if type(x) is not Tensor and type(x) not in SCALAR_SPECS:
            x = from_host(x, None, device)
        adopted.append(x)
    return adopted


def from_host(data: Any, dtype: DType | None, device: Device, order: str = "K") -> Tensor:
    """`uploads.from_memory`, except that tensors within `data` stay on the server."""
    if isinstance(data, Flattened):
        made = views.alias("reshape", converted(data.base, "C"), (("shape", -1),))
    elif holds_tensor(data):
        # The tensors among them need not come back to be joined.
        rows = [x if type(x) is Tensor else from_host(x, dtype, device) for x in data]
        made = set_scalar(apply("stack", rows, device=device, arranged=True), False)
    else:
        return uploads.from_memory(data, dtype, device, order)
    if order == "F" or not (dtype is None or dtype == made.dtype):
        return converted(made, "F" if order == "F" else "C", dtype)
    return made


def holds_tensor(data: Any, depth: int = MAX_RANK) -> bool:
    """Whether `data` is a list, perhaps of lists, with a tensor in it."""
    if not (depth and isinstance(data, list | tuple)):
        return False
    kinds = set(map(type, data))
    nested = not kinds.isdisjoint((list, tuple))
    return Tensor in kinds or (nested and any(holds_tensor(row, depth - 1) for row in data))


def to(x: Tensor, device: Device | str) -> Tensor:
    if device is None:
        raise ArgumentError("give a device, such as 'cpu'")
    place = connections.resolve_device(device, x._device.session)
    if place is live(x)._device:
        return x
    if place.session is not x._device.session:
        raise mixed(x._device, place)
    moved = apply(TRANSFER, (x,), device=place)
    moved._scalar = x._scalar
    return moved
