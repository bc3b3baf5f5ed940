"""One GPU as a backend, and the way from an op to its kernel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import cupy

from fartensor_backends._fused import FusingBackend, Launch, Program
from fartensor_backends._order import depends_on_order
from fartensor_backends.cuda import graphs, libraries, maps, memory, programs, transfers
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.errors import translating
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import (
    creation,
    factorisations,
    fourier,
    neural,
    partition,
    products,
    random,
    reductions,
    running,
    scans,
    selection,
    sorting,
)
from fartensor_backends.interface import Backend, Kernel, Stream
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.errors import InternalError
from fartensor_protos.limits import MAX_CACHED_KERNELS
from fartensor_protos.ops import OPS, Bound, Kind
from fartensor_protos.ops.elementwise import check_exponent
from fartensor_protos.ops.linalg import BREAKDOWNS
from fartensor_protos.ops.sequences import SCANS, TRANSFORMS
from fartensor_protos.spec import Layout, Spec

# Elements. Below this an op takes about as long as its launch.
_SMALL = 1 << 20

_FACTORIES = {
    **creation.FACTORIES,
    **neural.FACTORIES,
    **random.FACTORIES,
    **selection.FACTORIES,
    "matmul": products.matmul,
    "convolve": products.convolve,
    **dict.fromkeys(("sort", "argsort"), sorting.prepare),
    **dict.fromkeys(("partition", "argpartition"), partition.prepare),
    **dict.fromkeys(BREAKDOWNS, factorisations.prepare),
    **dict.fromkeys(TRANSFORMS, fourier.prepare),
    **dict.fromkeys(SCANS, scans.prepare),
    **dict.fromkeys(reductions.OPS, reductions.prepare),
}


class CudaBackend(FusingBackend[GpuArray]):
    """Arrays in CuPy's memory pools, and kernels queued on each session's stream."""

    dtypes = frozenset(DTYPES.values())
    ops = frozenset(_FACTORIES).union(n for n, op in OPS.items() if op.kind is Kind.ELEMENTWISE)
    fuse_from = 1
    reuses_buffers = records = finishes_reductions = True
    trim_after = 300  # To free memory waits for the whole GPU, and to get it again is slow.

    def __init__(self, gpu: Gpu) -> None:
        self.device = f"cuda:{gpu.index}"
        self.description = f"{gpu.name}, CuPy {cupy.__version__}"
        self.memory, self.reserved = gpu.memory, min(libraries.RESERVED_BYTES, gpu.memory // 2)
        self.gpu = gpu
        self._compiled: set[object] = set()
        self._idle = gpu.open_stream()
        self._idle.enter()

    @translating
    def allocate(self, spec: Spec) -> GpuArray:
        return self.gpu.allocate(spec)

    @translating
    def zeros(self, spec: Spec) -> GpuArray:
        return self.gpu.zeros(spec)

    @translating
    def duplicate(self, array: GpuArray) -> GpuArray:
        return programs.converted(self.gpu, array, array.spec)

    def view(self, array: GpuArray, spec: Spec, layout: Layout) -> GpuArray:
        return GpuArray(array.memory + layout.offset, spec, layout.strides)

    @translating
    def copy_in(self, array: GpuArray, offset: int, data: bytes | memoryview) -> None:
        transfers.upload(self.gpu, array, offset, data)

    def copy_out(self, array: GpuArray) -> Iterator[memoryview]:
        return transfers.download(self.gpu, array)

    @translating
    def transfer(self, source: Backend[Any], array: Any, out: GpuArray) -> None:
        if isinstance(source, CudaBackend) and array.is_contiguous:
            transfers.copy_between(source.gpu, array, self.gpu, out)
        else:
            super().transfer(source, array, out)

    def prepare(self, bound: Bound) -> Kernel:
        if bound.op.kind is not Kind.ELEMENTWISE:
            is_product = bound.op.name == "prod" and depends_on_order(bound)
            factory = running.product if is_product else _FACTORIES[bound.op.name]
            kernel = factory(self.gpu, bound)
            return Kernel(translating(kernel.run), kernel.workspace)
        kernel = self._kernel_for(Program.of(bound))
        if not bound.fallible:
            return kernel

        @translating
        def integer_power(base: Operand, exponent: Operand, out: GpuArray) -> None:
            check_exponent(reductions.lowest(self.gpu, exponent, bound.result))
            kernel.run(base, exponent, out)

        return Kernel(integer_power, lambda *_: reductions.whole_workspace(bound.inputs[1]))

    def prepare_fused(self, program: Program) -> Kernel | None:
        if len(self._compiled) >= MAX_CACHED_KERNELS:
            self._compiled.clear()
        self._compiled.add(_structure(program))
        if program.reduction:
            kernel = reductions.prepare_fused(self.gpu, program)
            return kernel and Kernel(translating(kernel.run), kernel.workspace)
        body, _ = programs.translate(program)
        return self._kernel_for(program) if maps.fits(body, len(program.shape)) else None

    def is_costly(self, program: Program) -> bool:
        return prod(program.shape) < _SMALL and _structure(program) not in self._compiled

    def defers(self, bound: Bound) -> bool:
        return bound.op.name in selection.CHECKING

    def can_reduce(self, bound: Bound) -> bool:
        return bound.op.name in reductions.ONE_PASS and not depends_on_order(bound)

    def record(self, launches: Sequence[Launch]) -> Callable[[], object]:
        return graphs.Replay(self.gpu, launches)

    @translating
    def copy_all(self, sources: Sequence[GpuArray], targets: Sequence[GpuArray]) -> None:
        graphs.copy_all(self.gpu, sources, targets)

    def open_stream(self) -> Stream:
        return self.gpu.open_stream()

    def set_limit(self, nbytes: int) -> None:
        memory.set_limit(self.gpu.index, nbytes)

    def trim(self) -> None:
        with suppress(InternalError):  # `fault` reports a GPU that has died.
            self._trim()

    def fault(self) -> str | None:
        """After a fault in any kernel, every call fails until the process ends."""
        try:
            self._idle.synchronize()
        except InternalError as error:
            return str(error)
        except MemoryError:
            pass
        return None

    def close(self) -> None:
        self.gpu.libraries.close()

    @translating
    def _trim(self) -> None:
        # Freeing waits for the whole GPU, and other sessions' allocations would wait meanwhile.
        if self.gpu.is_idle():
            memory.trim()
            transfers.trim()

    def _kernel_for(self, program: Program) -> Kernel:
        body, extras = programs.translate(program)
        return Kernel(translating(lambda *arrays: maps.run(self.gpu, body, arrays + extras)))


def _structure(program: Program) -> object:
    """What its kernel is compiled for, apart from the layouts."""
    if not program.reduction:
        return programs.translate(program)[0]
    folding, _, _ = reductions.fused(program)
    return folding.fold, folding.terms, folding.finish
