"""The ops of neural networks by their definitions, since NumPy has none, and calls of them."""

from itertools import product

import numpy as np

from fartensor._core import recorder
from fartensor_conformance.oracle import ordinary
from fartensor_protos.dtypes import widened


def _pairs(lengths, places, size, stride=1, padding=0, dilation=1):
    """Each place and tap that is on an element, with that element, in row-major order."""
    for place, tap in product(np.ndindex(*places), np.ndindex(*size)):
        element = np.multiply(place, stride) - padding + np.multiply(tap, dilation)
        if ((element >= 0) & (element < lengths)).all():
            yield (..., *place), (..., *tap), (..., *element)


def _places(lengths, size, stride=1, padding=0, dilation=1):
    reach = np.multiply(dilation, np.subtract(size, 1)) + 1
    return tuple((np.add(lengths, np.multiply(2, padding)) - reach) // stride + 1)


def _in_groups(groups, *arrays):
    return [x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:]) for x in arrays]


def conv(x, w, groups=1, places=None, **steps):
    places = places or _places(x.shape[2:], w.shape[2:], **steps)
    out = np.zeros((len(x), len(w), *places), x.dtype)
    xs, ys, (ws,) = _in_groups(groups, x, out, w[None])
    for place, tap, element in _pairs(x.shape[2:], places, w.shape[2:], **steps):
        ys[place] += np.einsum("ngc,gfc->ngf", xs[element], ws[tap])
    return [out]


def conv_transpose(y, w, lengths, groups=1, **steps):
    out = np.zeros((len(y), w.shape[1] * groups, *lengths), y.dtype)
    xs, ys, (ws,) = _in_groups(groups, out, y, w[None])
    for place, tap, element in _pairs(lengths, y.shape[2:], w.shape[2:], **steps):
        xs[element] += np.einsum("ngf,gfc->ngc", ys[place], ws[tap])
    return [out]


def conv_weights(x, y, size, groups=1, **steps):
    out = np.zeros((y.shape[1], x.shape[1] // groups, *size), x.dtype)
    xs, ys, (ws,) = _in_groups(groups, x, y, out[None])
    for place, tap, element in _pairs(x.shape[2:], y.shape[2:], size, **steps):
        ws[tap] += np.einsum("ngc,ngf->gfc", xs[element], ys[place])
    return [out]


def _pooled(x, size, places=None, **steps):
    """Sums, maxima, and the indices of those."""
    places = places or _places(x.shape[2:], size, **steps)
    sums, peaks, found = (np.full(x.shape[:2] + places, start) for start in (0.0, -np.inf, -1))
    for place, _, element in _pairs(x.shape[2:], places, size, **steps):
        wins = (x[element] > peaks[place]) | np.isnan(x[element]) | (found[place] < 0)
        found[place][wins] = np.ravel_multi_index(element[1:], x.shape[2:])
        peaks[place][wins] = x[element][wins]
        sums[place] += x[element]
    return sums.astype(x.dtype), peaks.astype(x.dtype), np.maximum(found, 0)


def sum_pool_transpose(y, lengths, size, **steps):
    out = np.zeros(y.shape[:2] + lengths, y.dtype)
    for place, _, element in _pairs(lengths, y.shape[2:], size, **steps):
        out[element] += y[place]
    return [out]


def normalise(x, weight, bias, eps):
    wide = x.astype(weight.dtype)
    mean, variance = wide.mean((0, 2), keepdims=True), wide.var((0, 2), keepdims=True)
    return ((wide - mean) / np.sqrt(variance + eps) * weight + bias).astype(x.dtype), mean, variance


def normalise_backward(g, x, weight, mean, scale):
    g, y = g * weight, (x - mean) * scale
    along = y * (g * y).mean((0, 2), keepdims=True)
    return [((g - g.mean((0, 2), keepdims=True) - along) * scale).astype(x.dtype)]


def _scores(q, k, masks, scale, causal):
    scores = np.einsum("bqhe,bkhe->bhqk", q, k, dtype=widened(q.dtype)) * scale
    for mask in [*masks, *[np.tri(*scores.shape[2:], dtype=bool)] * causal]:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    return scores


def attention(q, k, v, *masks, scale, causal=False):
    scores = _scores(q, k, masks, scale, causal)
    total = np.logaddexp.reduce(scores, 3)
    total[total == -np.inf] = 0
    out = np.einsum("bhqk,bkhe->bqhe", np.exp(scores - total[..., None]), v)
    return out.astype(q.dtype), total


def attention_backward(g, out, total, q, k, v, *masks, scale, causal=False):
    weights = np.exp(_scores(q, k, masks, scale, causal) - total[..., None])
    level = np.einsum("bqhe,bqhe->bhq", g, out)[..., None]
    of_scores = weights * (np.einsum("bqhe,bkhe->bhqk", g, v) - level) * scale
    sums = ("bhqk,bkhe->bqhe", of_scores, k), ("bhqk,bqhe->bkhe", of_scores, q)
    return [np.einsum(*x).astype(q.dtype) for x in (*sums, ("bhqk,bqhe->bkhe", weights, g))]


DEFINITIONS = {
    "nn.conv": conv,
    "nn.conv_transpose": conv_transpose,
    "nn.conv_weights": conv_weights,
    "nn.sum_pool": lambda x, **params: _pooled(x, **params)[:1],
    "nn.max_pool": lambda x, **params: _pooled(x, **params)[1:2],
    "nn.argmax_pool": lambda x, **params: _pooled(x, **params)[2:],
    "nn.sum_pool_transpose": sum_pool_transpose,
    "nn.normalise": normalise,
    "nn.normalise_backward": normalise_backward,
    "nn.attention": attention,
    "nn.attention_backward": attention_backward,
}


def results_of(xp, op, *operands, **params):
    if xp is np:
        return list(DEFINITIONS[op](*operands, **params))
    more = []
    return [recorder.apply(op, operands, tuple(params.items()), more=more), *more]


class Wide(tuple):
    """The shape of an operand that is float32 beside halves."""


class Mask(tuple):
    """That of one of bools."""


def operands_of(shapes, dtype):
    kinds = {tuple: np.dtype(dtype), Wide: widened(np.dtype(dtype)), Mask: np.dtype(bool)}
    return [
        ordinary(shape, kinds[type(shape)], seed) if type(shape) is Mask
        else (ordinary(shape, float, seed) / 4).astype(kinds[type(shape)])
        for seed, shape in enumerate(shapes)
    ]  # fmt: skip


CALLS = {op: [] for op in DEFINITIONS}
"""For each op, pairs of a sample's `call` and its `operands`."""


def _add(op, *shapes, results=1, **params):
    for at in range(results):

        def call(xp, dtype, *operands, at=at):
            pairs = zip(operands, shapes, strict=True)  # The oracle is given even bools as doubles.
            given = [x.astype(bool, copy=False) if type(shape) is Mask else x for x, shape in pairs]
            return results_of(xp, op, *given, **params)[at]

        CALLS[op].append((call, lambda dtype: operands_of(shapes, dtype)))


for _x, _w, _steps in (
    ((2, 2, 5), (3, 2, 2), {"stride": 2, "padding": 1}),
    ((1, 4, 4, 3), (2, 2, 2, 2), {"stride": (3, 1), "dilation": (1, 2), "groups": 2}),
):
    _y = conv(np.zeros(_x), np.zeros(_w), **_steps)[0].shape
    _add("nn.conv", _x, _w, **_steps)
    _add("nn.conv_transpose", _y, _w, lengths=_x[2:], **_steps)
    _add("nn.conv_weights", _x, _y, size=_w[2:], **_steps)

_WINDOW = {"size": (3, 2), "stride": 2, "padding": (1, 0)}
for _op in ("nn.sum_pool", "nn.max_pool", "nn.argmax_pool"):
    _add(_op, (2, 2, 4, 3), places=(2, 2), **_WINDOW)
_add("nn.sum_pool_transpose", (2, 2, 2, 2), lengths=(4, 3), **_WINDOW)

_LANES, _EACH = (2, 3, 4), Wide((1, 3, 1))
_add("nn.normalise", _LANES, _EACH, Wide((1, 1, 4)), eps=0.125, results=3)
_add("nn.normalise_backward", _LANES, _LANES, Wide((1, 1, 4)), _EACH, _EACH)

_Q, _K, _V, _OUT = (2, 3, 2, 2), (2, 4, 2, 2), (2, 4, 2, 3), (2, 3, 2, 3)
for _masks, _causal in (([Mask((2, 1, 3, 4))], True), ([(1, 2, 1, 4)], False)):
    _add("nn.attention", _Q, _K, _V, *_masks, scale=0.5, causal=_causal, results=2)
    _given = _OUT, _OUT, Wide((2, 2, 3)), _Q, _K, _V, *_masks
    _add("nn.attention_backward", *_given, scale=0.5, causal=_causal, results=3)
