"""Attention, a block of heads and queries at a time. The backward pass makes its scores anew."""

from collections.abc import Callable, Sequence

import numpy as np

from fartensor_backends._cuts import Box, Boxes, area, rows_of
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels.neural import steps
from fartensor_backends.cuda.kernels.neural.steps import compute, multiply, transposed
from fartensor_backends.cuda.programs import convert, converted
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import BOOL, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec, collapsed


def _by_head(x: GpuArray, *box: slice) -> GpuArray:
    return x.permuted(0, 2, 1, 3).sliced(*box)


class _Blocks:
    def __init__(self, gpu: Gpu, bound: Bound, q: Spec, v: Spec) -> None:
        (batch, queries, heads, features), (_, keys, _, values) = q.shape, v.shape
        self.gpu, self.causal, self.dtype = gpu, bound.params["causal"], widened(q.dtype)
        self.scale, self.lowest = (
            np.array(x, self.dtype) for x in (bound.params["scale"], -np.inf)
        )
        along = queries, steps.TILE_ELEMENTS // keys
        self.rows = Boxes(along)
        most = steps.TILE_ELEMENTS // (max(area(*self.rows[0]), features + values) * keys)
        self.heads = Boxes(*rows_of(batch, heads, most))
        self.all = Boxes(*rows_of(batch, heads, most), along)
        shapes = self.all.shapes()
        self.nbytes = max(self._bytes(shape, keys, max(features, values)) for shape in shapes)

    def _bytes(self, shape: tuple[int, ...], keys: int, width: int) -> int:
        """Enough for the backward pass: its operands and totals, its products, and a fold."""
        *batch, rows = shape

        def matrices(*sides: int) -> Spec:
            return Spec((*batch, *sides), self.dtype)

        sides = [(rows, width, keys)] * 2 + [(rows, keys, width), (keys, rows, width)]
        products = [
            steps.multiply_bytes(self.gpu, matrices(a, b), matrices(b, c)) for a, b, c in sides
        ]
        folds = steps.fold_bytes(matrices(rows, max(keys, width)), (3,))
        return 4 * matrices(rows + keys, width).nbytes + sum(products) + 2 * folds

    def of(self, x: GpuArray, *box: slice) -> GpuArray:
        """(batch, heads, length, features), as cuBLAS can read it."""
        part = _by_head(x, *box)
        return converted(self.gpu, part, Spec(part.shape, self.dtype))

    def scores(self, q: GpuArray, k: GpuArray, masks: Sequence[GpuArray], *box: slice) -> GpuArray:
        scores = multiply(self.gpu, q, transposed(k))
        formula = "s * scale"
        named: dict[str, Operand] = {"s": scores, "scale": self.scale, "lowest": self.lowest}
        for mask in masks:
            key = zip(box, mask.shape, strict=False)
            named["mask"] = mask.sliced(*[at if length > 1 else slice(None) for at, length in key])
            formula += " + (mask ? 0 : lowest)" if mask.dtype == BOOL else " + mask"
        if self.causal:
            numbers = {"first": box[2].start, "rows": scores.shape[2], "keys": scores.shape[3]}
            named |= {name: np.array(n, np.int64) for name, n in numbers.items()}
            formula = f"i % keys > first + i / keys % rows ? lowest : {formula}"
        compute(self.gpu, scores, formula, **named)
        return scores

    def fold(self, op: str, term: str, **operands: GpuArray) -> GpuArray:
        shape = next(iter(operands.values())).shape
        out = self.gpu.allocate(Spec(collapsed(shape, (3,)), self.dtype))
        return steps.fold(self.gpu, op, out, shape, (3,), term, **operands)


def _column(total: GpuArray, *box: slice) -> GpuArray:
    part = total.sliced(*box)
    return part.part((*part.shape, 1), (*part.strides, 0))


def _attend(blocks: _Blocks, arrays: Sequence[GpuArray], heads: Box, rows: slice) -> None:
    (q, k, v, *masks, out, total), gpu = arrays, blocks.gpu
    scores = blocks.scores(blocks.of(q, *heads, rows), blocks.of(k, *heads), masks, *heads, rows)
    peak = blocks.fold("max", "s", s=scores)
    shift = "(peak == lowest ? 0 : peak)"
    compute(gpu, scores, f"op::exp(s - {shift})", s=scores, peak=peak, lowest=blocks.lowest)
    sums, weighted = blocks.fold("sum", "s", s=scores), multiply(gpu, scores, blocks.of(v, *heads))
    compute(gpu, _by_head(out, *heads, rows), "sum == 0 ? y : y / sum", y=weighted, sum=sums)
    compute(
        gpu, _column(total, *heads, rows), "sum == 0 ? 0 : op::log(sum) + peak", sum=sums, peak=peak
    )


def _forward(gpu: Gpu, bound: Bound) -> Kernel:
    blocks = _Blocks(gpu, bound, bound.inputs[0], bound.inputs[2])

    def run(*arrays: GpuArray) -> None:
        for box in blocks.all:
            _attend(blocks, arrays, box[:2], box[2])

    return Kernel(run, lambda *_: blocks.nbytes)


def _pull(blocks: _Blocks, arrays: Sequence[GpuArray], heads: Box) -> None:
    (g, out, total, q, k, v, *masks, dq, dk, dv), gpu = arrays, blocks.gpu
    k, v = blocks.of(k, *heads), blocks.of(v, *heads)
    of_keys, of_values = gpu.allocate(k.spec), gpu.allocate(v.spec)

    def add(to: GpuArray, a: GpuArray, b: GpuArray, rows: slice) -> None:
        formula = "sum + share" if rows.start else "share"
        compute(gpu, to, formula, sum=to, share=multiply(gpu, transposed(a), b))

    def pull_rows(rows: slice) -> None:
        queries, pulled = blocks.of(q, *heads, rows), blocks.of(g, *heads, rows)
        weights = blocks.scores(queries, k, masks, *heads, rows)
        compute(gpu, weights, "op::exp(s - total)", s=weights, total=_column(total, *heads, rows))
        add(of_values, weights, pulled, rows)
        level = blocks.fold("sum", "g * y", g=pulled, y=_by_head(out, *heads, rows))
        of_scores = multiply(gpu, pulled, transposed(v))
        compute(
            gpu,
            of_scores,
            "(d - level) * w * scale",
            d=of_scores,
            level=level,
            w=weights,
            scale=blocks.scale,
        )
        add(of_keys, of_scores, queries, rows)
        convert(gpu, multiply(gpu, of_scores, k), _by_head(dq, *heads, rows))

    for (rows,) in blocks.rows:
        pull_rows(rows)
    convert(gpu, of_keys, _by_head(dk, *heads))
    convert(gpu, of_values, _by_head(dv, *heads))


def _backward(gpu: Gpu, bound: Bound) -> Kernel:
    blocks = _Blocks(gpu, bound, bound.inputs[3], bound.inputs[5])

    def run(*arrays: GpuArray) -> None:
        for heads in blocks.heads:
            _pull(blocks, arrays, heads)

    return Kernel(run, lambda *_: blocks.nbytes)


FACTORIES: dict[str, Callable[[Gpu, Bound], Kernel]] = {
    "nn.attention": _forward,
    "nn.attention_backward": _backward,
}
