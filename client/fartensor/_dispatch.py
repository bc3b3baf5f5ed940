"""The one path of every op: check it, number its results, queue it and return at once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fartensor import _arranging, _connect, _transfer
from fartensor._autograd import recording
from fartensor._autograd.mode import mode
from fartensor._axis_order import is_permuted
from fartensor._device import Device
from fartensor._prepare import SCALAR_SPECS, prepare, prepare_view
from fartensor._sites import current_site
from fartensor._tensor import Storage, Tensor, history_of
from fartensor_protos.commands import Params
from fartensor_protos.dtypes import FLOAT64, INT64, DType, floating_or_double, narrowed, promote
from fartensor_protos.errors import (
    DeviceError,
    Error,
    HandleError,
    ScalarOverflowError,
)
from fartensor_protos.ops import TRANSFER, check_writable
from fartensor_protos.ops.elementwise import COMPARISONS
from fartensor_protos.spec import Layout, Spec
from fartensor_protos.v1 import service_pb2 as pb

_allocate = object.__new__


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
    key: list[object] = [op, params, out is not None]
    handles = []
    values = []
    tracked = unusual = False
    for x in operands if out is None else (*operands, out):
        kind = type(x)
        if kind is Tensor:
            if device is None:
                device = x._device
            elif x._device is not device and op != TRANSFER:
                raise mixed(op, device, x._device)
            key.append(x._spec)
            handles.append(x._handle)
            if x._history is not None and x._history.place is not None:
                tracked = mode.recording
            if x._storage.unlike_numpy or (x._layout and is_permuted(x._layout.strides)):
                unusual = True
        elif kind in SCALAR_SPECS:
            key.append(kind)
            values.append(x)
        else:
            adopted = _adopt(op, operands, device, out)
            return apply(op, adopted, params, device, out, more, arranged)
    if device is None:
        device = _connect.resolve_device(None)
    if 0 in handles:
        raise freed(op)

    frozen = tuple(key)
    call, outputs, packers = device._prepared.get(frozen) or prepare(device, frozen)
    try:
        if len(values) == 1:
            scalars = packers[0](values[0])
        else:
            scalars = b"".join([pack(x) for pack, x in zip(packers, values)])  # noqa: B905
    except Error as error:
        if isinstance(error, ScalarOverflowError) and op in COMPARISONS and len(values) == 1:
            # An integer beyond the dtype's range compares as an infinity does.
            beyond = math.inf if values[0] > 0 else -math.inf
            operands = [x if type(x) is Tensor else beyond for x in operands]
            return apply(op, operands, params, device, out)
        raise type(error)(f"{op}: {error}") from None

    if unusual and not arranged:
        return _arranging.apply(op, operands, params, outputs[0].shape, device, out, more)
    target = out
    if out is None:
        out = _new_tensor(device, outputs[0], Storage(), None)
        handles.append(out._handle)
    else:
        if out._layout:
            check_writable(op, out._spec, out._layout)
        if tracked:
            operands = recording.before_write(op, operands, params, out)
        out._storage.version += 1
    if more is not None:
        more += [_new_tensor(device, spec, Storage(), None) for spec in outputs[1:]]
        handles += [tensor._handle for tensor in more]
    device.session._outbox.put((call, current_site(), handles, scalars))
    if tracked:
        recording.record(op, operands, params, (out, *(more or ())), target is not None)
    return out


def view(op: str, x: Any, params: Params = ()) -> Tensor:
    """Queue an op that gives a view of `x`, or a copy where no view can have that shape."""
    x = as_tensor(x)
    if not (x._scalar and x._handle):
        return alias(op, x, params)
    result = alias(op, x.copy(), params)  # As in NumPy, nothing writes through to a scalar.
    result._scalar = not result.ndim and op != "index"
    return result


def alias(op: str, x: Tensor, params: Params = ()) -> Tensor:
    """Like `view`, but even a computed 0-d result can be written through it."""
    if not x._handle:
        raise freed(op)
    device = x._device
    call, spec, layout = prepare_view(device, op, params, x._spec, x._layout)
    result = _new_tensor(device, spec, Storage() if layout is None else x._storage, layout)
    result._scalar = False
    device.session._outbox.put((call, current_site(), [x._handle, result._handle], b""))
    history = x._history or history_of(x)
    if layout is not None:
        result._history = history
    elif x._storage.unlike_numpy:
        _arranging.doubt(result)
    if history.place is not None:
        recording.record_view(op, x, params, result)
    return result


def as_tensor(x: Any, beside: Any = None) -> Tensor:
    """`x`; if it is not a tensor, uploaded to the device of `beside` or else to the current one."""
    return x if type(x) is Tensor else _transfer.from_host(x, None, _device_among((x, beside)))


def as_tensors(*operands: Any) -> list[Tensor]:
    """The operands, with those that are not tensors uploaded to where the first tensor is."""
    beside = next((x for x in operands if type(x) is Tensor), None)
    return [as_tensor(x, beside) for x in operands]


def as_floating(x: Any) -> Tensor:
    """`as_tensor`, with bools and integers converted to the default floating dtype."""
    tensor = as_tensor(x)
    return tensor.astype(
        narrowed(floating_or_double(tensor.dtype), tensor.device.dtypes), copy=False
    )


def as_double(x: Tensor) -> Tensor:
    """`x` in the device's widest floating dtype of its kind."""
    return x.astype(narrowed(promote((x.dtype, FLOAT64)), x.device.dtypes), copy=False)


def finished(x: Tensor) -> Tensor:
    """A function's result, which it has put together by writes.

    A failed write only marks its target, whose contents can be read once the failure is raised.
    A copy has the failure for good, and moves no data.
    """
    return x.copy("K")


def index_dtype(x: Tensor) -> DType:
    """The dtype of indices on the device of `x`."""
    return narrowed(INT64, x.device.dtypes)


def check(x: Tensor) -> None:
    """Wait until the server has come to `x`, and raise its failure, if it has one."""
    x._device.session._ask(pb.Request(check=x._handle))


def mixed(op: str, one: Device, other: Device) -> DeviceError:
    if one.session is not other.session:
        return DeviceError(
            f"{op}: the tensors belong to different sessions ({one.session.url} and "
            f"{other.session.url}); move one with asarray(t.numpy(), device=other.device)"
        )
    return DeviceError(
        f"{op}: the tensors are on different devices, {one} and {other}; move one with to()"
    )


def freed(op: str) -> HandleError:
    return HandleError(f"{op}: the tensor has been freed")


def _new_tensor(device: Device, spec: Spec, storage: Storage, layout: Layout | None) -> Tensor:
    tensor = _allocate(Tensor)
    tensor._device = device
    tensor._spec = spec
    tensor._storage = storage
    tensor._layout = layout
    tensor._scalar = not spec.shape
    tensor._shared = tensor._history = tensor._place = tensor._grad = None
    tensor._is_parameter = False
    tensor._handle = next(device.session._handles)
    return tensor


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
    return _connect.resolve_device(None)


def _adopt(
    op: str, operands: Sequence[Any], device: Device | None, out: Tensor | None
) -> list[Any]:
    """The operands, with the arrays and lists among them uploaded to where the tensors are."""
    device = device or _device_among((*operands, out))
    adopted = []
    for x in operands:
        if type(x) is np.ndarray and not x.ndim and x.dtype.type in SCALAR_SPECS:
            x = x[()]
        if type(x) is not Tensor and type(x) not in SCALAR_SPECS:
            x = _transfer.from_host(x, None, device, op)
        adopted.append(x)
    return adopted
