"""Functions that read and write the elements at given indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from fartensor import _axes, _creation, _dispatch, _indexing, _keys, _manipulation, _searching
from fartensor._outputs import deliver
from fartensor._prepare import params_of
from fartensor._tensor import Operand, Tensor
from fartensor_protos.dtypes import check_can_hold
from fartensor_protos.errors import ArgumentError, ShapeError, quote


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
    x = _dispatch.as_tensor(x, beside=indices)
    x, axis = (x.reshape(-1), 0) if axis is None else (x, _axes.axis_of("take", axis, x.ndim))
    chosen = _keys.index_array(indices, x)
    if mode not in ("raise", "wrap", "clip"):
        raise ArgumentError(f"take: mode must be 'raise', 'wrap' or 'clip', not {quote(mode)}")
    if mode != "raise" or chosen.dtype == bool:
        chosen, length = chosen.astype(_dispatch.index_dtype(x)), x.shape[axis]
        if mode != "raise" and length:
            chosen = chosen % length if mode == "wrap" else chosen.clip(0, length - 1)
    return deliver("take", _dispatch.apply("take", (x, chosen), params_of(axis=axis)), out)


def take_along_axis(x: Operand, /, indices: Operand, axis: int | None = -1) -> Tensor:
    """From each lane of an axis, the elements at that lane's `indices`, such as `argsort` gives."""
    x, indices = _dispatch.as_tensors(x, indices)
    x = x.reshape(-1) if axis is None else x
    return x[lanes("take_along_axis", x, indices, axis or 0)]


def put_along_axis(x: Tensor, indices: Operand, values: Operand, axis: int | None) -> None:
    """Write `values` to the elements that `take_along_axis` would read."""
    if axis is None:
        put(x, indices, values)
    else:
        x[lanes("put_along_axis", x, _dispatch.as_tensor(indices, beside=x), axis)] = values


def put(x: Tensor, indices: Operand, values: Operand) -> None:
    """Write `values`, over and over if they are few, at positions in the flattened tensor."""
    _check_target("put", x)
    places = _dispatch.as_tensor(_keys.index_array(indices, x), beside=x).reshape(-1)
    x[_searching.unravelled(places, x.shape)] = _cycled(values, x, places.size)


def scatter_add(x: Tensor, indices: Any, values: Operand) -> Tensor:
    """`x[indices] += values`, in which an index that repeats adds each time. Gives `x`.

    It is NumPy's `add.at`, which works too.
    """
    combine_at("add", x, indices, values)
    return x


def combine_at(op: str, x: Tensor, key: Any, values: Operand) -> None:
    _check_target(f"{op}.at", x)
    if isinstance(values, Tensor):
        check_can_hold(f"{op}.at", x.dtype, values.dtype)
    _indexing.scatter(x, key, values, op)


def compress(condition: Operand, x: Operand, axis: int | None = None) -> Tensor:
    """The slices along an axis for which `condition` is true. It waits for their number."""
    condition, x = _dispatch.as_tensors(condition, x)
    return take(x, _searching.flatnonzero(condition), axis)


def select(
    condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Operand = 0
) -> Tensor:
    """For each element, the choice whose condition is the first to hold."""
    if not 0 < len(condlist) == len(choicelist):
        raise ArgumentError("select: give as many choices as conditions, and at least one")
    result: Any = default
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        result = _searching.where(condition, choice, result)
    return _dispatch.as_tensor(result)


def copyto(dst: Tensor, src: Operand, *, where: Operand = True) -> None:
    """`dst[...] = src`, where `where` is true."""
    _check_target("copyto", dst)
    value = src if where is True else _searching.where(where, src, dst)
    _indexing.assign(dst, value, "copyto")


def fill_diagonal(x: Tensor, value: Operand) -> None:
    """Write `value` to the main diagonal of a matrix."""
    _check_target("fill_diagonal", x)
    if x.ndim != 2:
        raise ShapeError(f"fill_diagonal: shape {x.shape} is not that of a matrix")
    _indexing.assign(_manipulation.diagonal(x), _cycled(value, x, min(x.shape)), "fill_diagonal")


def _cycled(values: Operand, target: Tensor, count: int) -> Operand:
    if isinstance(values, int | float | complex):
        return values
    return _manipulation.resize(_dispatch.as_tensor(values, beside=target), count)


def lanes(op: str, x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    """The key that selects `indices` within each lane of an axis."""
    if indices.ndim != x.ndim:
        raise ShapeError(f"{op}: shapes {x.shape} and {indices.shape} must have as many axes")
    axis = _axes.axis_of(op, axis, x.ndim)
    return tuple(
        indices
        if at == axis
        else _creation.arange(n, device=x.device)[:, *[None] * (x.ndim - at - 1)]
        for at, n in enumerate(x.shape)
    )


def _check_target(op: str, x: object) -> None:
    if not isinstance(x, Tensor):
        raise ArgumentError(f"{op}: cannot write a tensor's values into a {type(x).__name__}")
