"""Sorts, and what is found by sorting or counting."""

from typing import Any

from fartensor import _numpy as xp
from fartensor._core.tensor import Tensor
from fartensor._numpy.cumulative import scan
from fartensor.torch._aten.indexing import in_range
from fartensor.torch._aten.reductions import lane
from fartensor.torch._layouts import order_like
from fartensor.torch._promotion import common
from fartensor.torch._table import lowers
from fartensor_protos.dtypes import FLOAT32, FLOAT64, INT64, kind
from fartensor_protos.errors import ArgumentError


@lowers("sort.stable", layout=order_like)
def _sort(x: Tensor, *, stable: Any = None, dim: int = -1, descending: bool = False) -> Any:
    along, axis = lane(x, dim)
    order = xp.argsort(along, axis, descending=descending)
    return xp.take_along_axis(along, order, axis).reshape(x.shape), order.reshape(x.shape)


@lowers("topk")
def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, ordered: bool = True) -> Any:
    along, axis = lane(x, dim)
    return tuple([y if x.ndim else y.reshape(()) for y in xp.topk(along, k, axis, largest=largest)])


def _ranked(x: Tensor, dim: int, keep: bool, rank: Any) -> tuple[Tensor, ...]:
    """The element, and its index, at the place that `rank` finds in each sorted lane."""
    along, axis = lane(x, dim)
    values, order = _sort(along, dim=axis)
    at = rank(values, axis)
    found = [xp.take_along_axis(y, at, axis) for y in (values, order)]
    return tuple([y if keep and x.ndim else y.squeeze(axis) for y in found])


def _numbers(values: Tensor, axis: int) -> Tensor:
    return (values == values).sum(axis, keepdims=True)


@lowers("kthvalue")
def _kthvalue(x: Tensor, k: int, dim: int = -1, keep: bool = False) -> Any:
    along, axis = lane(x, dim)
    if not 1 <= k <= along.shape[axis]:
        raise ArgumentError(f"k must be from 1 to {along.shape[axis]}, not {k}")
    return _ranked(x, dim, keep, lambda values, at: xp.full_like(_numbers(values, at), k - 1))


@lowers("median.dim")
def _median(x: Tensor, dim: int, keep: bool = False) -> Any:
    def rank(values: Tensor, axis: int) -> Any:
        count = _numbers(values, axis)
        return xp.where(count < values.shape[axis], count, (count - 1) // 2)

    return _ranked(x, dim, keep, rank)


@lowers("nanmedian.dim")
def _nanmedian(x: Tensor, dim: int, keep: bool = False) -> Any:
    return _ranked(x, dim, keep, lambda values, at: xp.maximum(_numbers(values, at) - 1, 0) // 2)


lowers("median.default")(lambda x: _median(x.reshape(-1), 0)[0] if x.size else x.mean())
lowers("nanmedian.default")(lambda x: _nanmedian(x.reshape(-1), 0)[0] if x.size else x.mean())


@lowers("mode")
def _mode(x: Tensor, dim: int = -1, keep: bool = False) -> Any:
    def rank(values: Tensor, axis: int) -> Tensor:
        lanes = xp.moveaxis(values, axis, -1)
        places = xp.arange(lanes.shape[-1], device=x.device)
        starts = xp.where(lanes != xp.roll(lanes, 1, -1), places, 0)
        runs = places - scan("cumulative_max", starts, -1)
        return xp.expand_dims(runs.argmax(-1), axis)

    return _ranked(x, dim, keep, rank)


@lowers("searchsorted")
def searchsorted(
    keys: Tensor,
    sought: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    keys = (
        keys if sorter is None else xp.take_along_axis(keys, in_range(sorter, keys.shape[-1]), -1)
    )
    keys, sought = common(keys, sought)
    sought = xp.asarray(sought, keys.dtype, device=keys.device)
    right, length = right or side == "right", keys.shape[-1]
    if keys.ndim == 1:
        found = xp.searchsorted(keys, sought, "right" if right else "left")
    else:  # Each bit of the answer in turn, for all rows at once.
        found = xp.zeros(sought.shape, INT64, device=keys.device)
        for bit in reversed(range(length.bit_length())):
            further = found + (1 << bit)
            key = xp.take_along_axis(keys, xp.minimum(further, length) - 1, -1)
            is_past = key > sought if right else key >= sought
            found = xp.where((further > length) | is_past, found, further)
    return found.astype("int32" if out_int32 else INT64, copy=False)


lowers("bucketize")(lambda x, bounds, **options: searchsorted(bounds, x, **options))


@lowers("isin")
def _isin(x: Any, among: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x, among = common(x, among)
    return xp.isin(x, among, invert=invert)


@lowers("bincount")
def _bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    counts = xp.bincount(x, weights, minlength)
    if weights is None:
        return counts
    return counts.astype(FLOAT32 if weights.dtype == FLOAT32 else FLOAT64)


@lowers("histc", wide=True)
def _histc(x: Tensor, bins: int = 100, low: Any = 0, high: Any = 0) -> Tensor:
    values = x.reshape(-1) if kind(x.dtype) == "f" else x.reshape(-1).astype(FLOAT64)
    if low == high and x.size:
        low, high = values.min(), values.max()
    low, high = low - 1 * (low == high), high + 1 * (low == high)
    low, high = (xp.asarray(end, values.dtype, device=x.device) for end in (low, high))
    inside = (values >= low) & (values <= high)
    places = xp.where(inside, xp.minimum((values - low) * bins / (high - low), bins - 1), 0)
    counts = xp.zeros(bins, INT64, device=x.device)
    return xp.scatter_add(counts, places.astype(INT64), inside).astype(x.dtype)


def _runs(rows: Tensor, order: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The first of each run of equal rows, the run of each row, and the runs' lengths."""
    rows = rows if order is None else rows[order]
    is_first = xp.ones(len(rows), bool, device=rows.device)
    is_first[1:] = (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim)))
    starts, runs = xp.flatnonzero(is_first), xp.cumsum(is_first) - 1
    if order is not None:
        runs[order] = runs.copy()
    return rows[starts], runs, xp.diff(starts, append=len(rows))


def _distinct(x: Tensor, dim: int | None, ordered: bool, inverse: bool, counts: bool) -> Any:
    rows = x.reshape(-1) if dim is None else xp.moveaxis(x, dim, 0)
    order = None
    if ordered and x.size:
        order = xp.lexsort(rows.reshape(len(rows), -1).T[::-1])
    values, runs, lengths = _runs(rows, order)
    if dim is not None:
        return xp.moveaxis(values, 0, dim), runs, lengths
    return (
        values,
        runs.reshape(x.shape) if inverse or counts else runs[:0],
        lengths[: None if counts else 0],
    )


lowers("_unique")(lambda x, _=True, inverse=False: _distinct(x, None, True, inverse, False)[:2])
lowers("_unique2")(
    lambda x, _=True, inverse=False, counts=False: _distinct(x, None, True, inverse, counts)
)
lowers("unique_dim")(lambda x, dim, *_: _distinct(x, dim, True, True, True))
lowers("unique_dim_consecutive")(lambda x, dim, *_: _distinct(x, dim, False, True, True))
lowers("unique_consecutive")(
    lambda x, inverse=False, counts=False, dim=None: _distinct(x, dim, False, inverse, counts)
)
