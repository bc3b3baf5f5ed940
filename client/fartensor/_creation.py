"""Functions that make tensors."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike

from fartensor import _connect, _dispatch, _dlpack, _placement, _transfer
from fartensor._autograd import recording
from fartensor._autograd.mode import no_grad
from fartensor._device import Device
from fartensor._prepare import params_of, plain
from fartensor._tensor import Operand, ShapeLike, Tensor
from fartensor_protos import dtypes
from fartensor_protos.errors import ArgumentError

DeviceLike: TypeAlias = Device | str | None

_Ignored: TypeAlias = Literal["C", "F", "A", "K"] | None
"""NumPy's `order`. A new tensor is always row-major, which changes none of its values."""


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    order: _Ignored = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor with the values of an array, a nested list, a number or a tensor.

    Data is uploaded, so later changes to it are not seen. Up to 1 MiB is copied into the queue.
    More is streamed from the caller's memory, and the call returns once the server has it.
    """
    if isinstance(obj, Tensor):
        wanted = obj.dtype if dtype is None else dtypes.as_dtype(dtype)
        if copy is False and wanted != obj.dtype:
            raise ArgumentError(f"asarray: {obj.dtype} cannot become {wanted} without a copy")
        if copy is False and _place(device, obj) is not obj.device:
            raise ArgumentError(f"asarray: the tensor cannot leave {obj.device} without a copy")
        return astype(obj, wanted, copy=bool(copy), device=device)
    if copy is False:
        raise ArgumentError("asarray: data cannot reach the server without a copy")
    return _transfer.from_host(
        obj,
        None if dtype is None else dtypes.as_dtype(dtype),
        _place(device, _dispatch.leading(obj)),
    )


def array(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: _Ignored = None,
    ndmin: int = 0,
    device: DeviceLike = None,
) -> Tensor:
    """`asarray`, except that it copies a tensor. Leading axes are added to make up `ndmin`."""
    x = asarray(obj, dtype, device=device, copy=copy)
    return x[(*[None] * (ndmin - x.ndim), ...)] if x.ndim < ndmin or x._scalar else x


def copy(x: Operand, /, order: _Ignored = None) -> Tensor:
    """A copy, made on the server."""
    return array(x)


def fromiter(values: Iterable[Any], /, dtype: DTypeLike, count: int = -1) -> Tensor:
    """A vector of the first `count` values, or of all."""
    return asarray(list(islice(values, None if count < 0 else count)), dtype)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor with the values of any library's array that has `__dlpack__`."""
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError("from_dlpack: data cannot reach the server without a copy")
    return asarray(_dlpack.to_array(x), device=device)


def astype(
    x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None
) -> Tensor:
    """`x` converted to `dtype`. With `copy=False`, a tensor that needs no change is returned."""
    x = x if isinstance(x, Tensor) else asarray(x, device=device)
    wanted, place = dtypes.as_dtype(dtype), _place(device, x)
    if place is not x.device:
        if x.dtype not in place.dtypes:
            x = astype(x, wanted, copy=False)
        return astype(_placement.to(x, place, "astype"), wanted, copy=False)
    if wanted != x.dtype:
        result = _dispatch.apply("astype", (x,), params_of(dtype=wanted))
    elif copy or not x._handle:
        result = _dispatch.apply("copy", (x,))
    else:
        return x
    result._scalar = x._scalar
    return result


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: _Ignored = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """A tensor of zeros, float64 by default."""
    return _create("zeros", (), device, shape=shape, dtype=dtype)


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: _Ignored = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """A tensor to be filled. It holds zeros, never what another session left in the memory."""
    return zeros(shape, dtype, device=device)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: _Ignored = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """A tensor of ones, float64 by default."""
    return full(shape, 1.0 if dtype is None else 1, dtype, device=device)


def full(
    shape: ShapeLike,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    order: _Ignored = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """A tensor filled with `fill_value`, and by default of its dtype."""
    if dtype is None and type(fill_value) is int and fill_value >= 1 << 63:
        dtype = dtypes.UINT64
    return _create("full", (fill_value,), device, shape=shape, dtype=dtype)


def zeros_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    order: _Ignored = None,
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """Zeros with, by default, the shape, dtype and device of `x`."""
    x = _dispatch.as_tensor(x)
    return zeros(*_like(x, shape, dtype), device=_place(device, x))


def empty_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    order: _Ignored = None,
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """`empty` with, by default, the shape, dtype and device of `x`."""
    return zeros_like(x, dtype, shape=shape, device=device)


def ones_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    order: _Ignored = None,
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """Ones with, by default, the shape, dtype and device of `x`."""
    return full_like(x, 1, dtype, shape=shape, device=device)


def full_like(
    x: Operand,
    /,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    order: _Ignored = None,
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """`fill_value` with, by default, the shape, dtype and device of `x`."""
    x = _dispatch.as_tensor(x)
    shape, dtype = _like(x, shape, dtype)
    return full(shape, fill_value, dtype, device=_place(device, x))


def _like(
    x: Tensor, shape: ShapeLike | None, dtype: DTypeLike | None
) -> tuple[ShapeLike, DTypeLike]:
    return x.shape if shape is None else shape, x.dtype if dtype is None else dtype


def arange(
    start: float = 0,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """Values from `start` up to, but not including, `stop`. With one argument, that is `stop`."""
    given = (0, start, step) if stop is None else (start, stop, step)
    with no_grad():
        first, end, stride = map(plain, given, ("start", "stop", "step"))
    device = _place(device)
    if dtype is None:
        # Settled here because 1 == 1.0, so that the two would share a cached answer.
        whole = float not in (type(first), type(end), type(stride))
        dtype = dtypes.narrowed(dtypes.INT64 if whole else dtypes.FLOAT64, device.dtypes)
    values = _create("arange", (), device, start=first, stop=end, step=stride, dtype=dtype)
    return recording.record_opaque("arange", given[::2], values)


@overload
def linspace(
    start: Operand,
    stop: Operand,
    num: int = ...,
    endpoint: bool = ...,
    *,
    dtype: DTypeLike | None = ...,
    device: DeviceLike = ...,
) -> Tensor: ...
@overload
def linspace(
    start: Operand,
    stop: Operand,
    num: int = ...,
    endpoint: bool = ...,
    *,
    retstep: Literal[True],
    dtype: DTypeLike | None = ...,
    device: DeviceLike = ...,
) -> tuple[Tensor, Tensor]: ...
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    *,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`; with `retstep`, their spacing too."""
    values = _create("linspace", (start, stop), device, num=num, endpoint=endpoint, dtype=dtype)
    if not retstep:
        return values
    span = _dispatch.as_floating(_dispatch.apply("subtract", (stop, start), device=values.device))
    return values, span / (num - endpoint if num > endpoint else np.nan)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """A matrix with ones on diagonal `k`, and zeros elsewhere."""
    return _create("eye", (), device, n_rows=N, n_cols=M, k=_diagonal(k), dtype=dtype)


def tril(x: Operand, /, k: int = 0) -> Tensor:
    """The matrices of `x`, with zeros above diagonal `k`."""
    return _dispatch.apply("tril", (x,), params_of(k=_diagonal(k)))


def triu(x: Operand, /, k: int = 0) -> Tensor:
    """The matrices of `x`, with zeros below diagonal `k`."""
    return _dispatch.apply("triu", (x,), params_of(k=_diagonal(k)))


def _diagonal(k: int) -> int:
    """All diagonals outside a matrix are alike, so one past 64 bits need not be refused."""
    return max(-sys.maxsize, min(k, sys.maxsize)) if type(k) is int else k


def _create(op: str, operands: tuple[Any, ...], device: DeviceLike, **params: object) -> Tensor:
    result = _dispatch.apply(op, operands, params_of(**params), _place(device, *operands))
    result._scalar = False
    return result


def _place(device: DeviceLike, *beside: object) -> Device:
    """The device asked for; by default that of the first tensor in `beside`, or the current one."""
    for x in beside:
        if isinstance(x, Tensor):
            return _connect.resolve_device(x.device if device is None else device, x.device.session)
    return _connect.resolve_device(device)
