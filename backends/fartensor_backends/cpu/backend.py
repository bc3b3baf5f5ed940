"""The CPU's memory, and the way from an op to its kernel."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_backends._fused import FusingBackend, Program
from fartensor_backends.cpu import kernels
from fartensor_backends.cpu.engine import costs, folding, neural, parallel
from fartensor_backends.cpu.engine.fused import Engine
from fartensor_backends.cpu.engine.jit import open_compiler
from fartensor_backends.cpu.host import capacity, heap
from fartensor_backends.cpu.host.blas import Blas, is_large
from fartensor_backends.cpu.host.pages import Pages
from fartensor_backends.cpu.host.workers import Workers
from fartensor_backends.cpu.kernels import elementwise
from fartensor_backends.interface import Kernel, Stream
from fartensor_protos import compiled
from fartensor_protos.chunks import chunks, put_bytes
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.ops import OPS, Bound, Kind, bind_named
from fartensor_protos.ops.neural import NEURAL
from fartensor_protos.spec import Layout, Spec

# Pages that are kept for reuse are in no account, so they are a small part of the limit.
_SPARE_SHARE = 8
# To copy this much is quicker than to make a view of its bytes.
_COPIED_OUT_BYTES = 16 << 10

_crew = compiled.load("fartensor_backends.cpu.native.crew")
_is_set_up = ContextVar("is_set_up", default=False)


class _CpuStream(Stream):
    """It makes the settings that each context, and so each thread, has of its own."""

    def __init__(self, blas: Blas) -> None:
        self._blas = blas

    def activate(self) -> None:
        if not _is_set_up.get():
            np.seterr(all="ignore")
            self._blas.adopt_thread()
            _is_set_up.set(True)


class CpuBackend(FusingBackend[NDArray[Any]]):
    """NumPy arrays in the server's own memory."""

    device = "cpu"
    dtypes = frozenset(DTYPES.values())
    ops = frozenset(OPS)
    fuse_from = 1 << 17  # Below this the temporaries fit in the cache anyway.
    reuses_buffers = True

    def __init__(self, threads: int | None = None, jit: bool = False) -> None:
        threads = threads or capacity.cores()
        self.description = f"NumPy {np.__version__}, {threads} thread{'s' * (threads > 1)}"
        self.memory = capacity.memory()
        compiler = open_compiler() if jit else None
        if compiler:
            self.description += f", {compiler.description}"
        self._blas = Blas(threads)
        workers = Workers(threads, self.open_stream().activate)
        self._engine = Engine(workers, compiler)
        self.crew = _crew and _crew.Crew(threads, workers.offer)
        self._pages = Pages()
        self._received = 0

    def allocate(self, spec: Spec) -> NDArray[Any]:
        if spec.nbytes < heap.MAPPED_BYTES:
            return np.empty(spec.shape, spec.dtype)
        if self._received >= heap.MAPPED_BYTES:
            self._received = 0
            heap.trim()  # Or the peak would include what the messages of an upload left behind.
        return self._pages.allocate(spec)

    def zeros(self, spec: Spec) -> NDArray[Any]:
        if spec.nbytes < heap.MAPPED_BYTES:
            return np.zeros(spec.shape, spec.dtype)
        return self._pages.zeros(spec)

    def duplicate(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.nbytes < heap.MAPPED_BYTES:
            return array.copy()
        spec = Spec(array.shape, array.dtype)
        out = self.allocate(spec)
        self._engine.prepare(Program.of(bind_named("copy", (spec,)))).run(array, out)
        return out

    def view(self, array: NDArray[Any], spec: Spec, layout: Layout) -> NDArray[Any]:
        return np.ndarray(spec.shape, spec.dtype, array, layout.offset, layout.strides)

    def copy_in(self, array: NDArray[Any], offset: int, data: bytes | memoryview) -> None:
        self._received += len(data)
        put_bytes(array, offset, data)

    def copy_out(self, array: NDArray[Any]) -> Iterator[memoryview]:
        if 0 < array.nbytes <= _COPIED_OUT_BYTES:
            return iter([memoryview(array.tobytes())])
        return chunks(array, array.dtype)

    def prepare(self, bound: Bound) -> Kernel:
        if bound.op.kind is Kind.ELEMENTWISE:
            return Kernel(elementwise.sliced(bound))
        if bound.op.name in NEURAL:
            return neural.prepare(bound, self._engine.workers)
        if is_large(bound):
            if bound.op.name == "matmul":  # More threads need larger blocks to keep them busy.
                bound = replace(bound, params={"threads": self._engine.workers.threads})
            return self._blas.threaded(kernels.prepare(bound))
        return parallel.prepare(bound, self._engine) or kernels.prepare(bound)

    def prepare_fused(self, program: Program) -> Kernel:
        return self._engine.prepare(program)

    def can_reduce(self, bound: Bound) -> bool:
        return folding.can_fold(bound)

    def gains_alone(self, bound: Bound, row_major: bool) -> bool:
        cost = bound.outputs[0].size * costs.per_element(bound)
        if self._engine.compiler and not row_major:
            cost *= costs.BUFFERED
        return costs.threads_for(cost) > 1

    def set_limit(self, nbytes: int) -> None:
        self._pages.limit = nbytes // _SPARE_SHARE

    def open_stream(self) -> Stream:
        return _CpuStream(self._blas)

    def trim(self) -> None:
        self._received = 0
        self._pages.clear()
        heap.trim()

    def close(self) -> None:
        self._engine.workers.close()
        if self._engine.compiler:
            self._engine.compiler.close()
