"""A Dask cluster as a backend."""

import logging
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import distributed

from fartensor_backends._fused import FusingBackend, Program
from fartensor_backends.cluster import downloads, kernels
from fartensor_backends.cluster.arrays import ClusterArray, Operand
from fartensor_backends.cluster.chunks import failure_among
from fartensor_backends.cluster.connection import Connection, Scheduler
from fartensor_backends.cluster.grids import Chunking, boxes
from fartensor_backends.cluster.local import LocalCluster
from fartensor_backends.cluster.stream import ClusterStream, current
from fartensor_backends.cluster.tasks import Tasks
from fartensor_backends.cluster.worker.engine import Description
from fartensor_backends.interface import Kernel, Stream
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.errors import CancelledError, UnavailableError
from fartensor_protos.limits import CLUSTER_CHUNK_BYTES
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Layout, Spec


class ClusterBackend(FusingBackend[ClusterArray]):
    """Arrays in the memory of Dask's workers. A kernel describes tasks, and seldom waits."""

    device = "cluster"
    dtypes = frozenset(DTYPES.values())
    ops = frozenset(kernels.KERNELS)
    remote = True
    fuse_from = 1  # Even the smallest op costs more to send than to fuse.

    def __init__(self, scheduler: str | LocalCluster, chunk_bytes: int | None) -> None:
        # The connection says what has gone wrong once, where Dask would say it at every retry.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        self.memory = 0
        self.description = f"Dask {distributed.__version__}, no workers"
        self._chunking = Chunking(chunk_bytes or CLUSTER_CHUNK_BYTES)
        self._scheduler = scheduler
        locate = (
            scheduler.locate
            if isinstance(scheduler, LocalCluster)
            else partial(Scheduler, scheduler)
        )
        self._connection = Connection(locate, self._learn)

    def allocate(self, spec: Spec) -> ClusterArray:
        if spec.size:
            self._connection.client()
        return ClusterArray.new(spec, self._chunking)

    def zeros(self, spec: Spec) -> ClusterArray:
        return self.allocate(spec)

    def duplicate(self, array: ClusterArray) -> ClusterArray:
        copy = self.allocate(array.spec)

        def fill(out: ClusterArray) -> None:
            out.write((box, array[box].read()) for box in boxes(array.grid()))

        if array.spec.size:
            self._run(fill, 1, copy)
        return copy

    def view(self, array: ClusterArray, spec: Spec, layout: Layout) -> ClusterArray:
        return ClusterArray(array.base, spec, layout)

    def copy_in(self, array: ClusterArray, offset: int, data: bytes | memoryview) -> None:
        current().upload(array.base, offset, memoryview(data))

    def copy_out(self, array: ClusterArray) -> Iterator[memoryview]:
        return downloads.download(current(), array)

    def prepare(self, bound: Bound) -> Kernel:
        kernel = partial(kernels.KERNELS[bound.op.name], bound)
        return Kernel(partial(self._run, kernel, len(bound.outputs)))

    def prepare_fused(self, program: Program) -> Kernel:
        def run(*arguments: Operand) -> None:
            try:
                self._connection.client()
                stream = current()
                stream.finish_upload()
                stream.wrote(kernels.elementwise.fused(program, arguments))
            except UnavailableError as error:
                # Nothing was written. One by one, only the ops that need a lost chunk will fail.
                raise CancelledError(str(error)) from None

        return Kernel(run)

    def free(self, array: ClusterArray) -> None:
        array.base.free()

    def is_intact(self, array: ClusterArray) -> bool:
        return not failure_among(array.base.chunks())

    def open_stream(self) -> Stream:
        return ClusterStream(Tasks(self._connection))

    def close(self) -> None:
        self._connection.close()
        if isinstance(self._scheduler, LocalCluster):
            self._scheduler.close()

    def _run(self, kernel: Callable[..., None], outputs: int, *arrays: Operand) -> None:
        self._connection.client()
        stream = current()
        stream.finish_upload()
        try:
            kernel(*arrays)
        except UnavailableError:
            stream.forget_failures()
            raise
        stream.wrote([x.base for x in arrays[-outputs:] if isinstance(x, ClusterArray)])

    def _learn(self, workers: Mapping[str, Description]) -> None:
        count, threads = len(workers), sum([x.threads for x in workers.values()])
        self.description = ", ".join(
            [
                f"Dask {distributed.__version__}",
                f"{count or 'no'} worker{'s' * (count != 1)}",
                *[f"{threads} thread{'s' * (threads > 1)}"] * bool(count),
                *sorted({x.kernels for x in workers.values()}),
            ]
        )
        if workers:  # Without any, ops are refused for that reason, and not for want of memory.
            self.memory = sum([x.memory for x in workers.values()])
            self._chunking.threads = threads
