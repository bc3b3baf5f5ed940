"""A tensor's statistics, histogram and heat map, reduced on the server a block at a time."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fartensor._core.tensor import Tensor
from fartensor._display.probe import Probe
from fartensor._numpy import precision
from fartensor_protos.chunks import blocks
from fartensor_protos.dtypes import FLOAT64, DType, kind, narrowed

BLOCK = 1 << 19
"""Elements at a time. The server holds at most four blocks of doubles, which is 16 MiB."""
MAX_EXAMINED = 1 << 24
"""A larger tensor is sampled, so that to show it takes no longer."""
MAX_BINS = 32
MAX_CELLS = 64
"""Along each side of a heat map."""


class Histogram(NamedTuple):
    counts: list[int]
    edges: list[float]


class Distribution(NamedTuple):
    """Of the finite elements."""

    least: float
    most: float
    mean: float
    std: float | None
    """None for integers that differ by less than a double can tell."""
    histogram: Histogram | None


class Summary(NamedTuple):
    """Of the elements; or of their magnitudes, if they are complex."""

    examined: int
    nans: int
    infinities: int
    distribution: Distribution | None
    cells: NDArray[np.float64] | None
    """For a matrix that is not the same throughout, the mean of each tile."""


class _Census(NamedTuple):
    finite: int
    nans: int
    least: float
    most: float


def summarise(x: Tensor) -> Summary:
    """Two round trips, or three for a matrix. `x` must have an element, and no failure."""
    probe, x = Probe(x.device), _sample(x.detach(), MAX_EXAMINED)
    census = _take_census(probe, x)
    infinities = x.size - census.finite - census.nans
    if not census.finite:
        return Summary(x.size, census.nans, infinities, None, None)
    if census.least == census.most:
        distribution = Distribution(census.least, census.most, census.least, 0, None)
    else:
        distribution = _distribution(probe, x, census)
    matrix, uniform = x.squeeze(), census.least == census.most and census.finite == x.size
    cells = _tile_means(probe, matrix) if matrix.ndim == 2 and not uniform else None
    return Summary(x.size, census.nans, infinities, distribution, cells)


def _sample(x: Tensor, most: int) -> Tensor:
    """An evenly spaced view. Its steps are odd, since data often repeats at powers of two."""
    steps, lengths = [1] * x.ndim, list(x.shape)
    while math.prod(lengths) > most:
        axis = lengths.index(max(lengths))
        steps[axis] = 2 * steps[axis] + 1
        lengths[axis] = math.ceil(x.shape[axis] / steps[axis])
    return x[*[slice(None, None, step) for step in steps], ...]


def _real(probe: Probe, x: Tensor) -> Tensor:
    return probe("abs", x) if kind(x.dtype) == "c" else x


def _double(x: Tensor) -> DType:
    return narrowed(FLOAT64, x.device.dtypes)


def _take_census(probe: Probe, x: Tensor) -> _Census:
    def of_block(block: Tensor) -> list[Tensor]:
        if kind(block.dtype) != "f":
            return [probe("min", block), probe("max", block)]
        finite = probe("isfinite", block)
        return [
            probe("min", probe("where", finite, block, math.inf)),
            probe("max", probe("where", finite, block, -math.inf)),
            probe("count_nonzero", finite),
            probe("count_nonzero", probe("isnan", block)),
        ]

    rows = [of_block(_real(probe, x[key])) for key in blocks(x.shape, BLOCK)]
    least, most, *counts = _columns(probe, rows)
    finite, nans = map(sum, counts) if counts else (x.size, 0)
    return _Census(finite, nans, min(least), max(most))


def _distribution(probe: Probe, x: Tensor, census: _Census) -> Distribution:
    # In units of a power of two, nothing is rounded, and no sum or span can overflow.
    unit = math.ldexp(0.5, math.frexp(max(-census.least, census.most))[1])
    low, high = census.least / unit, census.most / unit
    if low == high:
        return Distribution(census.least, census.most, census.least, None, None)
    if isinstance(census.least, int):  # Each bin takes as many integers as the next.
        values = census.most - census.least + 1
        each = math.ceil(values / MAX_BINS)
        bins, width = math.ceil(values / each), each / unit
    else:
        bins, width = MAX_BINS, (high - low) / MAX_BINS
    left_out, index = x.size - census.finite, precision.index_dtype(x)

    def of_block(block: Tensor) -> list[Tensor]:
        block = probe("divide", probe("astype", block, dtype=_double(x)), unit)
        if left_out:
            block = probe("where", probe("isfinite", block), block, low)
        total = probe("sum", block)
        block = probe("divide", probe("subtract", block, low), width)
        moments = [probe("sum", block), probe("sum", probe("square", block))]
        slots = probe("astype", probe("minimum", block, bins - 1), dtype=index)
        counts = probe("zeros", shape=(bins,), dtype=index)
        return [total, *moments, probe("put", 1, slots, out=counts, combine="add")]

    rows = [of_block(_real(probe, x[key])) for key in blocks(x.shape, BLOCK)]
    *sums, tallies = _columns(probe, rows)
    total, first, second = map(math.fsum, sums)
    counts = np.sum(tallies, axis=0).tolist()
    counts[0] -= left_out
    mean = (total - left_out * low) / census.finite
    variance = max(second / census.finite - (first / census.finite) ** 2, 0)
    edges = [(low + i * width) * unit for i in range(bins + 1)]
    std = math.sqrt(variance) * width * unit
    return Distribution(census.least, census.most, mean * unit, std, Histogram(counts, edges))


def _tile_means(probe: Probe, matrix: Tensor) -> NDArray[np.float64]:
    if kind(matrix.dtype) == "c":  # Magnitudes take memory, which the mean of a view does not.
        matrix = _real(probe, _sample(matrix, BLOCK))
    down, across = map(_tilings, matrix.shape)
    means = []
    for (rows, height), (columns, width) in product(down, across):
        part = matrix[rows, columns]
        tiles = part.reshape(len(part) // height, height, -1, width, copy=False)
        means.append(probe("mean", tiles, axis=(1, 3), dtype=_double(matrix)))
    parts = iter(probe.read(*means))
    return np.block([[next(parts) for _ in across] for _ in down]).astype(np.float64)


def _tilings(length: int) -> list[tuple[slice, int]]:
    """The stretches of an axis, each with its tiles' length: whole tiles, then what is left."""
    tile = math.ceil(length / MAX_CELLS)
    rest = length % tile
    whole = (slice(length - rest), tile)
    return [whole, (slice(-rest, None), rest)] if rest else [whole]


def _columns(probe: Probe, rows: list[list[Tensor]]) -> list[list[Any]]:
    """The values of a table of small tensors, in Python's numbers, by column."""
    values = [array.tolist() for array in probe.read(*[x for row in rows for x in row])]
    return [values[at :: len(rows[0])] for at in range(len(rows[0]))]
