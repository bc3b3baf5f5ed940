"""The CPU's memory, and the way from an op to its kernel."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from fartensor_backends._fused import FusingBackend, Program
from fartensor_backends.cpu import blocked, elementwise, heap, host, kernels
from fartensor_backends.cpu.workers import Workers
from fartensor_backends.interface import Kernel, Stream
from fartensor_protos.chunks import chunks, put_bytes
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.ops import OPS, Bound, Kind
from fartensor_protos.spec import Layout, Spec


class _Quiet(Stream):
    def activate(self) -> None:
        np.seterr(all="ignore")  # Each thread has a setting of its own.


class CpuBackend(FusingBackend[NDArray[Any]]):
    """NumPy arrays in the server's own memory."""

    device = "cpu"
    dtypes = frozenset(DTYPES.values())
    ops = frozenset(OPS)
    fuse_from = 1 << 18  # Below this the temporaries fit in the cache anyway.

    def __init__(self, threads: int | None = None) -> None:
        threads = threads or host.cores()
        self.description = f"NumPy {np.__version__}, {threads} thread{'s' * (threads > 1)}"
        self.memory = host.memory()
        self._workers = Workers(threads, _Quiet().activate)
        self._received = 0
        threadpool_limits(threads, user_api="blas")

    def allocate(self, spec: Spec) -> NDArray[Any]:
        if min(self._received, spec.nbytes) >= heap.MAPPED_BYTES:
            self.trim()  # Or the peak would include what the messages of an upload left behind.
        return np.empty(spec.shape, spec.dtype)

    def zeros(self, spec: Spec) -> NDArray[Any]:
        return np.zeros(spec.shape, spec.dtype)

    def duplicate(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.copy()

    def view(self, array: NDArray[Any], spec: Spec, layout: Layout) -> NDArray[Any]:
        return np.ndarray(spec.shape, spec.dtype, array, layout.offset, layout.strides)

    def copy_in(self, array: NDArray[Any], offset: int, data: bytes | memoryview) -> None:
        self._received += len(data)
        put_bytes(array, offset, data)

    def copy_out(self, array: NDArray[Any]) -> Iterator[memoryview]:
        return chunks(array, array.dtype)

    def prepare(self, bound: Bound) -> Kernel:
        if bound.op.kind is Kind.ELEMENTWISE:
            return Kernel(elementwise.prepare(bound))
        return kernels.prepare(bound)

    def prepare_fused(self, program: Program, cancelled: Callable[[], bool]) -> Kernel:
        return blocked.prepare(program, self._workers, cancelled)

    def open_stream(self) -> Stream:
        return _Quiet()

    def trim(self) -> None:
        self._received = 0
        heap.trim()

    def close(self) -> None:
        self._workers.close()
