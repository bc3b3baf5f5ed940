"""The ops of neural networks. They are cut along the batch, and a normalisation along its lanes."""

from fartensor_backends.cluster import grids
from fartensor_backends.cluster.arrays import ClusterArray
from fartensor_backends.cluster.grids import Box
from fartensor_backends.cluster.kernels.table import combined, on_tiles, serves
from fartensor_backends.cluster.tiles import Tile
from fartensor_protos.dtypes import widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.neural import NEURAL, NORMALISATIONS


@serves(*NEURAL)
def _by_parts(bound: Bound, *arrays: ClusterArray) -> None:
    name, count, first = bound.op.name, len(bound.inputs), arrays[0]
    axis = int(name in NORMALISATIONS)
    length, chunking = first.shape[axis], first.chunking
    # Weights have no batch, whatever the length of their first axis.
    weights = {"nn.conv": 1, "nn.conv_transpose": 1, "nn.conv_weights": 2}.get(name)
    is_cut = [at != weights and x.shape[axis] == length for at, x in enumerate(arrays)]
    size = max([x.spec.size for x, cut in zip(arrays, is_cut, strict=True) if cut])
    each = max(size // max(length, 1), 1)
    chunking.check_task(
        "each lane" if axis else "each item of a batch", each * first.dtype.itemsize
    )
    shared = {at: x.read() for at, x in enumerate(arrays[:count]) if not is_cut[at]}

    results: list[list[tuple[Box, Tile]]] = [[] for _ in arrays[count:]]
    for (span,) in grids.boxes(grids.split((length,), chunking.most(size) // each)):
        wholes = [grids.whole_box(x.shape) for x in arrays]
        boxes = [
            grids.replaced(x, axis, span) if cut else x
            for x, cut in zip(wholes, is_cut, strict=True)
        ]
        given = [shared.get(at) or x[boxes[at]].read() for at, x in enumerate(arrays[:count])]
        tiles = on_tiles(bound, given, *map(grids.shape_of, boxes[count:]))
        for own, box, tile in zip(results, boxes[count:], tiles, strict=True):
            own.append((box, tile))
    for out, own, cut in zip(arrays[count:], results, is_cut[count:], strict=True):
        if not cut:
            total = combined("sum", [tile.astype(widened(out.dtype)) for _, tile in own], chunking)
            own = [(own[0][0], total.astype(out.dtype))]
        out.write(own)
