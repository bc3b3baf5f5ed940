"""The ops that compute an element from its position, and those that join arrays."""

from collections.abc import Iterator

import numpy as np

from fartensor_backends.cluster import grids, tiles
from fartensor_backends.cluster.arrays import ClusterArray, Operand, Part, as_array, reader
from fartensor_backends.cluster.kernels.table import on_tiles, serves
from fartensor_backends.cluster.tiles import Tile, apply
from fartensor_protos.dtypes import DType, accumulator, name_of, real_part, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec


def _counts(span: range, dtype: DType) -> Tile:
    return apply("arange", start=span.start, stop=span.stop).astype(dtype)


@serves("arange")
def _arange(bound: Bound, out: ClusterArray) -> None:
    def part(span: range) -> Tile:
        if not span.start:
            return on_tiles(bound, (), (len(span),))[0]
        # As NumPy does: round the first two values to the dtype, and go on by their difference.
        start, ends = bound.params["start"], np.empty(2, out.dtype)
        with np.errstate(all="ignore"):
            ends[:] = [start, start + bound.params["step"]]
            first, second = ends.astype(widened(out.dtype))
            if len(span) == 1 == span.start:
                return tiles.as_tile(ends[1:])
            step = np.asarray(second - first)
        steps = apply("multiply", _counts(span, step.dtype), step)
        return apply("add", np.asarray(first), steps).astype(out.dtype)

    out.write((box, part(box[0])) for box in grids.boxes(out.grid()))


@serves("linspace")
def _linspace(bound: Bound, *arrays: ClusterArray) -> None:
    *ends, out = arrays
    read, grid = reader(), out.grid()
    loop = accumulator(bound.loop[0])
    count, endpoint = out.shape[0], bound.params["endpoint"]

    def part(box: grids.Box) -> Tile:
        given = [read(x, box[1:]) for x in ends]
        if len(box[0]) == count:
            return on_tiles(bound, given, grids.shape_of(box))[0]
        start, stop = (tiles.as_tile(x).astype(loop) for x in given)
        intervals = np.array(count - endpoint, real_part(loop))
        step = apply("divide", apply("subtract", stop, start), intervals)
        column = (0, *[None] * len(box[1:]))
        values = apply("add", apply("multiply", _counts(box[0], loop).select(column), step), start)
        if endpoint and box[0].stop == count:
            at = apply("arange", start=box[0].start, stop=count).select(column)
            values = apply("where", apply("equal", at, tiles.integer(count - 1)), stop, values)
        if out.dtype.kind in "iu":
            values = apply("floor", values.astype(real_part(loop)))
        return values.astype(out.dtype)

    out.write((box, part(box)) for box in grids.boxes(grid))


@serves("eye")
def _eye(bound: Bound, out: ClusterArray) -> None:
    def part(rows: range, columns: range) -> Tile:
        k = bound.params["k"] + rows.start - columns.start
        return apply("eye", n_rows=len(rows), n_cols=len(columns), k=k, dtype=name_of(out.dtype))

    out.write((box, part(*box)) for box in grids.boxes(out.grid()))


@serves("tril", "triu")
def _triangle(bound: Bound, x: ClusterArray, out: ClusterArray) -> None:
    x = x.broadcast_to(out.shape)

    def part(box: grids.Box) -> Tile:
        k = bound.params["k"] + box[-2].start - box[-1].start
        return apply(bound.op.name, x[box].read(), k=k)

    out.write((box, part(box)) for box in grids.boxes(x.grid()))


@serves("concat", "stack")
def _join(bound: Bound, *arrays: Operand) -> None:
    *operands, out = arrays
    assert isinstance(out, ClusterArray)
    axis = bound.params["axis"]

    def parts() -> Iterator[Part]:
        at = 0
        for operand in operands:
            x = as_array(operand, out.chunking)
            if axis is None:
                length = x.spec.size
                spec = Spec(x.shape, out.dtype)
                place = ClusterArray.over(out.base, spec, at * out.dtype.itemsize)
            elif bound.op.name == "concat":
                length = x.shape[axis]
                place = out.along(axis, range(at, at + length))
            else:
                length, others = 1, [i for i in range(len(out.shape)) if i != axis]
                place = out.along(axis, range(at, at + 1)).select(others)
            at += length
            for box in grids.boxes(x.grid()) if x.spec.size else ():
                yield place[box], x[box].read().astype(out.dtype)

    out.base.write(parts())
