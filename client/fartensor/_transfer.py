"""Data between the caller's memory and the server, in chunks and with no second full copy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor import _dispatch
from fartensor._device import Device
from fartensor._prepare import check_dtype
from fartensor._session import raise_failure
from fartensor._tensor import Tensor
from fartensor_protos import dtypes
from fartensor_protos.chunks import chunks, put_bytes
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import (
    ArgumentError,
    DTypeError,
    Error,
    ScalarOverflowError,
    ShapeError,
)
from fartensor_protos.limits import MAX_QUEUED_UPLOAD_BYTES
from fartensor_protos.v1 import service_pb2 as pb


def from_host(data: Any, dtype: DType | None, device: Device, op: str = "asarray") -> Tensor:
    """A tensor with the values of anything that `np.asarray` takes."""
    if isinstance(data, list | tuple) and Tensor in map(type, data):
        # The tensors among them need not come back to be joined.
        rows = [x if type(x) is Tensor else from_host(x, dtype, device, op) for x in data]
        joined = _dispatch.apply("stack", rows, device=device)
        joined._scalar = False
        return joined if dtype is None else joined.astype(dtype, copy=False)
    with np.errstate(all="ignore"):
        try:
            array = _as_array(data, dtype)
            if dtype is None:
                dtype = dtypes.as_dtype(array.dtype)
                if dtype not in device.dtypes and not _has_own_dtype(data):
                    dtype = dtypes.narrowed(dtype, device.dtypes)
                    array = np.asarray(array.tolist(), dtype).reshape(array.shape)  # Checks range.
        except OverflowError as error:
            raise ScalarOverflowError(f"{op}: {error}") from None
        except TypeError as error:
            raise DTypeError(f"{op}: cannot use this {type(data).__name__}: {error}") from None
        except ValueError as error:
            kind = ShapeError if "inhomogeneous" in str(error) else ArgumentError
            raise kind(f"{op}: {error}") from None
        check_dtype(device, op, dtype)
        try:
            return _upload(array, dtype, device)
        except Error as error:
            raise type(error)(str(error).replace("zeros:", f"{op}:", 1)) from None


def _has_own_dtype(data: Any) -> bool:
    """Whether the dtype was somebody's choice. That of numbers and lists is only a default."""
    return not isinstance(data, int | float | complex | np.generic | list | tuple | range)


def _as_array(data: Any, dtype: DType | None) -> NDArray[Any]:
    if isinstance(data, np.ndarray) and data.dtype.kind in "buifc":
        return np.asarray(data)  # It is converted chunk by chunk, as it is sent.
    return np.asarray(data, dtype)


def _upload(array: NDArray[Any], dtype: DType, device: Device) -> Tensor:
    params = (("shape", array.shape), ("dtype", dtypes.name_of(dtype)))
    tensor = _dispatch.apply("zeros", (), params, device)
    tensor._scalar = False
    session, handle = device.session, tensor._handle
    if tensor.nbytes <= MAX_QUEUED_UPLOAD_BYTES:
        if array.size:
            session._outbox.put_data(handle, 0, array.astype(dtype, copy=False).tobytes())
        return tensor

    allocated = session._outbox.request(pb.Request(check=handle))
    offset = 0
    for chunk in chunks(array, dtype):
        if allocated.outcome is not None:  # Stop at a refusal, but do not wait for one.
            raise_failure(allocated.wait())
        session._outbox.put_data(handle, offset, chunk)
        offset += len(chunk)
    # The queue holds views of the caller's memory, which must not change until they have left.
    _dispatch.check(tensor)
    return tensor


def to_host(tensor: Tensor, out: NDArray[Any] | None = None, *, peek: bool = False) -> NDArray[Any]:
    """The tensor's values, in `out` or in a new array. With `peek`, a failure stays unreported."""
    if not tensor._handle:
        raise _dispatch.freed("numpy")
    shape, dtype, _ = tensor._spec
    if out is not None:
        _check_out(out, tensor)
        if not out.flags.c_contiguous:
            np.copyto(out, to_host(tensor))
            return out
    result = out
    offset = 0

    def receive(data: memoryview) -> None:
        nonlocal result, offset
        if result is None:
            # Only now: if the tensor failed, its shape may be one that no machine could hold.
            result = np.empty(shape, dtype)
        put_bytes(result, offset, data)
        offset += len(data)

    request = pb.Request(read={"handle": tensor._handle, "peek": peek})
    tensor._device.session._ask(request, receive)
    return np.empty(shape, dtype) if result is None else result


def _check_out(out: object, tensor: Tensor) -> None:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise ArgumentError("numpy: out must be a writable NumPy array")
    if out.shape != tensor.shape:
        raise ShapeError(f"numpy: out has shape {out.shape}, but the tensor has {tensor.shape}")
    if out.dtype != tensor.dtype:
        raise DTypeError(f"numpy: out has dtype {out.dtype}, but the tensor has {tensor.dtype}")
