"""Functions that read and write the elements at given indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from fartensor._core import chained, dimensions, hooks, recorder, views
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import (
    creation,
    datatypes,
    indexing,
    joining,
    keys,
    manipulation,
    masks,
    on_host,
    precision,
)
from fartensor._numpy.outputs import Casting, check_cast, deliver, target_of
from fartensor_protos.dtypes import can_hold, check_can_hold, narrowed
from fartensor_protos.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError, quote
from fartensor_protos.ops.arguments import choice

__all__ = [
    "compress", "copyto", "extract", "fill_diagonal", "piecewise", "place", "put", "put_along_axis",
    "putmask", "scatter_add", "select", "take", "take_along_axis",
]  # fmt: skip

Mode: TypeAlias = Literal["raise", "wrap", "clip"]


def take(
    a: Operand,
    indices: Operand,
    axis: int | None = None,
    out: Tensor | None = None,
    mode: Mode = "raise",
) -> Tensor:
    """The elements at `indices` along an axis; with no axis, those of the flattened tensor.

    If an index is out of range, reading the result raises `OutOfRangeError`, unless `mode` says to
    wrap it around or to clip it.
    """
    a, axis = dimensions.along_or_flat(recorder.as_tensor(a, beside=indices), axis)
    chosen = _by_mode(indices, a, a.shape[axis], mode)
    return deliver(recorder.apply("take", (a, chosen), params_of(axis=axis or None)), out)


def _by_mode(indices: Operand, x: Tensor, length: int, mode: Mode) -> Any:
    chosen = keys.index_array(indices, x)
    if choice("mode", mode, get_args(Mode)) != "raise" or chosen.dtype == bool:
        chosen = chosen.astype(precision.index_dtype(x))
    if mode == "raise" or not length:
        return chosen
    return chosen % length if mode == "wrap" else chosen.clip(0, length - 1)


def take_along_axis(arr: Operand, indices: Operand, axis: int | None = -1) -> Tensor:
    """From each lane of an axis, the elements at that lane's `indices`, such as `argsort` gives."""
    arr, indices = recorder.as_tensors(arr, indices)
    arr = arr.reshape(-1) if axis is None else arr
    return arr[lanes(arr, indices, axis or 0)]


def put_along_axis(arr: Tensor, indices: Operand, values: Operand, axis: int | None) -> None:
    """Write `values` to the elements that `take_along_axis` would read."""
    if _is_written_on_host(np.put_along_axis, arr, indices, values, axis):
        return
    chained.check_held(arr)
    places = recorder.as_tensor(indices, beside=arr)
    if axis is None:
        (places,) = lanes(arr.reshape(-1), places, 0)
        arr[masks.unravelled(places.astype(precision.index_dtype(arr)), arr.shape)] = values
    else:
        arr[lanes(arr, places, axis)] = values


def put(a: Tensor, ind: Operand, v: Operand, mode: Mode = "raise") -> None:
    """Write `v`, over and over if they are few, at positions in the flattened tensor."""
    if _is_written_on_host(np.put, a, ind, v, mode):
        return
    chained.check_held(a)
    places = recorder.as_tensor(_by_mode(ind, a, a.size, mode), beside=a).reshape(-1)
    if datatypes.size(v):
        target = manipulation.atleast_1d(a)
        target[masks.unravelled(places, target.shape)] = _cycled(v, a, places.size)


def place(arr: Tensor, mask: Operand, vals: Operand) -> None:
    """Write `vals` in turn, over and over, to the elements where `mask` is true. It waits."""
    if _is_written_on_host(np.place, arr, mask, vals):
        return
    chained.check_held(arr)
    places = masks.flatnonzero(_mask_for(arr, mask))
    if places.size and not datatypes.size(vals):
        raise ArgumentError("there are no values to place")
    put(arr, places, vals)


def putmask(a: Tensor, /, mask: Operand, values: Operand) -> None:
    """Where `mask` is true, write the element of `values` that is at the same flat position."""
    if _is_written_on_host(np.putmask, a, mask, values):
        return
    chained.check_held(a)
    chosen = _mask_for(a, mask)
    if isinstance(values, Tensor):
        check_cast(values.dtype, a.dtype, "safe")
    if datatypes.size(values):
        cycled = manipulation.resize(creation.asarray(values, a.dtype, like=a), a.shape)
        recorder.apply("where", (chosen, cycled, a), out=a)


def _mask_for(x: Tensor, given: Operand) -> Tensor:
    mask = recorder.as_tensor(given, beside=x)
    if mask.size != x.size:
        raise ShapeError(f"a mask of shape {mask.shape} does not suit {x.shape}")
    return mask.reshape(x.shape)


def scatter_add(x: Tensor, indices: Any, values: Operand) -> Tensor:
    """`x[indices] += values`, in which an index that repeats adds each time. Gives `x`.

    It is NumPy's `add.at`, which works too.
    """
    combine_at("add", x, indices, values)
    return x


def combine_at(op: str, x: Tensor, key: Any, values: Operand) -> None:
    check_combinable(x, values)
    indexing.scatter(x, key, values, op)


def check_combinable(x: Tensor, values: Operand) -> None:
    """The values are converted before they are combined, so that must not round them off."""
    target_of(x)
    if isinstance(values, Tensor) or recorder.holds_tensor(values):
        check_can_hold(x.dtype, recorder.as_tensor(values, beside=x).dtype)
        return
    given = np.asarray(values)
    if given.dtype.kind in "biufc" and not (given.dtype.kind in "iu" and x.dtype.kind in "iu"):
        with np.errstate(all="ignore"):
            if not (can_hold(x.dtype, given.dtype) or (given.real.astype(x.dtype) == given).all()):
                raise DTypeError(
                    f"{quote(values)} would be rounded to {x.dtype} first; convert the "
                    "tensor or the values with astype"
                )


def compress(
    condition: Operand, a: Operand, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """The slices along an axis for which `condition` is true."""
    condition, a = recorder.as_tensors(condition, a)
    if condition.ndim != 1:
        raise ShapeError(f"a condition of shape {condition.shape} is not a vector")
    return take(a, masks.flatnonzero(condition), axis, out)


def extract(condition: Operand, arr: Operand) -> Tensor:
    """`compress` of both, flattened."""
    return compress(recorder.as_tensor(condition, beside=arr).reshape(-1), arr)


def piecewise(x: Operand, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Tensor:
    """For each condition, a number or a function of the elements for which it holds.

    A later condition wins. One more function is for the elements of none; else they give zero.
    """
    x = recorder.as_tensor(x)
    is_one = datatypes.isscalar(condlist) or (x.ndim and not datatypes.ndim(condlist[0]))
    conditions = [creation.asarray(c, bool, like=x) for c in ([condlist] if is_one else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~joining.stack(conditions).any(0))
    if len(funclist) != len(conditions):
        raise ArgumentError(f"{len(funclist)} functions do not suit {len(conditions)} conditions")
    result = creation.zeros_like(x)
    for holds, function in zip(conditions, funclist, strict=True):
        if not callable(function):
            result[holds] = function
        elif (chosen := x[holds]).size:
            result[holds] = function(chosen, *args, **kw)
    return recorder.finished(result)


def select(
    condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Operand = 0
) -> Tensor:
    """For each element, the choice whose condition is the first to hold."""
    if not 0 < len(condlist) == len(choicelist):
        raise ArgumentError("give as many choices as conditions, and at least one")
    tensors = recorder.as_tensors(*condlist, *choicelist, default)
    conditions = tensors[: len(condlist)]
    if wrong := [x.dtype for x in conditions if x.dtype != bool]:
        raise DTypeError(f"conditions must be bools, not {wrong[0]}")
    choices = datatypes.weak_or_else([*choicelist, default], tensors[len(condlist) :])
    # Python's numbers adopt the dtype of all the choices, not just of the one beside them.
    dtype = narrowed(datatypes.result_type(*choices), tensors[0].device.dtypes)
    result = creation.asarray(choices.pop(), dtype, device=tensors[0].device)
    for condition, chosen in zip(conditions[::-1], choices[::-1], strict=True):
        result = masks.where(condition, chosen, result)
    return views.doubt_unless_plain(result, *tensors)


def copyto(
    dst: Tensor, src: Operand, casting: Casting = "same_kind", where: Operand = True
) -> None:
    """`dst[...] = src`, where `where` is true. By default, floats are not cut down to integers."""
    if _is_written_on_host(np.copyto, dst, src, casting, where):
        return
    chained.check_held(dst)
    if type(src) in (int, float, complex):  # It adopts the dtype, if that is of its kind.
        check_cast(datatypes.result_type(dst.dtype, src), dst.dtype, casting)
    else:
        src = recorder.as_tensor(src, beside=dst)
        check_cast(src.dtype, dst.dtype, casting)
    src = creation.asarray(src, dst.dtype, device=None if isinstance(src, Tensor) else dst.device)
    indexing.assign(dst, src if where is True else masks.where(where, src, dst))


def fill_diagonal(a: Tensor, val: Operand, wrap: bool = False) -> None:
    """Write `val` to the main diagonal. With `wrap`, it starts again down a tall matrix."""
    if _is_written_on_host(np.fill_diagonal, a, val, wrap):
        return
    chained.check_held(a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ShapeError(f"shape {a.shape} is not that of a matrix, or of equal lengths")
    if wrap and a.ndim == 2:
        put(a, creation.arange(0, a.size, a.shape[1] + 1, like=a), val)
    elif datatypes.size(val):
        diagonal = reduce(lambda x, _: manipulation.diagonal(x), range(a.ndim - 1), a)
        indexing.assign(diagonal, _cycled(val, a, diagonal.size))


def _cycled(values: Operand, target: Tensor, count: int) -> Operand:
    if isinstance(values, int | float | complex):
        return values
    if not isinstance(values, Tensor):
        values = creation.asarray(values, target.dtype, device=target.device)
    return manipulation.resize(values, count)


def lanes(x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    """The key that selects `indices` within each lane of an axis."""
    if indices.ndim != x.ndim:
        raise ShapeError(f"shapes {x.shape} and {indices.shape} must have as many axes")
    if indices.dtype == bool:
        raise OutOfRangeError("indices must be integers, not bools")
    axis = dimensions.axis_of(axis, x.ndim)
    return tuple(
        indices
        if at == axis
        else creation.arange(n, device=x.device)[:, *[None] * (x.ndim - at - 1)]
        for at, n in enumerate(x.shape)
    )


def _is_written_on_host(function: Callable[..., None], target: object, *others: Any) -> bool:
    """NumPy writes into its own arrays, for which any tensors are downloaded."""
    if not isinstance(target, np.ndarray):
        target_of(target)
        return False
    hooks.observer.check_exportable(others)
    function(target, *on_host.downloaded(others))
    return True
