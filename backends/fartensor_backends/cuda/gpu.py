"""One GPU: its memory, its kernels, and a stream for each session that uses it."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

import cupy
import numpy as np

from fartensor_backends.cuda import memory
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.compiler import KernelCache
from fartensor_backends.interface import Stream
from fartensor_protos.errors import InternalError
from fartensor_protos.spec import Spec, contiguous

_P = ParamSpec("_P")
_R = TypeVar("_R")

_THREADS_PER_BLOCK = 256
_OUT_OF_MEMORY = 2  # Both as a cudaError_t and as a CUresult.

# What one stream may keep for work that it has queued.
_UPLOADS_IN_FLIGHT = 8
_KERNELS_IN_FLIGHT = 256

_CUDA_ERRORS = (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)


def translating(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Turn CUDA's errors into the server's."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except _CUDA_ERRORS as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError from None
            raise InternalError(f"the GPU reported {error}") from None
        except RuntimeError as error:
            if "_ALLOC_FAILED" in str(error):  # From cuBLAS, cuSOLVER or cuFFT.
                raise MemoryError from None
            raise

    return call


@dataclass(eq=False)
class _Graph:
    graph: object
    needs: list[object]


class GpuStream(Stream):
    """A session's CUDA stream. It does not wait for any other session's.

    CuPy's pool gives freed memory only to the stream that allocated it, so memory can be freed
    while work on it is still queued.
    """

    def __init__(self, gpu: "Gpu") -> None:
        self._gpu = gpu
        self._cuda: Any = None
        self._uploads: deque[tuple[Any, object]] = deque()
        self._kernels: set[object] = set()
        self.captured: list[object] | None = None
        """During a capture: the kernels and the memory that its graph will need."""

    def activate(self) -> None:
        self._gpu.active.stream = self

    @translating
    def synchronize(self) -> None:
        if self._cuda is not None:
            self.enter().synchronize()
            self._uploads.clear()
            self._kernels.clear()

    def enter(self) -> Any:
        """Make the GPU and this stream CuPy's current ones, on this thread. Gives CuPy's stream."""
        self._gpu.device.use()
        if self._cuda is None:
            self._cuda = self._gpu.new_stream()
        return self._cuda.use()

    def mark(self) -> Any:
        """An event that is done when the work queued so far is."""
        stream = self.enter()
        return stream.record(cupy.cuda.Event(block=True, disable_timing=True))

    def keep_staged(self, pinned: object) -> None:
        """Keep host memory from other uploads until the copy that was just queued has read it."""
        self._uploads.append((self.mark(), pinned))
        if len(self._uploads) > _UPLOADS_IN_FLIGHT:
            self._uploads[0][0].synchronize()
            self._uploads.popleft()

    def keep_loaded(self, kernel: object) -> None:
        """Keep a kernel that is about to be queued, though the cache may drop it."""
        if self.captured is not None:
            self.captured.append(kernel)
            return
        if len(self._kernels) >= _KERNELS_IN_FLIGHT:
            self.synchronize()
        self._kernels.add(kernel)


class Gpu:
    """What kernels need of a device. Each call belongs to the stream that its thread activated."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.device = cupy.cuda.Device(index)
        self.capability = int(self.device.compute_capability)
        self.active = threading.local()
        self._kernels = KernelCache(self.capability)
        self._streams: WeakSet[Any] = WeakSet()
        self._streams_lock = threading.Lock()

    @property
    def stream(self) -> GpuStream:
        stream: GpuStream = self.active.stream
        return stream

    def new_stream(self) -> Any:
        stream = cupy.cuda.Stream(non_blocking=True)
        with self._streams_lock:
            self._streams.add(stream)
        return stream

    def is_idle(self) -> bool:
        """Whether no stream has work queued. It makes this GPU the current one."""
        self.device.use()
        with self._streams_lock:
            return all(stream.done for stream in self._streams)

    def allocate(self, spec: Spec) -> GpuArray:
        self.stream.enter()
        array = GpuArray(memory.allocate(spec.nbytes), spec, contiguous(spec).strides)
        if self.stream.captured is not None:
            self.stream.captured.append(array)
        return array

    def capture(self, queue: Callable[[], None]) -> Callable[[], None] | None:
        """A function that queues, as one graph, what `queue` would; None if CUDA refuses."""
        stream, needed = self.stream, list[object]()
        cuda = stream.enter()
        with self._streams_lock:  # To ask whether a stream is idle would end its capture.
            stream.captured = needed
            try:
                cuda.begin_capture()
                try:
                    queue()
                finally:
                    graph = cuda.end_capture()
            except (*_CUDA_ERRORS, InternalError, MemoryError):
                return None
            finally:
                stream.captured = None
        kept = _Graph(graph, needed)

        def launch() -> None:
            self.stream.keep_loaded(kept)
            graph.launch(self.stream.enter())

        return launch

    def launch(self, source: str, threads: int, arguments: Sequence[Operand]) -> None:
        """Queue the kernel in `source`, on at least this many threads."""
        stream = self.stream
        stream.enter()
        kernel = self._kernels.get(source)
        stream.keep_loaded(kernel)
        values = tuple([x if isinstance(x, np.ndarray) else x.memory for x in arguments])
        kernel((-(-threads // _THREADS_PER_BLOCK),), (_THREADS_PER_BLOCK,), values)
