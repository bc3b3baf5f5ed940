"""The ops that work along one axis: sorts, FFTs, scans, convolution and search."""

from functools import partial

from fartensor_backends._order import depends_on_order
from fartensor_backends.cluster import grids, tiles
from fartensor_backends.cluster.arrays import ClusterArray, Operand, as_array
from fartensor_backends.cluster.grids import Box
from fartensor_backends.cluster.kernels.table import combined, on_tiles, serves
from fartensor_backends.cluster.tiles import Tile, apply
from fartensor_backends.cluster.worker import pickling, scans
from fartensor_protos.dtypes import FLOAT32, FLOAT64, accumulator, name_of
from fartensor_protos.ops import Bound, bind_named
from fartensor_protos.ops.sequences import SCANS, SORTS, TRANSFORMS


@serves(*SORTS, *TRANSFORMS)
def _whole_lanes(bound: Bound, x: ClusterArray, out: ClusterArray) -> None:
    axis = bound.params["axis"]
    lane = max([array.shape[axis] * array.dtype.itemsize for array in (x, out)])
    x.chunking.check_task(f"the whole of axis {axis}", lane)
    results = []
    for box in grids.boxes(max(x, out, key=lambda array: array.spec.size).grid(whole=[axis])):
        given, place = (grids.replaced(box, axis, range(y.shape[axis])) for y in (x, out))
        results.append((place, on_tiles(bound, [x[given].read()], grids.shape_of(place))[0]))
    out.write(results)


@serves(*SCANS)
def _scan(bound: Bound, x: ClusterArray, out: ClusterArray) -> None:
    """Each box is joined to the total of those before it.

    It is first scanned by itself, beside the others. Only a product of floats, and a sum of halves
    or complex numbers, waits for that total and goes on from it.
    """
    name, axis, dtype = bound.op.name, bound.params["axis"], accumulator(out.dtype)
    params = {"dtype": name_of(dtype)} if name in ("cumulative_sum", "cumulative_prod") else {}
    totals: dict[Box, Tile] = {}
    results = []
    for box in grids.boxes(x.grid()):
        lane, length = grids.replaced(box, axis, range(0)), len(box[axis])
        tile, before = x[box].read().astype(dtype), totals.get(lane)
        if before and name == "cumulative_sum" and dtype in (FLOAT32, FLOAT64):
            tile, totals[lane] = _sums_after(before, tile, axis)
            results.append((box, tile.astype(out.dtype)))
            continue
        if before and depends_on_order(bound):
            tile = apply(name, apply("concat", before, tile, axis=axis), axis=axis, **params)
            tile, before = tile.along(axis, range(1, 1 + length)), None
        else:
            tile = apply(name, tile, axis=axis, **params)
        total = tile.along(axis, range(length - 1, length)).portable()
        if before:
            tile, total = apply(SCANS[name], before, tile), apply(SCANS[name], before, total)
        totals[lane] = total
        results.append((box, tile.astype(out.dtype)))
    out.write(results)


def _sums_after(before: Tile, terms: Tile, axis: int) -> list[Tile]:
    """The running sums of floats that go on from a total, and the last of them by itself."""
    own, length = apply("cumulative_sum", terms, axis=axis), terms.shape[axis]
    ends = [apply(name, own, axis=(axis,), keepdims=True) for name in ("min", "max")]
    ends.append(own.along(axis, range(length - 1, length)))
    # Unlike `apply`, this leaves all three to one task.
    concat = bind_named("concat", tuple([x.spec for x in ends]), (("axis", axis),))
    (extremes,) = tiles.launch(concat, ends)

    def joined(sums: Tile) -> Tile:
        add = pickling.code_of(bind_named("add", (before.spec, sums.spec)))
        operands = [before, sums, extremes, terms]
        work = partial(scans.join, add, axis, tuple([x.window for x in operands]))
        return tiles.computed(work, operands, [sums.spec], gathers=True)[0]

    return [joined(own), joined(extremes.along(axis, range(2, 3)))]


@serves("convolve")
def _convolve(bound: Bound, a: ClusterArray, b: ClusterArray, out: ClusterArray) -> None:
    """Each part of the result comes from the shorter operand and a stretch of the longer."""
    if grids.count(out.grid()) == grids.count(a.grid()) == grids.count(b.grid()) == 1:
        (tile,) = on_tiles(bound, [a.read(), b.read()], out.shape)
        out.write([(grids.whole_box(out.shape), tile)])
        return
    short, long = sorted((a, b), key=lambda x: x.shape)
    out.chunking.check_task("the shorter operand", short.spec.nbytes)
    taps, results = short.read(), []
    for box in grids.boxes(out.grid()):
        start = box[0].start + bound.params["start"]  # In the full convolution.
        stop = start + len(box[0])
        stretch = range(max(start - short.shape[0] + 1, 0), min(stop, long.shape[0]))
        full = apply("convolve", long[(stretch,)].read(), taps, mode="full")
        results.append((box, full[(range(start - stretch.start, stop - stretch.start),)]))
    out.write(results)


@serves("searchsorted")
def _searchsorted(bound: Bound, x: ClusterArray, sought: Operand, out: ClusterArray) -> None:
    """A value's place in the whole is the sum of its places in the parts."""
    values = as_array(sought, out.chunking)
    parts = [x[box].read() for box in grids.boxes(x.grid())]
    results = []
    for box in grids.boxes(values.grid()):
        tile = values[box].read()
        places = [on_tiles(bound, [part, tile], tile.shape)[0] for part in parts]
        results.append((box, combined("sum", places, out.chunking)))
    out.write(results)
