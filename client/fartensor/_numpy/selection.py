"""Functions that read and write the elements at given indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from fartensor._core import chained, dimensions, recorder, views
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import creation, datatypes, indexing, keys, manipulation, masks, precision
from fartensor._numpy.outputs import deliver
from fartensor_protos.dtypes import can_hold, check_can_hold, narrowed
from fartensor_protos.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError, quote

__all__ = [
    "compress", "copyto", "fill_diagonal", "put", "put_along_axis", "scatter_add", "select", "take",
    "take_along_axis",
]  # fmt: skip


def take(
    x: Operand,
    /,
    indices: Operand,
    axis: int | None = None,
    out: Tensor | None = None,
    mode: Literal["raise", "wrap", "clip"] = "raise",
) -> Tensor:
    """The elements at `indices` along an axis; with no axis, those of the flattened tensor.

    If an index is out of range, reading the result raises `OutOfRangeError`, unless `mode` says to
    wrap it around or to clip it.
    """
    x, axis = dimensions.along_or_flat(recorder.as_tensor(x, beside=indices), axis)
    chosen = keys.index_array(indices, x)
    if mode not in ("raise", "wrap", "clip"):
        raise ArgumentError(f"mode must be 'raise', 'wrap' or 'clip', not {quote(mode)}")
    if mode != "raise" or chosen.dtype == bool:
        chosen, length = chosen.astype(precision.index_dtype(x)), x.shape[axis]
        if mode != "raise" and length:
            chosen = chosen % length if mode == "wrap" else chosen.clip(0, length - 1)
    return deliver(recorder.apply("take", (x, chosen), params_of(axis=axis or None)), out)


def take_along_axis(x: Operand, /, indices: Operand, axis: int | None = -1) -> Tensor:
    """From each lane of an axis, the elements at that lane's `indices`, such as `argsort` gives."""
    x, indices = recorder.as_tensors(x, indices)
    x = x.reshape(-1) if axis is None else x
    return x[lanes(x, indices, axis or 0)]


def put_along_axis(x: Tensor, indices: Operand, values: Operand, axis: int | None) -> None:
    """Write `values` to the elements that `take_along_axis` would read."""
    _check_target(x)
    chained.check_held(x)
    places = recorder.as_tensor(indices, beside=x)
    if axis is None:
        (places,) = lanes(x.reshape(-1), places, 0)
        x[masks.unravelled(places.astype(precision.index_dtype(x)), x.shape)] = values
    else:
        x[lanes(x, places, axis)] = values


def put(x: Tensor, indices: Operand, values: Operand) -> None:
    """Write `values`, over and over if they are few, at positions in the flattened tensor."""
    _check_target(x)
    chained.check_held(x)
    places = recorder.as_tensor(keys.index_array(indices, x), beside=x).reshape(-1)
    if datatypes.size(values):
        x[masks.unravelled(places, x.shape)] = _cycled(values, x, places.size)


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
    _check_target(x)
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


def compress(condition: Operand, x: Operand, axis: int | None = None) -> Tensor:
    """The slices along an axis for which `condition` is true."""
    condition, x = recorder.as_tensors(condition, x)
    if condition.ndim != 1:
        raise ShapeError(f"a condition of shape {condition.shape} is not a vector")
    return take(x, masks.flatnonzero(condition), axis)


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
    given = [*choicelist, default]
    choices = [
        x if type(x) in (int, float, complex) else tensor
        for x, tensor in zip(given, tensors[len(condlist) :], strict=True)
    ]
    # Python's numbers adopt the dtype of all the choices, not just of the one beside them.
    dtype = narrowed(datatypes.result_type(*choices), tensors[0].device.dtypes)
    result = creation.asarray(choices.pop(), dtype, device=tensors[0].device)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = masks.where(condition, choice, result)
    return views.doubt_unless_plain(result, *tensors)


def copyto(dst: Tensor, src: Operand, *, where: Operand = True) -> None:
    """`dst[...] = src`, where `where` is true. Floats are not cut down to integers."""
    _check_target(dst)
    chained.check_held(dst)
    if type(src) is not int or dst.dtype == bool:  # An integer suits any dtype that it fits.
        src = recorder.as_tensor(src, beside=dst)
        check_can_hold(dst.dtype, src.dtype)
    src = creation.asarray(src, dst.dtype, device=None if isinstance(src, Tensor) else dst.device)
    indexing.assign(dst, src if where is True else masks.where(where, src, dst))


def fill_diagonal(x: Tensor, value: Operand) -> None:
    """Write `value` to the main diagonal of a matrix."""
    _check_target(x)
    chained.check_held(x)
    if x.ndim != 2:
        raise ShapeError(f"shape {x.shape} is not that of a matrix")
    if datatypes.size(value):
        diagonal = manipulation.diagonal(x)
        indexing.assign(diagonal, _cycled(value, x, diagonal.size))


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


def _check_target(x: object) -> None:
    if not isinstance(x, Tensor):
        raise ArgumentError(
            f"writes only into a tensor, not a {type(x).__name__}; make one with asarray, or "
            "give NumPy's own function an array"
        )
