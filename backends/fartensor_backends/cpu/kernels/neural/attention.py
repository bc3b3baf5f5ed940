"""Attention, a block of heads and queries at a time. The backward pass makes its scores anew."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fartensor_backends._cuts import Box, Boxes, area, rows_of
from fartensor_backends.cpu.kernels.neural.slices import ELEMENTS, Sliced, over
from fartensor_backends.cpu.kernels.table import Array
from fartensor_protos.dtypes import BOOL, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec

_FEWEST_QUERIES = 64  # With fewer, BLAS spends its time packing the keys.


class _Blocks:
    def __init__(self, bound: Bound, q: Spec, v: Spec) -> None:
        (batch, queries, heads, features), (_, keys, _, values) = q.shape, v.shape
        self.scale: float = bound.params["scale"]
        self.causal, self.dtype = bound.params["causal"], widened(q.dtype)
        along = queries, max(2 * ELEMENTS // keys, _FEWEST_QUERIES)
        self.rows = Boxes(along)
        rows = area(*self.rows[0])
        across = rows_of(batch, heads, 2 * ELEMENTS // (max(rows, features) * keys))
        self.heads, self.all = Boxes(*across), Boxes(*across, along)
        elements = 3 * rows * keys + 4 * (rows + keys) * (features + values)
        self.nbytes = area(*self.heads[0]) * elements * self.dtype.itemsize

    def of(self, x: Array, heads: Box, rows: slice = slice(None)) -> Array:
        """(batch, heads, length, features), as BLAS can read it."""
        part = x.swapaxes(1, 2)[*heads, rows]
        suits = part.strides[3] == part.itemsize and part.strides[2] >= part[0, 0, 0].nbytes
        return part if suits and x.dtype == self.dtype else np.ascontiguousarray(part, self.dtype)

    def keys(self, rows: slice) -> slice:
        """Those that any of these queries may see."""
        return slice(rows.stop if self.causal else None)

    def scores(self, q: Array, k: Array, masks: Sequence[Array], *box: slice) -> Array:
        """`q` has been scaled. `box` is of the batch, the heads and the queries."""
        scores: Array = q @ k.mT
        rows, count = box[2], scores.shape[3]
        for mask in masks:
            # What is broadcast is converted only once.
            key = zip((*box, slice(count)), mask.strides, mask.shape, strict=True)
            part = mask[*[at if step and length > 1 else slice(1) for at, step, length in key]]
            if part.dtype != BOOL:
                scores += part.astype(self.dtype, copy=False)
            elif not part.all():
                scores += np.where(part, *np.array([0, -np.inf], self.dtype))
        if self.causal and rows.start < count:
            ahead = np.arange(rows.start, count) > np.arange(rows.start, rows.stop)[:, None]
            np.copyto(scores[..., rows.start :], -np.inf, where=ahead)
        return scores


def _forward(bound: Bound) -> Sliced:
    blocks = _Blocks(bound, bound.inputs[0], bound.inputs[2])

    def attend(arrays: Sequence[Array], box: Box) -> None:
        (q, k, v, *masks, out, total), heads, rows = arrays, box[:2], box[2]
        k, v = (blocks.of(x, heads, blocks.keys(rows)) for x in (k, v))
        scores = blocks.scores(blocks.of(q, heads, rows) * blocks.scale, k, masks, *heads, rows)
        peak = scores.max(3, keepdims=True)
        peak[peak == -np.inf] = 0
        scores -= peak
        np.exp(scores, scores)
        sums = scores @ np.ones((scores.shape[3], 1), blocks.dtype)
        sums[sums == 0] = 1
        np.divide(scores @ v, sums, out.swapaxes(1, 2)[*heads, rows], casting="unsafe")
        total[*heads, rows] = (np.log(sums) + peak)[..., 0]

    return Sliced(lambda *arrays: [over(blocks.all, partial(attend, arrays))], blocks.nbytes)


def _backward(bound: Bound) -> Sliced:
    blocks = _Blocks(bound, bound.inputs[3], bound.inputs[5])

    def pull(arrays: Sequence[Array], heads: Box) -> None:
        g, out, total, q, k, v, *masks, dq, dk, dv = arrays
        k, v = blocks.of(k, heads), blocks.of(v, heads)
        of_keys, of_values = np.zeros(k.shape, k.dtype), np.zeros(v.shape, v.dtype)
        for (rows,) in blocks.rows:
            seen = ..., blocks.keys(rows), slice(None)
            scaled, pulled = blocks.of(q, heads, rows) * blocks.scale, blocks.of(g, heads, rows)
            weights = blocks.scores(scaled, k[seen], masks, *heads, rows)
            weights -= total[*heads, rows, None]
            np.exp(weights, weights)
            of_values[seen] += weights.mT @ pulled
            of_scores = pulled @ v[seen].mT
            of_scores -= np.vecdot(pulled, blocks.of(out, heads, rows))[..., None]
            of_scores *= weights
            of_keys[seen] += of_scores.mT @ scaled
            dq.swapaxes(1, 2)[*heads, rows] = of_scores @ k[seen] * blocks.scale
        dk.swapaxes(1, 2)[heads], dv.swapaxes(1, 2)[heads] = of_keys, of_values

    return Sliced(lambda *arrays: [over(blocks.heads, partial(pull, arrays))], blocks.nbytes)


FACTORIES: dict[str, Callable[[Bound], Sliced]] = {
    "nn.attention": _forward,
    "nn.attention_backward": _backward,
}
