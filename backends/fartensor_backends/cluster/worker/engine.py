"""A worker's own device. A chunk is computed by the very kernels that `cpu` or `cuda` has."""

import math
import pickle
import threading
import time
import warnings
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_backends import cpu, cuda
from fartensor_backends._fused import FusingBackend, Program
from fartensor_backends.cpu import kernels as cpu_kernels
from fartensor_backends.interface import Kernel, Options, Stream
from fartensor_protos import ops
from fartensor_protos.chunks import as_bytes, put_bytes
from fartensor_protos.spec import Layout, Spec, contiguous
from fartensor_protos.version import VERSION

GPU_RESOURCE = "GPU"
"""A worker that was started with this Dask resource keeps its chunks on its first GPU."""

_BYTE = np.dtype("uint8")
_IDLE_SECONDS = 1.0


class OnGpu:
    """A chunk in CuPy's memory. When Dask sends or spills it, it becomes a NumPy chunk."""

    def __init__(self, engine: "Engine", array: Any, nbytes: int) -> None:
        self.engine, self.array, self.nbytes = engine, array, nbytes

    def __sizeof__(self) -> int:
        return self.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        self.engine.stream().activate()
        return np.asarray, (self.engine.download(self.array, Spec((self.nbytes,), _BYTE)),)


Memory: TypeAlias = NDArray[np.uint8] | OnGpu


class Engine:
    """Chunks as the arrays of a backend."""

    def __init__(self, gpu: bool) -> None:
        # Dask runs a task on each core, so a task gets one thread.
        backend = (cuda if gpu else cpu).plugin.open(Options(threads=1))[0]
        assert isinstance(backend, FusingBackend)
        self.backend: FusingBackend[Any] = backend
        self.gpu = gpu
        self.kernel = lru_cache(maxsize=1024)(self._kernel)
        self.copier = lru_cache(maxsize=1024)(self._copier)
        self._local = threading.local()
        self._used_at = 0.0

    def stream(self) -> Stream:
        """This thread's."""
        if not hasattr(self._local, "stream"):
            self._local.stream = self.backend.open_stream()
        stream: Stream = self._local.stream
        return stream

    def new(self, nbytes: int, *, zeros: bool = False) -> Memory:
        self._used_at = time.monotonic()
        make = self.backend.zeros if zeros else self.backend.allocate
        array = make(Spec((nbytes,), _BYTE))
        return OnGpu(self, array, nbytes) if self.gpu else array

    def adopt(self, memory: Memory) -> Memory:
        """A chunk on this device. One that has come over the network is on the host."""
        if not self.gpu or isinstance(memory, OnGpu):
            return memory
        uploaded = self.new(memory.nbytes)
        assert isinstance(uploaded, OnGpu)
        self.backend.copy_in(uploaded.array, 0, as_bytes(memory))
        return uploaded

    def from_host(self, values: NDArray[Any]) -> Memory:
        return self.adopt(np.ascontiguousarray(values).reshape(-1).view(_BYTE))

    def view(self, memory: Memory, spec: Spec, layout: Layout | None = None) -> Any:
        array = memory.array if isinstance(memory, OnGpu) else memory
        return self.backend.view(array, spec, layout or contiguous(spec))

    def download(self, array: Any, spec: Spec) -> NDArray[Any]:
        if isinstance(array, np.ndarray):
            return array
        values, offset = np.empty(spec.shape, spec.dtype), 0
        for piece in self.backend.copy_out(array) if spec.size else ():
            put_bytes(values, offset, piece)
            offset += len(piece)
        return values

    def tidy(self) -> None:
        """For ever: whenever no chunk is being made, give back what is kept for reuse."""
        while True:
            time.sleep(_IDLE_SECONDS)
            if time.monotonic() - self._used_at > _IDLE_SECONDS:
                self.backend.trim()

    def _kernel(self, code: bytes) -> tuple[Any, Kernel | None]:
        """The bound op or the program that `code` holds, and its kernel."""
        decoded = pickle.loads(code)
        if isinstance(decoded, Program):
            return decoded, self.backend.prepare_fused(decoded)
        if not self.gpu and self.backend.can_reduce(decoded):
            # The backend would cut it up for threads, which takes a lone thread a third longer.
            return decoded, cpu_kernels.prepare(decoded)
        return decoded, self.backend.prepare(decoded)

    def _copier(self, spec: Spec) -> Kernel:
        return self.backend.prepare(ops.bind_named("copy", (spec,)))


class Description(NamedTuple):
    version: str
    kernels: str
    gpu: bool
    threads: int
    memory: int


_engines: dict[bool, Engine] = {}
_opening = threading.Lock()


def engine_of(worker: Any) -> Engine:
    gpu = GPU_RESOURCE in worker.state.total_resources
    with _opening:
        if gpu not in _engines:
            # NumPy's remarks on a user's data, such as an empty mean, are not for the log.
            warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"numpy|fartensor")
            engine = _engines[gpu] = Engine(gpu)
            engine.backend.set_limit(_memory_of(worker, engine))
            threading.Thread(target=engine.tidy, name="fartensor-tidy", daemon=True).start()
        return _engines[gpu]


def _memory_of(worker: Any, engine: Engine) -> int:
    """Dask counts a GPU's chunks against the worker's limit too."""
    return int(min(worker.memory_manager.memory_limit or math.inf, engine.backend.memory))


def describe(dask_worker: Any) -> Description:
    """Dask gives its worker to a parameter of this name."""
    engine = engine_of(dask_worker)
    memory = _memory_of(dask_worker, engine)
    kernels = engine.backend.description if engine.gpu else f"NumPy {np.__version__}"
    return Description(VERSION, kernels, engine.gpu, dask_worker.state.nthreads, memory)
