"""Normalisation of the lanes `x[:, i, :]`, a few at a time, so that they stay in the cache."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fartensor_backends._cuts import Box, Boxes, area
from fartensor_backends.cpu.kernels.neural.slices import ELEMENTS, Sliced, over
from fartensor_backends.cpu.kernels.table import Array
from fartensor_protos.dtypes import FLOAT64, widened
from fartensor_protos.ops import Bound

# BLAS adds up a row in a few running totals, which lose too much in a longer one.
_LONGEST_DOT = 4096


def _mean(x: Array, times: Array | None = None) -> Array:
    """Of each lane of `x`, or of `x * times`."""
    count, length = x.shape[0] * x.shape[2], x.shape[2]
    if 1 < length <= _LONGEST_DOT:
        rows = np.vecdot(x, np.ones(length, x.dtype) if times is None else times)
    else:
        rows = (x if times is None else x * times).sum(2)
    means: Array = (rows.sum(0, FLOAT64) / count).astype(x.dtype)
    return means[None, :, None]


def _forward(
    x: Array, weight: Array, bias: Array, out: Array, mean: Array, variance: Array, *, eps: float
) -> None:
    x = x.astype(mean.dtype, copy=False)
    mean[...] = _mean(x)
    y = np.subtract(x, mean, out if out.dtype == x.dtype else None)
    variance[...] = _mean(y, y)
    scale = 1 / np.sqrt(variance + eps)
    if weight.shape[2] == 1:
        y *= scale * weight
    else:
        y *= scale
        y *= weight
    np.add(y, bias, out, casting="unsafe")


def _backward(g: Array, x: Array, weight: Array, mean: Array, scale: Array, out: Array) -> None:
    centred, g = x.astype(mean.dtype, copy=False) - mean, g.astype(mean.dtype, copy=False) * weight
    centred *= _mean(g, centred) * scale * scale
    g -= _mean(g)
    g -= centred
    np.multiply(g, scale, out, casting="unsafe")


def _by_lanes(function: Callable[..., None], bound: Bound) -> Sliced:
    outer, lanes, inner = bound.inputs[0].shape
    pieces = Boxes((lanes, ELEMENTS // (outer * inner)))

    def work(arrays: tuple[Array, ...], box: Box) -> None:
        function(*[x if x.shape[1] == 1 else x[:, *box] for x in arrays], **bound.params)

    nbytes = area(*pieces[0]) * (5 * outer * inner + 8) * widened(bound.result).itemsize
    return Sliced(lambda *arrays: [over(pieces, partial(work, arrays))], nbytes)


FACTORIES: dict[str, Callable[[Bound], Sliced]] = {
    "nn.normalise": partial(_by_lanes, _forward),
    "nn.normalise_backward": partial(_by_lanes, _backward),
}
