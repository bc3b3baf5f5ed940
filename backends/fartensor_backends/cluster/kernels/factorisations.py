"""Factorisations. A tall QR or SVD is spread over the chunks; any other matrix is one task's."""

from collections.abc import Sequence
from itertools import count
from math import prod
from typing import NamedTuple

import numpy as np

from fartensor_backends.cluster import grids, stream
from fartensor_backends.cluster.arrays import ClusterArray, reader
from fartensor_backends.cluster.grids import Box
from fartensor_backends.cluster.kernels.table import on_tiles, serves
from fartensor_backends.cluster.tiles import Tile, apply, apply_all
from fartensor_protos.dtypes import FLOAT64
from fartensor_protos.ops import Bound
from fartensor_protos.ops.linalg import BREAKDOWNS

_Results = list[list[tuple[Box, Tile]]]

_THIN: dict[str, dict[str, object]] = {
    "linalg.qr": {"mode": "reduced"},
    "linalg.svd": {"full_matrices": False},
    "linalg.svdvals": {},
}
# With fewer rows for each column, a box's R would be nearly as large as the box.
_MIN_ASPECT = 4


@serves(*BREAKDOWNS)
def _factorise(bound: Bound, *arrays: ClusterArray) -> None:
    operands, outputs = arrays[: len(bound.inputs)], arrays[len(bound.inputs) :]
    x, name = operands[0], bound.op.name
    thin = len(x.shape) == 2 and _THIN.get(name) == bound.params
    if thin and name != "linalg.qr" and x.shape[0] < x.shape[1]:
        # The factors of a transpose are the transposes of the factors, in the other order.
        flipped = [y.select(range(len(y.shape))[::-1]) for y in (x, *outputs[::-1])]
        if len(_rows(flipped[0])) > 1:
            x, outputs = flipped[0], tuple(flipped[1:])
    if thin and len(rows := _rows(x)) > 1:
        results = [
            [(box, tile.astype(out.dtype)) for box, tile in own]
            for out, own in zip(outputs, _tall(bound, x, rows), strict=True)
        ]
    else:
        results = _whole_matrices(bound, operands, outputs)
    if bound.fallible:
        stream.current().compute([tile.base for own in results for _, tile in own])
    for out, own in zip(outputs, results, strict=True):
        out.write(own)


def _whole_matrices(
    bound: Bound, operands: Sequence[ClusterArray], outputs: Sequence[ClusterArray]
) -> _Results:
    """Only the batch axes are cut."""
    vector = bound.op.name == "linalg.solve" and len(operands[1].shape) == 1
    rank = len(outputs[0].shape) - 2 + vector if len(operands) > 1 else len(operands[0].shape) - 2
    batch, chunking = outputs[0].shape[:rank], outputs[0].chunking
    cores = [x.shape[-2:] for x in operands] + [x.shape[rank:] for x in outputs]
    size = max(*map(prod, cores), 1)
    chunking.check_task("each whole matrix", size * bound.loop[0].itemsize)
    read = reader()
    results: _Results = [[] for _ in outputs]
    for box in grids.boxes(grids.split(batch, chunking.most(prod(batch) * size) // size)):
        given = [read(x, box + grids.whole_box(x.shape[-2:])) for x in operands]
        places = [box + grids.whole_box(x.shape[rank:]) for x in outputs]
        tiles = on_tiles(bound, given, *map(grids.shape_of, places))
        for own, place, tile in zip(results, places, tiles, strict=True):
            own.append((place, tile))
    return results


def _rows(x: ClusterArray) -> list[range]:
    """The rows of a matrix, in runs that are each much longer than it is wide."""
    length, width = x.shape
    cuts = [0]
    for cut in x.grid(whole=[1])[0][1:] if width else ():
        if min(cut - cuts[-1], length - cut) >= _MIN_ASPECT * width:
            cuts.append(cut)
    return grids.spans((*cuts, length))


def _tall(bound: Bound, x: ClusterArray, rows: list[range]) -> _Results:
    """With `x = QR`, the factors of `x` follow from those of the small `R`."""
    name, columns = bound.op.name, range(x.shape[1])
    dtype = np.promote_types(bound.loop[0], FLOAT64)  # NumPy too rounds only its results.
    longest = max(map(len, rows)) * len(columns) * dtype.itemsize
    x.chunking.check_task(f"{_MIN_ASPECT} rows for each column", longest)
    parts = [x[span, columns].read().astype(dtype) for span in rows]
    tree = _Tsqr.of(parts, max(x.chunking.largest // len(columns) ** 2, _MIN_ASPECT))
    if name == "linalg.svdvals":
        return [[((columns,), apply(name, tree.r))]]
    if name == "linalg.qr":
        left, others = tree.q_times(None), [tree.r]
    else:
        u, *others = apply_all("linalg.svd", tree.r)
        left = tree.q_times(u)
    first: list[tuple[Box, Tile]]
    first = [((span, columns), tile) for span, tile in zip(rows, left, strict=True)]
    return [first, *[[(grids.whole_box(tile.shape), tile)] for tile in others]]


class _Tsqr(NamedTuple):
    """The QR of a run of rows: of one tile, or of the `R`s of shorter runs, one above another."""

    q: Tile
    r: Tile
    below: Sequence["_Tsqr"]

    @classmethod
    def of(cls, parts: Sequence[Tile], fan_in: int) -> "_Tsqr":
        length = -(-len(parts) // fan_in)
        runs = [parts[at : at + length] for at in range(0, len(parts), length)]
        below = [cls.of(run, fan_in) for run in runs] if len(parts) > 1 else []
        matrix = apply("concat", *[node.r for node in below]) if below else parts[0]
        q, r = apply_all("linalg.qr", matrix)
        return cls(q, r, below)

    def q_times(self, factor: Tile | None) -> list[Tile]:
        """The whole `Q` times a square matrix, in a tile for each part."""
        product = apply("matmul", self.q, factor) if factor else self.q
        width = product.shape[1]
        blocks = (product.along(0, range(at, at + width)) for at in count(0, width))
        pairs = zip(self.below, blocks, strict=False)
        return [tile for node, block in pairs for tile in node.q_times(block)] or [product]
