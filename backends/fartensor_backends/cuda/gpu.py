"""One GPU: its memory, its kernels, its libraries, and a stream for each session that uses it."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from weakref import WeakSet

import cupy

from fartensor_backends.cuda import memory
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.compiler import KernelCache
from fartensor_backends.cuda.errors import CUDA_ERRORS
from fartensor_backends.cuda.libraries import Libraries
from fartensor_backends.cuda.streams import GpuStream
from fartensor_protos.errors import InternalError
from fartensor_protos.spec import Spec, contiguous

THREADS = 256
"""In each block."""

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Loaded:
    graph: object
    kernels: list[object]


class Gpu:
    """What kernels need of a device. Each call belongs to the stream that its thread activated."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.device = cupy.cuda.Device(index)
        self.capability = int(self.device.compute_capability)
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.memory: int = properties["totalGlobalMem"]
        self.libraries = Libraries(self.memory)
        memory.on_trim[index] = self.libraries.drop_plans
        self._active = threading.local()
        self._kernels = KernelCache(self.capability)
        self._streams, self._numbers = WeakSet[GpuStream](), count()
        self._streams_lock = threading.Lock()

    @property
    def stream(self) -> GpuStream:
        stream: GpuStream = self._active.stream
        return stream

    def open_stream(self) -> GpuStream:
        stream = GpuStream(self.device, next(self._numbers), self._active)
        with self._streams_lock:
            self._streams.add(stream)
        return stream

    def is_idle(self) -> bool:
        """Whether no stream has work queued. It makes this GPU the current one."""
        self.device.use()
        with self._streams_lock:
            # To ask about a stream would end its capture.
            return all(x.captured is None and (not x.cuda or x.cuda.done) for x in self._streams)

    def allocate(self, spec: Spec) -> GpuArray:
        stream = self.stream
        stream.enter()
        array = GpuArray(memory.allocate(spec.nbytes), spec, contiguous(spec).strides)
        if stream.captured is not None:
            stream.captured.append(array)
        return array

    def zeros(self, spec: Spec) -> GpuArray:
        array = self.allocate(spec)
        array.memory.memset_async(0, spec.nbytes)
        return array

    def capture(self, queue: Callable[[], None]) -> Callable[[], None] | None:
        """A function that queues, as one graph, what `queue` would; None if CUDA refuses."""
        stream, needed = self.stream, list[object]()
        cuda = stream.enter()
        with self._streams_lock:
            stream.captured = needed
        try:
            cuda.begin_capture()
            try:
                queue()
            finally:
                graph = cuda.end_capture()
        except (*CUDA_ERRORS, InternalError, MemoryError) as error:
            _log.warning("some launches could not be made a CUDA graph, and are slower: %r", error)
            return None
        finally:
            stream.captured = None
        loaded = _Loaded(graph, [x for x in needed if not isinstance(x, GpuArray)])

        def launch(needed: object = needed) -> None:
            stream.keep_loaded(loaded)
            graph.launch(stream.enter())

        return launch

    def launch(self, source: str, blocks: int, arguments: Sequence[Operand]) -> None:
        """Queue the kernel in `source`."""
        stream = self.stream
        stream.enter()
        kernel = self._kernels.get(source)
        stream.keep_loaded(kernel)
        values = tuple([x.memory if isinstance(x, GpuArray) else x for x in arguments])
        kernel((blocks,), (THREADS,), values)
