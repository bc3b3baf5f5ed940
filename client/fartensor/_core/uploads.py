"""From the caller's memory to the server, in chunks and with no second full copy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor._core import axis_order, dlpack, transfer, views
from fartensor._core.prepare import check_dtype, prepare
from fartensor._core.session import Device
from fartensor._core.tensor import Tensor, new_storage, new_tensor
from fartensor._link import progress, traffic
from fartensor._link.untold import raise_failure
from fartensor_protos import dtypes
from fartensor_protos.chunks import chunks
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import ArgumentError, DTypeError, ScalarOverflowError, ShapeError
from fartensor_protos.leaving import is_left_to_numpy, left_to_numpy
from fartensor_protos.limits import MAX_QUEUED_UPLOAD_BYTES, MAX_SMALL_READ_BYTES
from fartensor_protos.spec import Shape, layout_of
from fartensor_protos.v1 import service_pb2 as pb

_ARITHMETIC = ("__array_ufunc__", "__array_function__", "__add__", "__mul__", "__eq__", "sum")


def from_memory(data: Any, dtype: DType | None, device: Device, order: str) -> Tensor:
    """A tensor with the values of anything that `np.asarray` takes, laid out in NumPy's `order`."""
    check_meaning(data)
    with np.errstate(all="ignore"):
        try:
            array = _as_array(data, dtype)
            if dtype is None:
                dtype = dtypes.as_dtype(array.dtype)
                if dtype not in device.dtypes and not _has_own_dtype(data):
                    dtype = dtypes.narrowed(dtype, device.dtypes)
                    array = np.asarray(array.tolist(), dtype).reshape(array.shape)  # Checks range.
        except OverflowError as error:
            raise ScalarOverflowError(error) from None
        except TypeError as error:
            refusal = DTypeError(f"cannot use this {type(data).__name__}: {error.args[0]}")
            raise (left_to_numpy(refusal) if is_left_to_numpy(error) else refusal) from None
        except ValueError as error:
            kind = ShapeError if "inhomogeneous" in str(error) else ArgumentError
            raise kind(error) from None
        check_dtype(device, dtype)
        axes = _order_for(array, order)
        if not axis_order.changes_anything(axes, array.shape):
            return _upload(array, dtype, device)
        return views.restored(_upload(array.transpose(axes), dtype, device), axes)


def blank(shape: Shape, dtype: DType, device: Device) -> Tensor:
    """Zeros, into which the link's `put_data` can write."""
    key = "zeros", (("shape", shape), ("dtype", dtypes.name_of(dtype))), False
    call, (spec,), _ = device._prepared.get(key) or prepare(device, key)
    tensor = new_tensor(device, spec, new_storage(device), None)
    device._link.tape.put(call, [tensor._operand], b"")
    return tensor


def plain(data: Any) -> Any:
    """Without any subclass of `ndarray`, for where NumPy too would take only the data."""
    return np.asarray(data) if isinstance(data, np.ndarray) else data


def check_meaning(data: object) -> None:
    """Refuse a subclass of `ndarray` that computes in its own way, as with a mask or with units."""
    kind = type(data)
    if kind is np.ndarray or not issubclass(kind, np.ndarray):
        return
    if any(getattr(kind, name) is not getattr(np.ndarray, name) for name in _ARITHMETIC):
        advice = "x.filled(value)" if hasattr(kind, "filled") else "numpy.asarray(x)"
        reason = (
            f"a {kind.__name__} has rules of its own, which a tensor would not follow; "
            f"pass {advice} if its plain values are meant"
        )
        raise left_to_numpy(DTypeError(reason))


def _order_for(array: NDArray[Any], order: str) -> axis_order.Axes:
    axes = tuple(range(array.ndim))
    if order == "K" and not array.flags.c_contiguous:
        return axis_order.for_results(array.ndim, layout_of(array.shape, array.strides, 0).strides)
    return axes[::-1] if order == "F" or (order == "A" and array.flags.fnc) else axes


def _has_own_dtype(data: Any) -> bool:
    """Whether the dtype was somebody's choice. That of numbers and lists is only a default."""
    return not isinstance(data, int | float | complex | np.generic | list | tuple | range)


def _as_array(data: Any, dtype: DType | None) -> NDArray[Any]:
    if isinstance(data, np.ndarray) and data.dtype.kind in "buifc":
        return np.asarray(data)  # It is converted chunk by chunk, as it is sent.
    try:
        return np.asarray(data, dtype)
    except TypeError:
        if isinstance(data, np.ndarray) or not hasattr(data, "__dlpack__"):
            raise
    return dlpack.to_array(data)  # PyTorch gives bfloat16, or what is on a GPU, only this way.


def _upload(array: NDArray[Any], dtype: DType, device: Device) -> Tensor:
    epoch = device._link.tape.epoch
    tensor = blank(array.shape, dtype, device)
    link, handle = device._link, tensor._storage.handle
    if tensor.nbytes <= MAX_QUEUED_UPLOAD_BYTES:
        if array.size:
            link.put_data(handle, 0, data := array.astype(dtype, copy=False).tobytes())
            if len(data) <= MAX_SMALL_READ_BYTES:
                tensor._storage.remember(data, epoch)
        return tensor

    allocated = link.request(pb.Request(check=handle))
    offset = 0
    meter = progress.Meter("uploading", tensor.nbytes, lambda: link.bytes_sent)
    with meter, traffic.as_one("upload", link):
        for chunk in chunks(array, dtype):
            if allocated.outcome is not None:  # Stop at a refusal, but do not wait for one.
                raise_failure(allocated.wait())
            link.put_data(handle, offset, chunk)
            offset += len(chunk)
            progress.refresh()
        # The queue holds views of the caller's memory, which must not change until they have left.
        transfer.check(tensor)
    return tensor
