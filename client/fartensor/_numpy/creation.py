"""Functions that make tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from functools import partial
from itertools import islice
from typing import Any, Literal, TypeAlias, cast, overload

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import (
    axis_order,
    connections,
    dimensions,
    dlpack,
    hooks,
    recorder,
    uploads,
    views,
)
from fartensor._core.axis_order import Axes, Order
from fartensor._core.prepare import params_of, plain
from fartensor._core.session import Device
from fartensor._core.tensor import (
    Flattened,
    Operand,
    ShapeLike,
    Tensor,
    handle_of,
    is_scalar,
    layout_of,
    set_scalar,
    spec_of,
    storage_of,
)
from fartensor._numpy import datatypes, precision
from fartensor_protos import dtypes
from fartensor_protos.errors import ArgumentError, ShapeError, quote
from fartensor_protos.leaving import left_to_numpy
from fartensor_protos.spec import Shape, is_row_major

__all__ = [
    "arange", "array", "asanyarray", "asarray", "asarray_chkfinite", "astype", "copy", "empty",
    "empty_like", "eye", "from_dlpack", "fromiter", "full", "full_like", "linspace", "ones",
    "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip

DeviceLike: TypeAlias = Device | str | None

_UNCOUNTED = complex, date, timedelta, np.datetime64, np.timedelta64


def asarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: object = None,
) -> Tensor:
    """A tensor with the values of an array, a nested list, a number or a tensor.

    Data is uploaded, so later changes to it are not seen. Up to 1 MiB is copied into the queue.
    More is streamed from the caller's memory, and the call returns once the server has it.
    """
    device = _like_device(device, like)
    if isinstance(a, Flattened):
        a = a.base.reshape(-1)
    if not isinstance(a, Tensor):
        if copy is False:
            raise ArgumentError("data cannot reach the server without a copy")
        is_own = dtype is None or dtype is getattr(a, "dtype", None)
        wanted = None if is_own else dtypes.as_asked(dtype)
        place, letter = (_place(device, recorder.leading(a)), axis_order.letter(order, "K"))
        return recorder.from_host(uploads.plain(a), wanted, place, order=letter)
    wanted = a.dtype if dtype is None else dtypes.as_dtype(dtype)
    letter = axis_order.letter(order, "K")
    if copy is False and wanted != a.dtype:
        raise ArgumentError(f"{a.dtype} cannot become {wanted} without a copy")
    if copy is False and _place(device, a) is not a.device:
        raise ArgumentError(f"the tensor cannot leave {a.device} without a copy")
    if copy is False and letter in "CF" and not _lies_in(a, letter):
        raise ArgumentError(f"the tensor cannot take order {letter!r} without a copy")
    if letter == "A" and not copy:
        order = "K"
    return convert("asarray", a, wanted, order, bool(copy), device)


def asanyarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: object = None,
) -> Tensor:
    """`asarray`, except that a masked array or a matrix is refused, as it could not stay one."""
    uploads.check_meaning(a)
    return asarray(a, dtype, order, device=device, copy=copy, like=like)


def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Order | None = None,
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
    like: Any = None,
    device: DeviceLike = None,
) -> Tensor:
    """`asarray`, except that it copies a tensor. Leading axes are added to make up `ndmin`."""
    make = asanyarray if subok else asarray
    x = make(object, dtype, order, device=device, copy=copy, like=like)
    if 0 < ndmax < x.ndim:
        raise ShapeError(f"shape {x.shape} has more than {ndmax} axes")
    return x[(*[None] * (ndmin - x.ndim), ...)] if x.ndim < ndmin or is_scalar(x) else x


def asarray_chkfinite(
    a: Operand, dtype: DTypeLike | None = None, order: Order | None = None
) -> Tensor:
    """`asarray`, unless there is a NaN or an infinity. It waits."""
    x = asarray(a, dtype, order)
    if not recorder.apply("isfinite", (x,)).all():
        raise ArgumentError("there must be no NaN and no infinity")
    return x


def copy(a: Operand, order: Order | None = None, subok: bool = False) -> Tensor:
    """A copy, made on the server."""
    return array(a, order=order, subok=subok)


def fromiter(
    iter: Iterable[Any], dtype: DTypeLike, count: int = -1, *, like: object = None
) -> Tensor:
    """A vector of the first `count` values, or of all."""
    wanted, device = dtypes.as_dtype(dtype), _like_device(None, like)
    taken = list(islice(iter, None if count < 0 else count))
    if len(taken) < count:
        raise ArgumentError(f"count is {count}, but there are only {len(taken)} values")
    return asarray(taken, wanted, device=device)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor with the values of any library's array that has `__dlpack__`."""
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError("data cannot reach the server without a copy")
    return asarray(dlpack.to_array(x), device=device)


def astype(
    x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None
) -> Tensor:
    """`x` converted to `dtype`. With `copy=False`, a tensor that needs no change is returned."""
    x = x if isinstance(x, Tensor) else asanyarray(x, device=device)
    return convert("astype", x, dtype, "K", copy, device)


def convert(
    op: str, x: Tensor, dtype: DTypeLike, order: Order | None, copy: bool, device: DeviceLike
) -> Tensor:
    """`x` with this dtype, layout and device. Unless `copy`, that may be `x` itself."""
    wanted, place, letter = (
        dtypes.as_dtype(dtype),
        _place(device, x),
        axis_order.letter(order, "K"),
    )
    if place is not x.device:
        if x.dtype not in place.dtypes:
            x = astype(x, wanted, copy=False)
        return convert(op, recorder.to(x, place), wanted, order, False, None)
    if wanted != x.dtype:
        return recorder.converted(x, letter, wanted)
    if copy or not handle_of(x) or not _lies_in(x, letter):
        return recorder.converted(x, letter)
    return x


def _lies_in(x: Tensor, order: str) -> bool:
    return (
        order == "K"
        or (order != "F" and is_row_major(spec_of(x), layout_of(x)))
        or (order != "C" and axis_order.is_column_major(spec_of(x), layout_of(x)))
    )


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Tensor:
    """A tensor of zeros, float64 by default."""
    device = _like_device(device, like)
    return _new(lambda s: _create("zeros", (), device, shape=s, dtype=dtype), shape, order)


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Tensor:
    """A tensor to be filled. It holds zeros, never what another session left in the memory."""
    return zeros(shape, dtype, order, device=device, like=like)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Tensor:
    """A tensor of ones, float64 by default."""
    return full(shape, 1.0 if dtype is None else 1, dtype, order, device=device, like=like)


def full(
    shape: ShapeLike,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Tensor:
    """A tensor filled with `fill_value`, and by default of its dtype."""
    device = _like_device(device, like)
    if dtype is None and type(fill_value) is int and fill_value >= 1 << 63:
        dtype = dtypes.UINT64
    fill = uploads.plain(fill_value)
    if order is not None and datatypes.ndim(fill):
        letter = axis_order.letter(order, "C", "CF")
        return asarray(full(shape, fill, dtype, device=device), order=cast(Order, letter))
    return _new(lambda s: _create("full", (fill,), device, shape=s, dtype=dtype), shape, order)


def zeros_like(
    a: Operand,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """Zeros with, by default, the shape, dtype and device of `a`."""
    return _like(zeros, a, dtype, order, shape, device)


def empty_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """`empty` with, by default, the shape, dtype and device of `x`."""
    return zeros_like(x, dtype, order, shape=shape, device=device)


def ones_like(
    a: Operand,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """Ones with, by default, the shape, dtype and device of `a`."""
    return full_like(a, 1, dtype, order, shape=shape, device=device)


def full_like(
    a: Operand,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """`fill_value` with, by default, the shape, dtype and device of `a`."""
    if datatypes.ndim(fill_value):
        blank = zeros_like(a, dtype, order, shape=shape, device=device)
        return recorder.finished(blank.copy_(fill_value))
    return _like(partial(full, fill_value=fill_value), a, dtype, order, shape, device)


def _like(
    make: Callable[..., Tensor],
    x: Operand,
    dtype: DTypeLike | None,
    order: Order | None,
    shape: ShapeLike | None,
    device: DeviceLike,
) -> Tensor:
    """What `make` gives for the shape, dtype and device that `x` suggests, laid out like it."""
    x, letter = recorder.as_tensor(x), axis_order.letter(order, "K")
    lengths = x.shape if shape is None else dimensions.integers("shape", shape)
    axes = axis_order.for_copy(letter, spec_of(x), layout_of(x))
    if len(lengths) != x.ndim:
        by_columns = letter == "F" or (letter == "A" and list(axes) != sorted(axes))
        axes = tuple(range(len(lengths)))[:: -1 if by_columns else 1]
    options = {"dtype": x.dtype if dtype is None else dtype, "device": _place(device, x)}
    result = _laid_out(partial(make, **options), lengths, axes)
    return views.doubt(result) if letter in "AK" and storage_of(x).unlike_numpy else result


def _new(make: Callable[[Any], Tensor], shape: ShapeLike, order: Order | None) -> Tensor:
    if axis_order.letter(order, "C", "CF") == "C":
        return make(shape)
    lengths = dimensions.integers("shape", shape)
    return _laid_out(make, lengths, tuple(reversed(range(len(lengths)))))


def _laid_out(make: Callable[[Any], Tensor], shape: Shape, axes: Axes) -> Tensor:
    """A tensor of `shape` whose axes lie in this order. `make` gives a row-major one of any."""
    if not axis_order.changes_anything(axes, shape):
        return make(shape)
    return views.restored(make(tuple([shape[axis] for axis in axes])), axes)


def arange(
    start: float = 0,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Tensor:
    """Values from `start` up to, but not including, `stop`. With one argument, that is `stop`."""
    device = _like_device(device, like)
    given = (0, start, step) if stop is None else (start, stop, step)
    if dtype is not None:
        dtypes.as_dtype(dtype)
    if any(isinstance(x, _UNCOUNTED) for x in given):
        raise left_to_numpy(ArgumentError(f"counts in real numbers, not {quote(given)}"))
    with hooks.observer.paused():
        first, end, stride = map(plain, given, ("start", "stop", "step"))
    device = _place(device)
    if dtype is None:
        # Settled here because 1 == 1.0, so that the two would share a cached answer.
        whole = float not in (type(first), type(end), type(stride))
        dtype = dtypes.narrowed(dtypes.INT64 if whole else dtypes.FLOAT64, device.dtypes)
    values = _create("arange", (), device, start=first, stop=end, step=stride, dtype=dtype)
    return hooks.observer.after_function("arange", given[::2], values)


@overload
def linspace(
    start: Operand,
    stop: Operand,
    num: int = ...,
    endpoint: bool = ...,
    retstep: Literal[False] = ...,
    dtype: DTypeLike | None = ...,
    axis: int = ...,
    *,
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
    axis: int = ...,
    device: DeviceLike = ...,
) -> tuple[Tensor, Tensor]: ...
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`; with `retstep`, their spacing too."""
    values = _create("linspace", (start, stop), device, num=num, endpoint=endpoint, dtype=dtype)
    values = with_first_axis_at(values, axis)
    if not retstep:
        return values
    span = precision.as_floating(recorder.apply("subtract", (stop, start), device=values.device))
    return values, span / (num - endpoint if num > endpoint else np.nan)


def with_first_axis_at(x: Tensor, axis: int) -> Tensor:
    place = dimensions.axis_of(axis, x.ndim)
    return x.transpose(*range(1, place + 1), 0, *range(place + 1, x.ndim)) if place else x


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Tensor:
    """A matrix with ones on diagonal `k`, and zeros elsewhere."""
    device = _like_device(device, like)
    matrix = _create("eye", (), device, n_rows=N, n_cols=M, k=_diagonal(k), dtype=dtype)
    return matrix if axis_order.letter(order, "C", "CF") == "C" else matrix.copy("F")


def tril(m: Operand, k: int = 0) -> Tensor:
    """The matrices of `m`, with zeros above diagonal `k`."""
    return recorder.apply("tril", (m,), params_of(k=_diagonal(k)))


def triu(m: Operand, k: int = 0) -> Tensor:
    """The matrices of `m`, with zeros below diagonal `k`."""
    return recorder.apply("triu", (m,), params_of(k=_diagonal(k)))


def _diagonal(k: int) -> int:
    """All diagonals outside a matrix are alike, so one past 64 bits need not be refused."""
    return max(-sys.maxsize, min(k, sys.maxsize)) if type(k) is int else k


def _create(op: str, operands: tuple[Any, ...], device: DeviceLike, **params: object) -> Tensor:
    result = recorder.apply(op, operands, params_of(**params), _place(device, *operands))
    return set_scalar(result, False)


def _place(device: DeviceLike, *beside: object) -> Device:
    """The device asked for; by default that of the first tensor in `beside`, or the current one."""
    for x in beside:
        if isinstance(x, Tensor):
            return connections.resolve_device(
                x.device if device is None else device, x.device.session
            )
    return connections.resolve_device(device)


def _like_device(device: DeviceLike, like: object) -> DeviceLike:
    if like is None or device is not None:
        return device
    if not isinstance(like, Tensor):
        raise left_to_numpy(ArgumentError(f"like must be a Tensor, not {type(like).__name__}"))
    return like.device
