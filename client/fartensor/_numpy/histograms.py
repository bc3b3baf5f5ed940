"""Counting elements into bins."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor._core import dimensions, hooks, recorder, transfer
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import creation, cumulative, datatypes, masks, precision, searching, selection
from fartensor_protos.dtypes import FLOAT64, narrowed, promote
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError, quote

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges"]


def bincount(x: Operand, /, weights: Operand | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector, or their weights' sums. It waits."""
    x = recorder.as_tensor(x, beside=weights)
    if x.ndim != 1:
        raise ShapeError(f"shape {x.shape} is not that of a vector")
    if x.size and x.dtype.kind not in "biu":
        raise DTypeError(f"does not take {x.dtype}")
    (minlength,) = dimensions.integers("minlength", minlength)
    least, most = map(int, _extremes(x)) if x.size else (0, -1)
    if min(least, minlength) < 0:
        raise ArgumentError(f"cannot count to {min(least, minlength)}, which is negative")
    # A backward pass would need them as they are now.
    slots = x.astype(precision.index_dtype(x), copy=hooks.observer.follows(weights))
    return _tally(slots, weights, max(most + 1, minlength))


def histogram(
    x: Operand,
    /,
    bins: int | Operand = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Tensor, Tensor]:
    """The count in each bin, and the bins' edges. The last bin holds its right edge too.

    `bins` is their number, or their edges. It waits for edges in a tensor, or else for the
    extremes if there is no `range`.
    """
    counts, (edges,) = _histogram([x], [bins], [range], density, weights)
    if weights is not None and not density:
        counts = counts.astype(recorder.as_tensor(weights, beside=counts).dtype, copy=False)
    return counts, edges


def histogram2d(
    x: Operand,
    y: Operand,
    /,
    bins: Any = 10,
    range: Sequence[tuple[float, float] | None] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`histogram` of points in a plane. `bins` is for both axes, or is a pair."""
    x, y = recorder.as_tensors(x, y)
    if x.ndim != 1:
        raise ShapeError(f"shape {x.shape} is not that of a vector")
    ranges = [None] * 2 if range is None else range
    # NumPy's edges have the dtype of their ends: that of all the points, or a range's doubles.
    shared = narrowed(datatypes.result_type(x, y), x.device.dtypes)
    points: list[Operand] = [
        z.astype(shared, copy=False) if ends is None else precision.as_double(z)
        for z, ends in zip((x, y), ranges, strict=True)
    ]
    several = isinstance(bins, list | tuple) or datatypes.ndim(bins)
    pair = list(bins) if several and len(bins) == 2 else [bins, bins]
    counts, (across, up) = _histogram(points, pair, ranges, density, weights)
    return precision.as_floating(counts), across, up


def histogram_bin_edges(
    x: Operand, /, bins: int | Operand = 10, range: tuple[float, float] | None = None
) -> Tensor:
    """The edges that `histogram` would use."""
    x = recorder.as_tensor(x, beside=bins)
    if isinstance(bins, str):
        raise UnsupportedError(f"cannot choose bins by {quote(bins)}; give their number")
    sources = bins if datatypes.ndim(bins) else x if range is None else range
    with hooks.observer.paused():
        edges = _edges(x, bins, range)
    return hooks.observer.after_function("histogram", sources, edges)


def _edges(x: Tensor, bins: int | Operand, range: tuple[float, float] | None) -> Tensor:
    ends = np.zeros(0, x.dtype)
    if range is None and x.size and not np.ndim(bins):
        ends = _extremes(x)
    try:
        given = None if range is None else (float(range[0]), float(range[1]))
        edges = np.histogram_bin_edges(
            ends.astype("uint8" if x.dtype == bool else x.dtype), np.asarray(bins)[()], given
        )
    except (ValueError, TypeError) as error:
        raise ArgumentError(error) from None
    return creation.asarray(edges, narrowed(edges.dtype, x.device.dtypes), device=x.device)


def _extremes(x: Tensor) -> NDArray[Any]:
    return transfer.to_host(recorder.apply("stack", (x.min(), x.max())))


def _histogram(
    coordinates: list[Operand],
    bins: list[Any],
    ranges: Sequence[Any],
    density: bool | None,
    weights: Operand | None,
) -> tuple[Tensor, list[Tensor]]:
    tensors = recorder.as_tensors(*coordinates)
    if len({x.shape for x in tensors}) > 1:
        raise ShapeError(f"shapes {tensors[0].shape} and {tensors[1].shape} differ")
    edges = [histogram_bin_edges(*given) for given in zip(tensors, bins, ranges, strict=True)]
    # Each axis has a further bin at either end, for what lies outside.
    shape = [len(ends) + 1 for ends in edges]
    with hooks.observer.paused():
        slots = [_slots(*given) for given in zip(tensors, edges, strict=True)]
    counts = _tally(masks.ravelled(slots, shape), weights, prod(shape))
    counts = counts.reshape(shape)[(slice(1, -1),) * len(shape)].copy()
    if density:
        counts = precision.as_floating(counts) / counts.sum()
        for axis, ends in enumerate(edges, 1):
            counts = counts / cumulative.diff(ends)[:, *[None] * (len(shape) - axis)]
    return counts, edges


def _slots(x: Tensor, edges: Tensor) -> Tensor:
    """For each element, its bin counted from 1; or 0, or one past the last, if it lies outside."""
    slots = searching.searchsorted(edges, x, "right")
    slots -= x == edges[-1]
    return slots


def _tally(slots: Tensor, weights: Operand | None, length: int) -> Tensor:
    if weights is None:
        counts = creation.zeros_like(slots, shape=length)
        return recorder.finished(selection.scatter_add(counts, slots, 1))
    w = recorder.as_tensor(weights, beside=slots)
    if w.shape != slots.shape:
        raise ShapeError(f"weights of shape {w.shape} do not suit data of shape {slots.shape}")
    dtype = narrowed(promote([FLOAT64, w.dtype]), w.device.dtypes)
    totals = creation.zeros_like(w, dtype, shape=length)
    return recorder.finished(selection.scatter_add(totals, slots, w))
