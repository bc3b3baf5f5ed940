"""Pools, one axis and one tap at a time, over a few channels."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np

from fartensor_backends._cuts import Box, Boxes, area, rows_of
from fartensor_backends.cpu.kernels.neural.slices import ELEMENTS, Sliced, over
from fartensor_backends.cpu.kernels.table import Array
from fartensor_protos.dtypes import widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.neural import Slide

_BYTES_PER_ELEMENT = 48  # A few temporaries, of which indices are the widest.


def _taps(slide: Slide) -> Iterator[tuple[slice, slice]]:
    """For each tap that is ever on an element: those places, and those elements."""
    length, places, taps, stride, padding, dilation = slide
    for shift in range(-padding, taps * dilation - padding, dilation):
        start, stop = max(-(shift // stride), 0), min((length - 1 - shift) // stride + 1, places)
        if start < stop:
            last = (stop - 1) * stride + shift
            yield slice(start, stop), slice(start * stride + shift, last + 1, stride)


def _fold(combine: np.ufunc, start: float, slides: Sequence[Slide], x: Array) -> Array:
    for axis, slide in enumerate(slides, 2):
        before = (slice(None),) * axis
        total = np.full((*x.shape[:axis], slide.places, *x.shape[axis + 1 :]), start, x.dtype)
        for places, elements in _taps(slide):
            part = total[*before, places]
            combine(part, x[*before, elements], out=part)
        x = total
    return x


def _spread(slides: Sequence[Slide], y: Array) -> Array:
    for axis, slide in reversed(list(enumerate(slides, 2))):
        before = (slice(None),) * axis
        total = np.zeros((*y.shape[:axis], slide.length, *y.shape[axis + 1 :]), y.dtype)
        for places, elements in _taps(slide):
            total[*before, elements] += y[*before, places]
        y = total
    return y


def _positions(slides: Sequence[Slide], x: Array) -> Array:
    """Each tap that is on the maximum bids for it, and an earlier element bids more."""
    peaks, size = _fold(np.maximum, -np.inf, slides, x), prod(x.shape[2:])
    ranks = np.arange(size, 0, -1, dtype=np.min_scalar_type(2 * size)).reshape(x.shape[2:])
    best, has_nan = np.zeros(peaks.shape, ranks.dtype), np.isnan(peaks).any()
    for tap in product(*map(_taps, slides)):
        places, elements = zip(*tap, strict=True)
        seen, bids = x[..., *elements], best[..., *places]
        np.maximum(bids, (seen == peaks[..., *places]) * ranks[elements], out=bids)
        if has_nan:
            np.maximum(bids, np.isnan(seen) * (2 * size - ranks[elements] + 1), out=bids)
    found = best.astype(np.int64)
    return np.where(found > size, found - size - 1, (size - found) * (found > 0))


def _by_channels(function: Callable[[Sequence[Slide], Array], Array], bound: Bound) -> Sliced:
    slides, dtype = bound.params["slides"], widened(bound.inputs[0].dtype)
    size = prod([max(s.length, s.places) for s in slides])
    batch, channels = bound.inputs[0].shape[:2]
    pieces = Boxes(*rows_of(batch, channels, 2 * ELEMENTS // size))

    def pool(x: Array, out: Array, box: Box) -> None:
        out[box] = function(slides, x[box].astype(dtype, copy=False))

    nbytes = area(*pieces[0]) * size * _BYTES_PER_ELEMENT
    return Sliced(lambda *arrays: [over(pieces, partial(pool, *arrays))], nbytes)


FACTORIES: dict[str, Callable[[Bound], Sliced]] = {
    "nn.max_pool": partial(_by_channels, partial(_fold, np.maximum, -np.inf)),
    "nn.sum_pool": partial(_by_channels, partial(_fold, np.add, 0)),
    "nn.argmax_pool": partial(_by_channels, _positions),
    "nn.sum_pool_transpose": partial(_by_channels, _spread),
}
