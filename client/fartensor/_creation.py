"""Functions that make tensors."""

from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

from fartensor import _connect, _dispatch, _placement, _transfer
from fartensor._device import Device
from fartensor._prepare import params_of, plain
from fartensor._tensor import Operand, ShapeLike, Tensor
from fartensor_protos import dtypes
from fartensor_protos.errors import ArgumentError, quote

DeviceLike: TypeAlias = Device | str | None


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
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
    first = obj[0] if isinstance(obj, list | tuple) and obj else None
    return _transfer.from_host(
        obj, None if dtype is None else dtypes.as_dtype(dtype), _place(device, first)
    )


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


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """A tensor of zeros, float64 by default."""
    return _create("zeros", (), device, shape=shape, dtype=dtype)


def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """A tensor to be filled. It holds zeros, never what another session left in the memory."""
    return zeros(shape, dtype, device=device)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """A tensor of ones, float64 by default."""
    return full(shape, 1.0 if dtype is None else 1, dtype, device=device)


def full(
    shape: ShapeLike,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """A tensor filled with `fill_value`, and by default of its dtype."""
    if dtype is None and type(fill_value) is int and fill_value >= 1 << 63:
        dtype = dtypes.UINT64
    return _create("full", (fill_value,), device, shape=shape, dtype=dtype)


def zeros_like(
    x: Operand, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    """Zeros with the shape of `x`, and by default its dtype and device."""
    x = _dispatch.as_tensor(x)
    return zeros(x.shape, x.dtype if dtype is None else dtype, device=_place(device, x))


def empty_like(
    x: Operand, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    """`empty` with the shape of `x`, and by default its dtype and device."""
    return zeros_like(x, dtype, device=device)


def ones_like(
    x: Operand, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    """Ones with the shape of `x`, and by default its dtype and device."""
    return full_like(x, 1, dtype, device=device)


def full_like(
    x: Operand, /, fill_value: Operand, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    """`fill_value` with the shape of `x`, and by default its dtype and device."""
    x = _dispatch.as_tensor(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype, device=_place(device, x))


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
    first, end, stride = map(plain, given, ("start", "stop", "step"))
    device = _place(device)
    if dtype is None:
        # Settled here because 1 == 1.0, so that the two would share a cached answer.
        whole = float not in (type(first), type(end), type(stride))
        dtype = dtypes.narrowed(dtypes.INT64 if whole else dtypes.FLOAT64, device.dtypes)
    return _create("arange", (), device, start=first, stop=end, step=stride, dtype=dtype)


def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`."""
    return _create("linspace", (start, stop), device, num=num, endpoint=endpoint, dtype=dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """A matrix with ones on diagonal `k`, and zeros elsewhere."""
    return _create("eye", (), device, n_rows=n_rows, n_cols=n_cols, k=k, dtype=dtype)


def tril(x: Operand, /, k: int = 0) -> Tensor:
    """The matrices of `x`, with zeros above diagonal `k`."""
    return _dispatch.apply("tril", (x,), params_of(k=k))


def triu(x: Operand, /, k: int = 0) -> Tensor:
    """The matrices of `x`, with zeros below diagonal `k`."""
    return _dispatch.apply("triu", (x,), params_of(k=k))


def meshgrid(*arrays: Operand, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """Coordinate grids from coordinate vectors. With "xy", the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"meshgrid: indexing must be 'xy' or 'ij', not {quote(indexing)}")
    vectors = [_dispatch.as_tensor(x) for x in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [vectors[axis].size for axis in axes]
    return tuple(
        full(shape, x.reshape([x.size if i == axis else 1 for i in range(len(shape))]))
        for x, axis in zip(vectors, axes, strict=True)
    )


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
