"""Convolutions as matrix products, a tile of places at a time.

A tile of the input is copied with its channels last, so that the windows are gathered in long runs.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np

from fartensor_backends._cuts import Box, Boxes, area, rows_of
from fartensor_backends.cpu.kernels.neural import winograd
from fartensor_backends.cpu.kernels.neural.slices import Sliced, Stage, over
from fartensor_backends.cpu.kernels.table import Array
from fartensor_protos.dtypes import FLOAT32, widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.neural import Slide

# BLAS packs the weights anew for each tile, which this many places repay.
_FEW_PLACES, _MANY_PLACES = 400, 1024
_TILE_ELEMENTS, _MOST_TILE_ELEMENTS = 1 << 18, 1 << 21
_MOST_TOTALS = 16


class _Tiling:
    """Cuts the places of a convolution along the batch and the first of their own axes."""

    def __init__(
        self, bound: Bound, channels: int, filters: int, slides: Sequence[Slide] | None = None
    ) -> None:
        self.slides: Sequence[Slide] = slides or bound.params["slides"]
        self.groups: int = bound.params["groups"]
        self.dtype, self.rank = widened(bound.result), len(self.slides)
        self.is_depthwise = self.groups == channels == filters > 1
        batch, (first, *others) = bound.inputs[0].shape[0], self.slides
        row, window = (
            prod([s.places for s in others]),
            channels * prod([s.taps for s in self.slides]),
        )
        total = batch * first.places * row
        places = min(max(total // 8, min(_FEW_PLACES, max(total // 2, 32))), _MANY_PLACES)
        places = min(max(places, _TILE_ELEMENTS // window), _MOST_TILE_ELEMENTS // window)
        self.tiles = Boxes(*rows_of(batch, first.places, places // row))
        images, rows = map(area, self.tiles[0])
        padded = channels * first._replace(places=rows).span * prod([s.span for s in others])
        elements = images * (padded + rows * row * (window + 2 * filters))
        self.nbytes = elements * self.dtype.itemsize
        self.by_winograd = (self.groups, self.dtype) == (1, FLOAT32) and winograd.pays(
            self.slides, min(channels, filters), total
        )
        self.weight_bytes = filters * window // self.groups * self.dtype.itemsize
        if self.by_winograd:
            covered = images * (rows + 3) * (row + 3)
            by_squares = covered * (9 * channels + 5 * filters) * self.dtype.itemsize
            self.nbytes = max(self.nbytes + self.weight_bytes, by_squares)
            self.weight_bytes *= 3

    def windows(self, x: Array, tile: Box, in_squares: bool = False) -> Array:
        """(images, *places, *taps, channels)."""
        (images, rows), (first, *others) = tile, self.slides
        slides = [first.part(rows), *others]
        slides = list(map(winograd.squares, slides)) if in_squares else slides
        x = x[images].transpose(0, *range(2, x.ndim), 1)
        padded = np.zeros((len(x), *[s.span for s in slides], x.shape[-1]), self.dtype)
        ends = [(max(-s.padding, 0), min(s.span - s.padding, s.length), s.padding) for s in slides]
        if all(start < stop for start, stop, _ in ends):
            inside = x[:, *[slice(start, stop) for start, stop, _ in ends]]
            padded[:, *[slice(start + by, stop + by) for start, stop, by in ends]] = inside
        image, *steps, channel = padded.strides
        axes = [(s.places, step * s.stride) for s, step in zip(slides, steps, strict=True)]
        axes += [(s.taps, step * s.dilation) for s, step in zip(slides, steps, strict=True)]
        shape, strides = zip((len(x), image), *axes, (x.shape[-1], channel), strict=True)
        return np.ndarray(shape, self.dtype, padded, 0, strides)

    def columns(self, windows: Array) -> Array:
        """(groups, places, taps and channels)."""
        grouped = windows.reshape(*windows.shape[:-1], self.groups, -1)
        places = prod(windows.shape[: 1 + self.rank])
        return np.ascontiguousarray(np.moveaxis(grouped, -2, 0)).reshape(self.groups, places, -1)

    def slices(self, x: Array, weight: Array, out: Array) -> Stage:
        """`weight` is (groups, filters, channels, *taps)."""
        if self.by_winograd:
            work = partial(self._by_winograd, x, weight, winograd.transformed(weight[0]), out)
        else:
            work = partial(self._convolve, x, self._filters(weight), out)
        return over(self.tiles, work)

    def _filters(self, weight: Array) -> Array:
        if self.is_depthwise:
            return np.ascontiguousarray(np.moveaxis(weight[:, 0, 0], 0, -1), self.dtype)
        filters = np.ascontiguousarray(np.moveaxis(weight, 2, -1), self.dtype)
        return filters.reshape(*filters.shape[:2], -1)

    def _by_winograd(self, x: Array, weight: Array, filters: Array, out: Array, tile: Box) -> None:
        if not winograd.convolve(self.windows(x, tile, True), filters, out[tile[0], :, tile[1]]):
            self._convolve(x, self._filters(weight), out, tile)

    def _convolve(self, x: Array, filters: Array, out: Array, tile: Box) -> None:
        windows, target = self.windows(x, tile), out[tile[0], :, tile[1]]
        if self.is_depthwise:
            taps = "ijk"[: self.rank]
            target[...] = np.moveaxis(
                np.einsum(f"...{taps}c,{taps}c->...c", windows, filters), -1, 1
            )
        elif len(target) == 1 and out.dtype == self.dtype and out.flags.c_contiguous:
            np.matmul(filters, self.columns(windows).mT, target.reshape(*filters.shape[:2], -1))
        else:
            target = target.swapaxes(0, 1)
            target[...] = (filters @ self.columns(windows).mT).reshape(target.shape)

    def correlate(self, x: Array, y: Array, tile: Box) -> Array:
        """A tile's share of the weights' gradient, as (filters, *taps, channels)."""
        windows, y = self.windows(x, tile), y[tile[0], :, tile[1]]
        if self.is_depthwise:
            places, taps = "nxyz"[: 1 + self.rank], "ijk"[: self.rank]
            y = np.ascontiguousarray(np.moveaxis(y, 1, -1), self.dtype)
            share: Array = np.einsum(f"{places}{taps}c,{places}c->{taps}c", windows, y)
            return np.moveaxis(share, -1, 0)[..., None]
        columns, y = self.columns(windows), np.ascontiguousarray(y.swapaxes(0, 1), self.dtype)
        share = y.reshape(self.groups, -1, columns.shape[1]) @ columns
        return share.reshape(len(y), *[s.taps for s in self.slides], -1)


def _grouped(weight: Array, groups: int) -> Array:
    return weight.reshape(groups, -1, *weight.shape[1:])


def _conv(bound: Bound) -> Sliced:
    given, weights = bound.inputs
    tiling = _Tiling(bound, given.shape[1], weights.shape[0])

    def stages(x: Array, weight: Array, out: Array) -> list[Stage]:
        return [tiling.slices(x, _grouped(weight, tiling.groups), out)]

    return Sliced(stages, tiling.nbytes, tiling.weight_bytes)


def _conv_transpose(bound: Bound) -> Sliced:
    (given, _), (result,) = bound.inputs, bound.outputs
    axes = [slide.phases() for slide in bound.params["slides"]]
    tilings = {
        slides: _Tiling(bound, given.shape[1], result.shape[1], slides)
        for slides in product(*[{slide for _, _, slide in phases} for phases in axes])
    }
    has_gaps = any(len(x) < s.stride for x, s in zip(axes, bound.params["slides"], strict=True))

    def stages(y: Array, weight: Array, out: Array) -> Iterator[Stage]:
        if has_gaps:
            out.fill(0)
        turned = _grouped(weight, bound.params["groups"]).swapaxes(1, 2)
        for phase in product(*axes):
            elements, taps, slides = zip(*phase, strict=True)
            yield tilings[slides].slices(y, turned[..., *taps], out[..., *elements])

    each = max([tiling.nbytes for tiling in tilings.values()], default=0)
    # One phase's weights are still held while the next's are made.
    return Sliced(stages, each, 2 * max([x.weight_bytes for x in tilings.values()], default=0))


def _conv_weights(bound: Bound) -> Sliced:
    """A few totals each take their share of the tiles, and are then added up."""
    (given, gradient), (result,) = bound.inputs, bound.outputs
    tiling = _Tiling(bound, given.shape[1], gradient.shape[1])
    count = min(max(given.size // result.size, 2), _MOST_TOTALS, tiling.tiles.count)
    filters, channels, *taps = result.shape

    def stages(x: Array, y: Array, out: Array) -> Iterator[Stage]:
        totals = np.zeros((count, filters, *taps, channels), tiling.dtype)

        def add(first: int, number: int) -> None:
            totals[number] += tiling.correlate(x, y, tiling.tiles[first + number])

        for first in range(0, tiling.tiles.count, count):
            yield Stage(partial(add, first), min(count, tiling.tiles.count - first))
        out[...] = np.moveaxis(totals.sum(0), -1, 1)

    nbytes = result.size * tiling.dtype.itemsize
    return Sliced(stages, tiling.nbytes + nbytes, count * nbytes)


FACTORIES: dict[str, Callable[[Bound], Sliced]] = {
    "nn.conv": _conv,
    "nn.conv_transpose": _conv_transpose,
    "nn.conv_weights": _conv_weights,
}
