"""Reductions: each chunk is reduced where it is, and the partial results are combined."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np

from fartensor_backends._order import depends_on_order, loop_order, product_dtype
from fartensor_backends.cluster import grids, tiles
from fartensor_backends.cluster.arrays import ClusterArray, Operand, as_array
from fartensor_backends.cluster.grids import Box, Chunking
from fartensor_backends.cluster.kernels.table import combined, on_tiles, serves
from fartensor_backends.cluster.tiles import Tile, apply, integer
from fartensor_backends.cluster.worker import pickling, sums
from fartensor_protos.dtypes import FLOAT64, DType, name_of, real_part, widened
from fartensor_protos.ops import Bound, bind_named
from fartensor_protos.spec import Spec, collapsed, contiguous


class _Line(NamedTuple):
    """The boxes of an operand that go into one box of the result. Tiles keep their axes."""

    bound: Bound
    x: ClusterArray
    boxes: Sequence[Box]
    parts: Sequence[Tile]

    @property
    def length(self) -> int:
        """The elements that go into each of the result's."""
        return prod([self.x.shape[axis] for axis in self.bound.params["axis"]])

    @property
    def chunking(self) -> Chunking:
        return self.x.chunking

    def reduced(self, name: str, tile: Tile, **params: str) -> Tile:
        return apply(name, tile, axis=self.bound.params["axis"], keepdims=True, **params)

    def total(self, name: str, parts: Sequence[Tile], **params: str) -> Tile:
        return combined(name, [self.reduced(name, x, **params) for x in parts], self.chunking)

    def sum(self, dtype: DType) -> Tile:
        """Of floats, with no overflow in a part that the other parts would have made up for."""
        if dtype.kind not in "fc":
            return self.total("sum", self.parts, dtype=name_of(dtype))
        params = ("axis", self.bound.params["axis"]), ("keepdims", True), ("dtype", name_of(dtype))
        pairs = []
        for x in self.parts:
            bound = bind_named("sum", (x.spec,), params)
            (spec,), work = bound.outputs, partial(sums.part, pickling.code_of(bound), x.window)
            pairs += tiles.computed(work, [x], [Spec((2, *spec.shape), dtype)])
        pair = combined("sum", pairs, self.chunking)
        return tiles.computed(partial(sums.whole, pair.window), [pair], [spec])[0]


def _fold(line: _Line) -> Tile:
    name = line.bound.op.name
    params = {"dtype": name_of(line.bound.result)} if name == "prod" else {}
    return line.total(name, line.parts, **params)


def _sum(line: _Line) -> Tile:
    return line.sum(widened(line.bound.result))


def _count_nonzero(line: _Line) -> Tile:
    return combined("sum", [line.reduced("count_nonzero", x) for x in line.parts], line.chunking)


def _mean(line: _Line) -> Tile:
    return apply("divide", line.sum(widened(line.bound.loop[0])), np.array(line.length, FLOAT64))


def _spread(line: _Line) -> Tile:
    """Two passes, as in NumPy, so that a large mean does not swamp the deviations."""
    dtype = widened(line.bound.loop[0])
    mean, squares = _mean(line).astype(dtype), []
    for x in line.parts:
        deviations = apply("subtract", x, mean, dtype=name_of(dtype))
        squares.append(
            apply("square", apply("abs", deviations) if dtype.kind == "c" else deviations)
        )
    total = line.total("sum", squares, dtype=name_of(real_part(dtype)))
    freedom = max(line.length - line.bound.params["correction"], 0)
    variance = apply("divide", total, np.array(freedom, FLOAT64))
    return apply("sqrt", variance) if line.bound.op.name == "std" else variance


def _position(line: _Line) -> Tile:
    """The first of the positions that have the extreme, which is NaN if there is one."""
    name, axes = line.bound.op.name, line.bound.params["axis"]
    extremes = [line.reduced(name.removeprefix("arg"), x) for x in line.parts]
    best = combined(name.removeprefix("arg"), extremes, line.chunking)
    strides = contiguous(line.x.spec).strides
    candidates = []
    for box, x, own in zip(line.boxes, line.parts, extremes, strict=True):
        if len(axes) == 1:
            found, start = apply(name, x, axis=axes[0], keepdims=True), box[axes[0]].start
        else:
            found = apply(name, x, keepdims=True)
            start = sum([span.start * step for span, step in zip(box, strides, strict=True)])
            start //= x.dtype.itemsize
        wins = apply("logical_or", apply("equal", own, best), apply("isnan", own))
        found = apply("add", found, integer(start))
        candidates.append(apply("where", wins, found, integer(line.length)))
    return combined("min", candidates, line.chunking)


def _product_in_order(bound: Bound, x: ClusterArray, target: ClusterArray) -> None:
    """A box's product goes on from that of the box before it. `target` has all of `x`'s axes."""
    axes, order = bound.params["axis"], loop_order(x.shape, x.layout.strides)
    dtype = product_dtype(bound.result, order, axes)
    x, target = x.select(order), target.select(order)
    reduced = [at for at, axis in enumerate(order) if axis in axes]
    kept = [at for at in range(len(order)) if at not in reduced]
    along = int(len(order) - 1 in reduced)  # A box is taken as a matrix, in its own order.
    totals: dict[Box, Tile] = {}
    for box in grids.boxes(x.runs()):
        place = tuple([range(1) if at in reduced else span for at, span in enumerate(box)])
        groups = (kept, reduced) if along else (reduced, kept)
        shape = tuple([prod([len(box[at]) for at in group]) for group in groups])
        tile = x[box].read().select(chain(*groups)).reshape(shape).astype(bound.result)
        if place in totals:
            tile = apply("concat", totals[place], tile.astype(dtype), axis=along)
        totals[place] = apply("prod", tile, axis=along, keepdims=True, dtype=name_of(dtype))
    target.write(
        (place, total.astype(bound.result).reshape(grids.shape_of(place)))
        for place, total in totals.items()
    )


def _reduce(
    method: Callable[[_Line], Tile], bound: Bound, operand: Operand, out: ClusterArray
) -> None:
    x, axes = as_array(operand, out.chunking), bound.params["axis"]
    target = ClusterArray.over(out.base, Spec(collapsed(x.shape, axes), out.dtype))
    if depends_on_order(bound) and x.spec.size:
        _product_in_order(bound, x, target)
        return

    flat = method is _position and len(axes) > 1  # Then a box's positions follow from its first.
    grid = x.runs() if flat else x.grid(whole=() if x.spec.size else axes)
    lines: defaultdict[Box, list[Box]] = defaultdict(list)
    for box in grids.boxes(grid):
        lines[tuple([range(1) if i in axes else span for i, span in enumerate(box)])].append(box)

    def result(place: Box, boxes: list[Box]) -> Tile:
        parts = [x[box].read() for box in boxes]
        if len(parts) > 1:
            return method(_Line(bound, x, boxes, parts)).astype(out.dtype)
        return on_tiles(bound, parts, target[place].shape)[0]

    target.write((place, result(place, boxes)) for place, boxes in lines.items())


for _method, _names in {
    _sum: "sum",
    _fold: "prod min max nanmin nanmax all any",
    _count_nonzero: "count_nonzero",
    _mean: "mean",
    _spread: "var std",
    _position: "argmin argmax",
}.items():
    serves(*_names.split())(partial(_reduce, _method))
