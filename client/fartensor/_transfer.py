"""Data between the caller's memory and the server, in chunks and with no second full copy."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor import _arranging, _axis_order, _dispatch, _dlpack, _flat, _progress, _traffic
from fartensor._autograd import recording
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
from fartensor_protos.limits import CHUNK_BYTES, MAX_QUEUED_UPLOAD_BYTES, MAX_RANK
from fartensor_protos.spec import layout_of
from fartensor_protos.v1 import service_pb2 as pb

_UNMETERED = nullcontext()
_ARITHMETIC = ("__array_ufunc__", "__array_function__", "__add__", "__mul__", "__eq__", "sum")


def from_host(
    data: Any, dtype: DType | None, device: Device, op: str = "asarray", order: str = "K"
) -> Tensor:
    """A tensor with the values of anything that `np.asarray` takes, laid out in NumPy's `order`."""
    check_meaning(op, data)
    if isinstance(data, _flat.Flat):
        return data.copy().astype(data.base.dtype if dtype is None else dtype, copy=False)
    if holds_tensor(data):
        # The tensors among them need not come back to be joined.
        rows = [x if type(x) is Tensor else from_host(x, dtype, device, op) for x in data]
        joined = _dispatch.apply("stack", rows, device=device, arranged=True)
        joined._scalar = False
        return joined.astype(
            joined.dtype if dtype is None else dtype, "F" if order == "F" else "C", copy=False
        )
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
            axes = _order_for(array, order)
            if not _axis_order.changes_anything(axes, array.shape):
                return _upload(array, dtype, device)
            return _arranging.restored(_upload(array.transpose(axes), dtype, device), axes)
        except Error as error:
            raise type(error)(str(error).replace("zeros:", f"{op}:", 1)) from None


def plain(data: Any) -> Any:
    """Without any subclass of `ndarray`, for where NumPy too would take only the data."""
    return np.asarray(data) if isinstance(data, np.ndarray) else data


def check_meaning(op: str, data: object) -> None:
    """Refuse a subclass of `ndarray` that computes in its own way, as with a mask or with units."""
    kind = type(data)
    if kind is np.ndarray or not issubclass(kind, np.ndarray):
        return
    if any(getattr(kind, name) is not getattr(np.ndarray, name) for name in _ARITHMETIC):
        advice = "x.filled(value)" if hasattr(kind, "filled") else "numpy.asarray(x)"
        raise DTypeError(
            f"{op}: a {kind.__name__} has rules of its own, which a tensor would not follow; "
            f"pass {advice} if its plain values are meant"
        )


def _order_for(array: NDArray[Any], order: str) -> _axis_order.Axes:
    axes = tuple(range(array.ndim))
    if order == "K" and not array.flags.c_contiguous:
        return _axis_order.for_results(array.ndim, layout_of(array.shape, array.strides, 0).strides)
    return axes[::-1] if order == "F" or (order == "A" and array.flags.fnc) else axes


def holds_tensor(data: Any, depth: int = MAX_RANK) -> bool:
    """Whether `data` is a list, perhaps of lists, with a tensor in it."""
    if not (depth and isinstance(data, list | tuple)):
        return False
    kinds = set(map(type, data))
    nested = not kinds.isdisjoint((list, tuple))
    return Tensor in kinds or (nested and any(holds_tensor(row, depth - 1) for row in data))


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
    return _dlpack.to_array(data)  # PyTorch gives bfloat16, or what is on a GPU, only this way.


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
    meter = _progress.Meter("uploading", tensor.nbytes, lambda: session._transport.bytes_sent)
    with meter, _traffic.as_one("upload", session):
        for chunk in chunks(array, dtype):
            if allocated.outcome is not None:  # Stop at a refusal, but do not wait for one.
                raise_failure(allocated.wait())
            session._outbox.put_data(handle, offset, chunk)
            offset += len(chunk)
            _progress.refresh()
        # The queue holds views of the caller's memory, which must not change until they have left.
        _dispatch.check(tensor)
    return tensor


def to_host(tensor: Tensor, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """The tensor's values, in `out` or in a new array."""
    if out is not None:
        _check_out(out, tensor)
        if not out.flags.c_contiguous:
            np.copyto(out, to_host(tensor))
            return out
    download = _Download(tensor, out, peek=False)
    with _metered([download], tensor.nbytes):
        tensor._device.session._ask(download.request, download.receive)
    return download.result()


def fetch(*tensors: Tensor) -> tuple[NDArray[Any], ...]:
    """The values of several tensors, in one round trip."""
    for x in tensors:
        if not isinstance(x, Tensor):
            raise ArgumentError(f"fetch: give each tensor as an argument, not a {type(x).__name__}")
        recording.check_readable("fetch", x)
    return _read_all(tensors, report=True)


def peek(*tensors: Tensor) -> tuple[NDArray[Any], ...]:
    """`fetch`, except that a failure which it raises does not count as reported."""
    return _read_all(tensors, report=False)


def _read_all(tensors: Sequence[Tensor], *, report: bool) -> tuple[NDArray[Any], ...]:
    # They only peek, so that the one failure which is raised is the only one to count as reported.
    downloads = [_Download(x, None, peek=True) for x in tensors]
    tickets = []
    try:
        for x, download in zip(tensors, downloads, strict=True):
            tickets.append(x._device.session._outbox.request(download.request, download.receive))
        sessions = {x._device.session for x in tensors}
        for session in sessions:
            session._round_trips += 1
        meter = _metered(downloads, sum([x.nbytes for x in tensors]))
        with meter, _traffic.as_one("read", *sessions):
            for x, ticket in zip(tensors, tickets, strict=True):
                reply = ticket.wait()
                if report and reply.HasField("error"):
                    _dispatch.check(x)
                raise_failure(reply)
                _progress.refresh()
    finally:
        for ticket in tickets:
            ticket.abandon()
    return tuple([download.result() for download in downloads])


def _metered(downloads: list[_Download], nbytes: int) -> AbstractContextManager[object]:
    if nbytes <= CHUNK_BYTES:  # It comes in one piece.
        return _UNMETERED
    return _progress.Meter("downloading", nbytes, lambda: sum(x.received for x in downloads))


class _Download:
    """The request for a tensor's values, and the array that its replies fill."""

    def __init__(self, tensor: Tensor, out: NDArray[Any] | None, peek: bool) -> None:
        if not tensor._handle:
            raise _dispatch.freed("numpy")
        self.request = pb.Request()
        read = self.request.read  # Quicker than building it from keywords.
        read.handle, read.peek = tensor._handle, peek
        self._spec, self._array, self.received = tensor._spec, out, 0

    def receive(self, data: memoryview) -> None:
        if self._array is None and len(data) == self._spec.nbytes:
            self._array = np.ndarray(self._spec.shape, self._spec.dtype, data).copy()
        else:
            put_bytes(self.result(), self.received, data)
        self.received += len(data)

    def result(self) -> NDArray[Any]:
        if self._array is None:
            # Only now: if the tensor failed, its shape may be one that no machine could hold.
            self._array = np.empty(self._spec.shape, self._spec.dtype)
        return self._array


def _check_out(out: object, tensor: Tensor) -> None:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise ArgumentError("numpy: out must be a writable NumPy array")
    if out.shape != tensor.shape:
        raise ShapeError(f"numpy: out has shape {out.shape}, but the tensor has {tensor.shape}")
    if out.dtype != tensor.dtype:
        raise DTypeError(f"numpy: out has dtype {out.dtype}, but the tensor has {tensor.dtype}")
