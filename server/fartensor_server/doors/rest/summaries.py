"""What the status page plots: a tensor's true range, its histogram, and a small picture.

The values pass by in blocks, so it takes no memory on the device, and no op that one might lack.
"""

from collections.abc import Callable, Iterator
from math import isfinite
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor import Tensor
from fartensor_protos import dtypes
from fartensor_server.doors.rest import models
from fartensor_server.doors.rest.exchange import Exchange

Array: TypeAlias = NDArray[Any]
_Scan: TypeAlias = Callable[[Tensor], Iterator[Array]]

_BLOCK, _BINS, _SIDE, _TOP = 1 << 16, 48, 256, 255
_NAN, _INFINITE = -1, -2
_CHANNELS = (3, 4)


class _Range(NamedTuple):
    low: Any
    high: Any

    def fractions(self, x: Array) -> Array:
        """From 0 at the low end to 1 at the high one."""
        low, high = self.low.item(), self.high.item()
        if x.dtype.kind != "f":  # A float64 cannot tell large integers apart.
            x, low, high = x.astype(np.uint64) - np.uint64(low % 2**64), 0, high - low
        elif not isfinite(high - low):
            x, low, high = x / 2, low / 2, high / 2
        scaled: Array = (x.astype(np.float64) - low) / float(high - low or 1)
        return scaled if high > low else scaled + 0.5


def summary(exchange: Exchange, tensor: Tensor) -> models.Summary:
    def scan(x: Tensor) -> Iterator[Array]:
        for _, values in exchange.job.read(x).blocks(_BLOCK):
            exchange.check()
            values = values.astype(dtypes.widened(values.dtype), copy=False)
            yield np.abs(values) if values.dtype.kind == "c" else values

    with np.errstate(all="ignore"):
        ends, nans, infinities = _extremes(scan(tensor))
        histogram = np.zeros(_BINS, np.int64)
        scale = ends or _Range(np.float64(0), np.float64(0))
        for values in scan(tensor):
            bins = (scale.fractions(values[np.isfinite(values)]) * _BINS).astype(np.intp)
            histogram += np.bincount(np.minimum(bins, _BINS - 1), minlength=_BINS)
        picture = _picture(scan, tensor, scale) if tensor.ndim > 1 and tensor.size else None
    return models.Summary(
        shape=list(tensor.shape),
        dtype=dtypes.name_of(tensor.dtype),
        low=ends and _text(ends.low),
        high=ends and _text(ends.high),
        nans=nans,
        infinities=infinities,
        histogram=histogram.tolist(),
        picture=picture,
    )


def _text(number: Any) -> str:
    return str(int(number)) if number.dtype.kind != "f" else str(number).removesuffix(".0")


def _extremes(blocks: Iterator[Array]) -> tuple[_Range | None, int, int]:
    ends, nans, infinities = None, 0, 0
    for values in blocks:
        finite = values[np.isfinite(values)]
        nans += (missing := int(np.count_nonzero(np.isnan(values))))
        infinities += values.size - finite.size - missing
        if finite.size:
            low, high = finite.min(), finite.max()
            ends = _Range(min(low, ends.low), max(high, ends.high)) if ends else _Range(low, high)
    return ends, nans, infinities


def _picture(scan: _Scan, tensor: Tensor, ends: _Range) -> models.Picture:
    """Of the first matrix, or of the first image if the last three axes look like one."""
    shape = tensor.shape
    planes: list[tuple[Any, ...]]
    if tensor.ndim > 2 and shape[-1] in _CHANNELS and min(shape[-3:-1]) > max(_CHANNELS):
        index, planes = [0] * (tensor.ndim - 3), [(..., at) for at in range(3)]
    elif tensor.ndim > 2 and shape[-3] == 3 and min(shape[-2:]) > max(_CHANNELS):
        index, planes = [0] * (tensor.ndim - 3), [(at,) for at in range(3)]
    else:
        index, planes = [0] * (tensor.ndim - 2), [(...,)]
    if len(planes) > 1 and ends.low >= 0 and ends.high <= _TOP:  # An image has its usual scale.
        ends = _Range(np.uint8(0), np.uint8(1 if ends.high <= 1 else _TOP))
    matrices = [tensor[*index, *plane] for plane in planes]
    cell = [-(-length // _SIDE) for length in matrices[0].shape]
    levels = np.stack([_levels(scan(x), x.shape, cell, ends) for x in matrices], axis=-1)
    return models.Picture(
        index=index, cell=cell, shape=list(levels.shape), levels=levels.ravel().tolist()
    )


def _levels(
    blocks: Iterator[Array], shape: tuple[int, ...], cell: list[int], ends: _Range
) -> Array:
    """Each cell shows its value that is farthest from the usual, so that no outlier is missed."""
    grid = [-(-length // step) for length, step in zip(shape, cell, strict=True)]
    lows, highs, at = np.full(grid, np.inf), np.full(grid, -np.inf), 0
    for values in blocks:
        # A block is whole rows, or a part of one.
        fractions = np.atleast_2d(ends.fractions(values))
        starts, at = divmod(at, shape[1]), at + values.size
        axes = zip(starts, fractions.shape, cell, strict=True)
        cells = [(start + np.arange(length)) // step for start, length, step in axes]
        rows, columns = (np.flatnonzero(np.diff(x, prepend=-1)) for x in cells)
        region = tuple([slice(x[0], x[-1] + 1) for x in cells])
        for ufunc, pooled in ((np.minimum, lows), (np.maximum, highs)):
            found = ufunc.reduceat(ufunc.reduceat(fractions, columns, 1), rows, 0)
            ufunc(pooled[region], found, out=pooled[region])
    middles = (lows + highs) / 2
    is_finite = np.isfinite(middles)
    usual = np.median(middles[is_finite]) if is_finite.any() else 0
    levels = np.rint(np.where(middles < usual, lows, highs) * _TOP)
    return np.where(is_finite, levels, np.where(np.isnan(lows), _NAN, _INFINITE)).astype(np.int64)
