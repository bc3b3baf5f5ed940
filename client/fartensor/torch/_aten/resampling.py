"""Interpolation, adaptive pools and pads. Along each axis, an element is a sum of a few others.

Which, and with what weights, depends on shapes alone. The gradient adds them back.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fartensor import _numpy as xp
from fartensor._core.tensor import Tensor
from fartensor.torch._layouts import format_like
from fartensor.torch._table import lowers
from fartensor_protos.dtypes import FLOAT32, FLOAT64, kind
from fartensor_protos.errors import DTypeError, ShapeError

_Array = NDArray[Any]


class _Taps(NamedTuple):
    sources: _Array
    """For each element of the result, those of the operand."""
    weights: _Array | None = None
    """None if there is one source each."""
    is_ragged: bool = False
    """A weight of 0 then stands for no source, so that not even a NaN comes from it."""


def _weighted(terms: Tensor, taps: _Taps) -> Any:
    assert taps.weights is not None
    weights = taps.weights.astype(terms.dtype)
    return xp.where(weights != 0, terms * weights, 0) if taps.is_ragged else terms * weights


def _resample(x: Tensor, each: Sequence[_Taps]) -> Tensor:
    for axis, taps in reversed(list(enumerate(each, x.ndim - len(each)))):
        if taps.weights is None:
            x = xp.take(x, taps.sources, axis)
        elif kind(x.dtype) != "f":
            raise DTypeError(f"does not take {x.dtype}; convert it with float()")
        else:
            spread = taps._replace(weights=taps.weights.T[..., *[None] * (x.ndim - 1 - axis)])
            x = _weighted(xp.take(x, taps.sources.T, axis), spread).sum(axis)
    return x


def _add_back(g: Tensor, each: Sequence[_Taps], lengths: Sequence[int]) -> Tensor:
    for axis, (taps, length) in enumerate(zip(each, lengths, strict=True), g.ndim - len(each)):
        terms = xp.moveaxis(g, axis, 0)
        total = xp.zeros((length, *terms.shape[1:]), g.dtype, device=g.device)
        if taps.weights is not None:
            spread = taps._replace(weights=taps.weights[..., *[None] * (g.ndim - 1)])
            terms = _weighted(terms[:, None], spread)
        g = xp.moveaxis(xp.scatter_add(total, taps.sources, terms), 0, axis)
    return g


def _nearest(shift: float, given: int, count: int, scale: Any, corners: bool, real: Any) -> _Taps:
    step = np.float32(1 / scale) if scale else np.float32(given) / np.float32(count)
    if not shift and count in (given, 2 * given):
        step = np.float32(given / count)
    sources = ((np.arange(count, dtype=FLOAT32) + np.float32(shift)) * step).astype(np.int64)
    return _Taps(np.minimum(sources, given - 1))


def _step(given: int, count: int, scale: Any, corners: bool, real: Any) -> Any:
    """It is rounded as PyTorch rounds it."""
    if corners:
        return real(given - 1) / real(count - 1) if count > 1 else real(0)
    return real(1 / scale) if scale else real(given) / real(count)


def _centres(given: int, count: int, scale: Any, corners: bool, real: Any) -> _Array:
    step, places = _step(given, count, scale, corners, real), np.arange(count, dtype=real)
    centres: _Array = step * places if corners else step * (places + real(0.5)) - real(0.5)
    return centres


def _linear(given: int, count: int, *how: Any) -> _Taps:
    if given == count:
        return _Taps(np.arange(count))
    centres = np.maximum(_centres(given, count, *how), 0)
    below = np.minimum(centres.astype(np.int64), given - 1)
    past = np.clip(centres - below, 0, 1)
    return _Taps(
        np.stack([below, np.minimum(below + 1, given - 1)], 1), np.stack([1 - past, past], 1)
    )


def _keys(a: float, distance: _Array) -> _Array:
    """Keys' cubic."""
    d = abs(distance)
    far = np.where(d < 2, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a, 0)
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, far)


def _cubic(given: int, count: int, *how: Any) -> _Taps:
    centres = _centres(given, count, *how)
    below = np.minimum(np.floor(centres).astype(np.int64), given - 1)
    offsets, past = np.arange(-1, 3), np.clip(centres - below, 0, 1)
    return _Taps(
        np.clip(below[:, None] + offsets, 0, given - 1), _keys(-0.75, past[:, None] - offsets)
    )


def _antialiased(
    radius: int, shape: Callable[[_Array], _Array], given: int, count: int, *how: Any
) -> _Taps:
    step = _step(given, count, *how)
    width, centres = max(step, 1), step * (np.arange(count) + 0.5)[:, None]
    starts = np.maximum((centres - radius * width + 0.5).astype(np.int64), 0)
    stops = np.minimum((centres + radius * width + 0.5).astype(np.int64), given)
    sources = starts + np.arange(max((stops - starts).max(), 1))
    weights = shape((sources - centres + 0.5) / width) * (sources < stops)
    totals = weights.sum(1, keepdims=True)
    return _Taps(np.minimum(sources, given - 1), weights / np.where(totals, totals, 1), True)


def _define_upsampling(names: str, taps: Callable[..., _Taps], has_corners: bool = True) -> None:
    def each(
        x: Tensor, lengths: Sequence[int], counts: list[int], how: Sequence[Any]
    ) -> list[_Taps]:
        if x.ndim != len(counts) + 2 or min(*lengths, *counts) < 1:
            raise ShapeError(f"cannot resample a tensor of shape {x.shape} to {counts}")
        corners, *scales = how if has_corners else (False, *how)
        scales += [None] * (len(counts) - len(scales))
        real = np.float64 if x.dtype == FLOAT64 else np.float32
        return [taps(*axis, corners, real) for axis in zip(lengths, counts, scales, strict=True)]

    def forward(x: Tensor, counts: list[int], *how: Any) -> Tensor:
        return _resample(x, each(x, x.shape[2:], counts, how))

    def backward(g: Tensor, counts: list[int], shape: list[int], *how: Any) -> Tensor:
        return _add_back(g, each(g, shape[2:], counts, how), shape[2:])

    for name in names.split():
        lowers(f"{name}.default", layout=lambda x, *_: format_like(x), wide=True)(forward)
        lowers(f"{name}_backward.default", wide=True)(backward)


def _ranks(pattern: str) -> str:
    return " ".join(pattern.format(rank) for rank in (1, 2, 3))


_define_upsampling(_ranks("upsample_nearest{}d"), partial(_nearest, 0), False)
_define_upsampling(_ranks("_upsample_nearest_exact{}d"), partial(_nearest, 0.5), False)
_define_upsampling("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", _linear)
_define_upsampling("upsample_bicubic2d", _cubic)
_define_upsampling(
    "_upsample_bilinear2d_aa", partial(_antialiased, 1, lambda d: np.maximum(1 - abs(d), 0))
)
_define_upsampling("_upsample_bicubic2d_aa", partial(_antialiased, 2, partial(_keys, -0.5)))


def _stretches(given: int, count: int) -> _Taps:
    """Those of an adaptive pool. A short one repeats its last element, with no weight."""
    places = np.arange(count)[:, None]
    starts, stops = places * given // max(count, 1), -(-(places + 1) * given // max(count, 1))
    sources = starts + np.arange((stops - starts).max(initial=1))
    return _Taps(np.minimum(sources, stops - 1), (sources < stops) / (stops - starts), True)


@lowers("_adaptive_avg_pool2d _adaptive_avg_pool3d", layout=lambda x, _: format_like(x), wide=True)
def _adaptive_avg_pool(x: Tensor, counts: list[int]) -> Tensor:
    return _resample(x, list(map(_stretches, x.shape[-len(counts) :], counts)))


def _adaptive_avg_pool_backward(rank: int, g: Tensor, x: Tensor) -> Tensor:
    return _add_back(g, list(map(_stretches, x.shape[-rank:], g.shape[-rank:])), x.shape[-rank:])


@lowers("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(x: Tensor, counts: list[int]) -> tuple[Tensor, Tensor]:
    rank, sources = len(counts), np.zeros((), np.int64)
    for axis, (given, count) in enumerate(zip(x.shape[-rank:], counts, strict=True)):
        own = _stretches(given, count).sources
        shape = [1] * 2 * rank
        shape[axis], shape[rank + axis] = own.shape
        sources = sources * given + own.reshape(shape)
    table = xp.asarray(sources.reshape(*counts, prod(sources.shape[rank:])), device=x.device)
    windows = xp.take(x.reshape(*x.shape[:-rank], prod(x.shape[-rank:])), table, -1)
    best = windows.argmax(-1, keepdims=True)
    found = (
        xp.take_along_axis(y, best, -1) for y in (windows, xp.broadcast_to(table, windows.shape))
    )
    values, indices = (y[..., 0] for y in found)
    return values, indices


def _edges(mode: Any, x: Tensor, pads: list[int]) -> list[_Taps]:
    each = []
    for given, before, after in zip(x.shape[::-1], pads[::2], pads[1::2], strict=False):
        if given + before + after < 1 or (mode == "reflect" and max(before, after) >= given):
            raise ShapeError(f"a tensor of shape {x.shape} cannot have the padding {pads}")
        places = np.arange(-before, given + after)
        mirrored = given - 1 - abs(given - 1 - abs(places))
        each.append(_Taps(mirrored if mode == "reflect" else np.clip(places, 0, given - 1)))
    return each[::-1]


def _pad(mode: str, x: Tensor, pads: list[int]) -> Tensor:
    return _resample(x, _edges(mode, x, pads))


def _pad_backward(mode: str, g: Tensor, x: Tensor, pads: list[int]) -> Tensor:
    return _add_back(g, _edges(mode, x, pads), x.shape[-len(pads) // 2 :])


for _rank in (2, 3):
    lowers(f"_adaptive_avg_pool{_rank}d_backward", wide=True)(
        partial(_adaptive_avg_pool_backward, _rank)
    )
for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    lowers(_ranks(_name + "_pad{}d"), layout=lambda x, _: format_like(x))(partial(_pad, _mode))
    lowers(_ranks(_name + "_pad{}d_backward"), wide=True)(partial(_pad_backward, _mode))
