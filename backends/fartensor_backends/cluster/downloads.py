"""A view's bytes, from the workers to the server, a parcel at a time."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from fartensor_backends.cluster import grids
from fartensor_backends.cluster.arrays import ClusterArray
from fartensor_backends.cluster.chunks import Chunk
from fartensor_backends.cluster.stream import ClusterStream
from fartensor_backends.cluster.strided import BYTE
from fartensor_protos.chunks import chunks
from fartensor_protos.errors import Error
from fartensor_protos.limits import CLUSTER_PARCEL_BYTES

# Parcels that the workers cut while an earlier one is on its way.
_AHEAD = 4


def download(stream: ClusterStream, array: ClusterArray) -> Iterator[memoryview]:
    stream.finish_upload()
    grid = grids.refine(array.runs(), CLUSTER_PARCEL_BYTES // array.dtype.itemsize)
    parcels = (array[box].read().packed().base for box in grids.boxes(grid))
    ready: deque[Chunk] = deque()
    try:
        while True:
            ready += islice(parcels, _AHEAD - len(ready))
            if not ready:
                return
            stream.submit(ready)
            yield from chunks(stream.tasks.gather([ready.popleft()])[0], BYTE)
    except Error:
        stream.forget_failures()
        raise
