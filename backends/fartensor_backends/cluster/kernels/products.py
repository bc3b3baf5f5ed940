"""`matmul`: products of tiles, added up along the inner axis."""

from fartensor_backends.cluster import grids
from fartensor_backends.cluster.arrays import ClusterArray, reader
from fartensor_backends.cluster.grids import Box, Grid
from fartensor_backends.cluster.kernels.table import combined, serves
from fartensor_backends.cluster.tiles import Tile, apply
from fartensor_protos.dtypes import name_of, widened
from fartensor_protos.ops import Bound


@serves("matmul")
def _matmul(bound: Bound, a: ClusterArray, b: ClusterArray, out: ClusterArray) -> None:
    if len(b.shape) == 1:
        b, out = b.select((0, None)), out.select((*range(len(out.shape)), None))
    if len(a.shape) == 1:
        last = len(out.shape) - 1
        a, out = a.select((None, 0)), out.select((*range(last), None, last))
    *outer, inner = _grid(a, b, out)
    dtype = name_of(widened(out.dtype) if len(inner) > 2 else out.dtype)
    read = reader()

    def part(box: Box) -> Tile:
        *batch, rows, columns = box
        products = []
        for span in grids.spans(inner):
            left, right = read(a, (*batch, rows, span)), read(b, (*batch, span, columns))
            products.append(apply("matmul", left, right, dtype=dtype))
        return combined("sum", products, out.chunking).astype(out.dtype)

    out.write((box, part(box)) for box in grids.boxes(outer))


def _grid(a: ClusterArray, b: ClusterArray, out: ClusterArray) -> Grid:
    """Cuts for the axes of the result, and then for the inner one.

    The largest array is left in its chunks, and the others are cut further only if they must be.
    """
    *batch, rows, columns, inner = range(len(out.shape) + 1)
    cuts: list[grids.Cuts] = [(0, length) for length in (*out.shape, a.shape[-1])]
    roles = (
        (a, (*batch, rows, inner)),
        (b, (*batch, inner, columns)),
        (out, (*batch, rows, columns)),
    )
    for rank, (x, axes) in enumerate(sorted(roles, key=lambda role: -role[0].spec.size)):
        own = axes[-len(x.shape) :]
        if rank == 0:
            grid = x.grid()
        else:
            known = tuple(
                [cuts[at] if n > 1 else (0, n) for at, n in zip(own, x.shape, strict=True)]
            )
            order = sorted(range(len(own)), key=lambda axis: -abs(x.layout.strides[axis]))
            grid = grids.refine(known, x.chunking.largest, order)
        for at, length, found in zip(own, x.shape, grid, strict=True):
            if length > 1:
                cuts[at] = found
    return tuple(cuts)
