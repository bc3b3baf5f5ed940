"""`take`, `put` and `flatnonzero`. Indices stay on the workers; only counts reach the server."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, product
from math import prod
from typing import NamedTuple

from fartensor_backends.cluster import grids, stream, tiles
from fartensor_backends.cluster.arrays import ClusterArray, Operand, as_array
from fartensor_backends.cluster.grids import Box, Grid
from fartensor_backends.cluster.kernels.table import serves
from fartensor_backends.cluster.tiles import Tile, apply, integer
from fartensor_backends.cluster.worker import routing
from fartensor_protos.ops import Bound
from fartensor_protos.ops.arguments import broadcast
from fartensor_protos.ops.conditions import check_condition
from fartensor_protos.ops.selection import check_count, selected_shape


class _Share(NamedTuple):
    """Those of some indices that lie in one box of the indexed axes."""

    box: Box
    places: Tile
    indices: list[Tile]


class _Route(NamedTuple):
    """One box of the indices."""

    box: Box
    order: Tile
    """The places of all its shares, one after another."""
    shares: list[_Share]


def _routes(grid: Grid, axis: int, indices: Sequence[ClusterArray]) -> Iterator[_Route]:
    """Check the indices into a tensor that `grid` cuts, and find the box of each. It waits."""
    end, shape = axis + len(indices), broadcast(*[x.shape for x in indices])
    if 0 in shape:
        return
    chunking = indices[0].chunking
    each = grids.widest(grid[:axis] + grid[end:])  # The elements that one index selects.
    boxes = list(grids.boxes(grids.split(shape, chunking.most(prod(shape) * each) // each)))
    read, found = cache(ClusterArray.read), []
    for box in boxes:
        given = [read(x.under(box)) for x in indices]
        arguments = grid[axis:end], axis, grids.shape_of(box), [x.window for x in given]
        results = routing.results_of(grid[axis:end], grids.shape_of(box))
        found.append(tiles.computed(partial(routing.route, *arguments), given, results))
    counts = stream.current().fetch([x for x, _ in found], keeping=[table for _, table in found])
    for box, own, (_, table) in zip(boxes, counts, found, strict=True):
        shares = []
        spans = grids.spans((0, *accumulate(own.tolist())))
        for indexed, span in zip(grids.boxes(grid[axis:end]), spans, strict=True):
            if span:
                places, *local = _rows(table.along(1, span).portable())
                shares.append(_Share(indexed, places, local))
        yield _Route(box, _rows(table)[0], shares)


def _rows(table: Tile) -> list[Tile]:
    return [table.along(0, range(at, at + 1)).select([1]) for at in range(table.shape[0])]


def _around(grid: Grid, axis: int, count: int) -> Iterator[tuple[Box, Box]]:
    """The boxes of the axes before those that are indexed, and after them."""
    return product(grids.boxes(grid[:axis]), grids.boxes(grid[axis + count :]))


@serves("take")
def _take(bound: Bound, *arrays: Operand) -> None:
    assert isinstance(arrays[-1], ClusterArray)
    x, *indices, out = [as_array(array, arrays[-1].chunking) for array in arrays]
    axis, grid, read = bound.params["axis"], x.grid(), cache(ClusterArray.read)
    results = []
    for box, order, shares in _routes(grid, axis, indices):
        back = apply("argsort", order) if len(shares) > 1 else None
        for before, after in _around(grid, axis, len(indices)):
            parts = [
                apply("take", read(x[before + share.box + after]), *share.indices, axis=axis)
                for share in shares
            ]
            tile = parts[0]
            if back:
                tile = apply("take", apply("concat", *parts, axis=axis), back, axis=axis)
            place = before + box + after
            results.append((place, tile.reshape(grids.shape_of(place))))
    out.write(results)


@serves("put")
def _put(bound: Bound, *arrays: Operand) -> None:
    assert isinstance(arrays[-1], ClusterArray)
    values, *indices, target = [as_array(array, arrays[-1].chunking) for array in arrays]
    axis, grid = bound.params["axis"], target.grid()
    values = values.broadcast_to(selected_shape(target.spec, bound.inputs[1:], axis))
    changed: dict[Box, Tile] = {}
    for box, order, shares in _routes(grid, axis, indices):
        for before, after in _around(grid, axis, len(indices)):
            flat = (*grids.shape_of(before), *order.shape, *grids.shape_of(after))
            given = values[before + box + after].read().reshape(flat)
            for share in shares:
                own = apply("take", given, share.places, axis=axis) if len(shares) > 1 else given
                place = before + share.box + after
                old = changed.get(place) or target[place].read()
                changed[place] = apply("put", old, own, *share.indices, **bound.params)
    target.write(changed.items())


@serves("require")
def _require(bound: Bound, holds: Operand, out: ClusterArray) -> None:
    tile = as_array(holds, out.chunking).read()
    check_condition(bound, *stream.current().fetch([tile]))
    out.write([((), tile)])


@serves("flatnonzero")
def _flatnonzero(bound: Bound, mask: Operand, out: ClusterArray) -> None:
    x = as_array(mask, out.chunking)
    parts = [x[box].read() for box in grids.boxes(x.runs())]
    counts = [int(n) for n in stream.current().fetch([apply("count_nonzero", y) for y in parts])]
    check_count(sum(counts), out.spec.size)
    starts = accumulate([part.spec.size for part in parts], initial=0)
    spans = grids.spans((0, *accumulate(counts)))
    out.write(
        ((span,), apply("add", apply("flatnonzero", part, count=len(span)), integer(start)))
        for part, span, start in zip(parts, spans, starts, strict=False)
        if span
    )
