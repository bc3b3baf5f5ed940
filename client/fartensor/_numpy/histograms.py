"""Counting elements into bins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor._core import dimensions, hooks, recorder, transfer
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import (
    bin_widths,
    creation,
    cumulative,
    datatypes,
    manipulation,
    masks,
    on_host,
    precision,
    searching,
    selection,
)
from fartensor_protos.dtypes import FLOAT64, narrowed, promote
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, quote

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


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
    a: Operand,
    bins: int | Operand = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Tensor, Tensor]:
    """The count in each bin, and the bins' edges. The last bin holds its right edge too.

    `bins` is their number, their edges, or the name of one of NumPy's rules, such as "auto". It
    waits for edges in a tensor, for a rule, or else for the extremes if there is no `range`.
    """
    x = recorder.as_tensor(a, beside=bins)
    edges = histogram_bin_edges(x, bins, range, weights)
    counts = _counts([x], [edges], density, weights)
    if weights is not None and not density:
        counts = counts.astype(recorder.as_tensor(weights, beside=counts).dtype, copy=False)
    return counts, edges


def histogram2d(
    x: Operand,
    y: Operand,
    bins: Any = 10,
    range: Sequence[tuple[float, float] | None] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`histogram` of points in a plane. `bins` is for both axes, or is a pair."""
    pair = bins if _are_several(bins) and len(bins) in (1, 2) else [bins, bins]
    counts, (across, up) = histogramdd(recorder.as_tensors(x, y), pair, range, density, weights)
    return counts, across, up


def histogramdd(
    sample: Operand,
    bins: Any = 10,
    range: Sequence[tuple[float, float] | None] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """`histogram` of points that are the rows of a matrix, or of a list of their coordinates."""
    is_matrix = getattr(sample, "ndim", 0) == 2
    points = recorder.as_tensor(sample).T if is_matrix else manipulation.atleast_2d(sample)
    if points.ndim != 2:
        raise ShapeError(f"shape {points.shape} is not that of points")
    each = list(bins) if _are_several(bins) else [bins] * len(points)
    ranges = [None] * len(points) if range is None else range
    if not len(each) == len(ranges) == len(points):
        raise ArgumentError(f"give bins and ranges for each of {len(points)} axes")
    edges = [_edges(*given, _like_histogramdd) for given in zip(points, each, ranges, strict=True)]
    return precision.as_floating(_counts(list(points), edges, density, weights)), edges


def _are_several(bins: Any) -> bool:
    return isinstance(bins, list | tuple) or bool(datatypes.ndim(bins))


def histogram_bin_edges(
    a: Operand,
    bins: int | Operand = 10,
    range: tuple[float, float] | None = None,
    weights: Operand | None = None,
) -> Tensor:
    """The edges that `histogram` would use."""
    x = recorder.as_tensor(a, beside=bins)
    x = x.astype("uint8") if x.dtype == bool else x
    if not isinstance(bins, str):
        return _edges(x, bins, range, np.histogram_bin_edges)
    if weights is not None:
        raise ArgumentError(f"the rule {quote(bins)} takes no weights")
    values = x.detach().reshape(-1)
    ends = _edges(values, 1, range, np.histogram_bin_edges)
    first, last = transfer.to_host(ends)
    if range is not None:
        values = values[(values >= first) & (values <= last)]
    width = bin_widths.by_rule(bins, values)
    count = ceil((float(last) - float(first)) / width) if width else 1
    edges = creation.linspace(ends[0], ends[1], count + 1)
    return hooks.observer.after_function("histogram", x if range is None else range, edges)


def _edges(x: Tensor, bins: Any, range: Any, as_numpy_has: Callable[..., Any]) -> Tensor:
    """NumPy works them out, from the extremes alone."""
    with hooks.observer.paused():
        needs_ends = range is None and x.size and not np.ndim(bins)
        ends = _extremes(x) if needs_ends else np.zeros(0, x.dtype)
        try:
            edges = as_numpy_has(ends, np.asarray(bins)[()], on_host.downloaded(range))
        except (ValueError, TypeError) as error:
            raise ArgumentError(error) from None
    made = creation.asarray(edges, narrowed(edges.dtype, x.device.dtypes), device=x.device)
    sources = bins if datatypes.ndim(bins) else x if range is None else range
    return hooks.observer.after_function("histogram", sources, made)


def _like_histogramdd(ends: NDArray[Any], bins: Any, range: Any) -> NDArray[Any]:
    """It allows bins that are too narrow to tell apart, and has other dtypes."""
    return np.histogramdd(ends[:, None], [bins], [range])[1][0]


def _counts(
    coordinates: list[Tensor], edges: list[Tensor], density: bool | None, weights: Operand | None
) -> Tensor:
    # Each axis has a further bin at either end, for what lies outside.
    shape = [len(ends) + 1 for ends in edges]
    with hooks.observer.paused():
        slots = [_slots(*given) for given in zip(coordinates, edges, strict=True)]
    counts = _tally(masks.ravelled(slots, shape), weights, prod(shape))
    counts = counts.reshape(shape)[(slice(1, -1),) * len(shape)].copy()
    if density:
        total, counts = counts.sum(), precision.as_floating(counts)
        for axis, ends in enumerate(edges, 1):
            counts = counts / cumulative.diff(ends)[:, *[None] * (len(shape) - axis)]
        counts = counts / total
    return counts


def _extremes(x: Tensor) -> NDArray[Any]:
    return transfer.to_host(recorder.apply("stack", (x.min(), x.max())))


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
