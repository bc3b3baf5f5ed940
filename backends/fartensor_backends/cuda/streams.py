"""A session's line of work on one GPU, and what that work needs until it is done."""

import threading
from collections import deque
from typing import Any

import cupy

from fartensor_backends._fused import CheckingStream
from fartensor_backends.cuda import memory
from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.checks import Checks
from fartensor_backends.cuda.errors import translating
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.spec import Spec

COUNTERS = 1024

# What one stream may keep for work that it has queued.
_UPLOADS_IN_FLIGHT = 8
_KERNELS_IN_FLIGHT = 256


class GpuStream(CheckingStream):
    """A CUDA stream. It does not wait for any other session's.

    CuPy's pool gives freed memory only to the stream that allocated it, so memory can be freed
    while work on it is still queued.
    """

    checks: Checks
    arrivals: GpuArray
    """`COUNTERS` counters, for blocks to learn which is the last. Each kernel leaves them at 0."""

    def __init__(self, device: Any, number: int, active: threading.local) -> None:
        self.number = number
        self.cuda: Any = None
        """CuPy's stream. It is made at the first `enter`, and so are `checks` and `arrivals`."""
        self.captured: list[object] | None = None
        """During a capture: the kernels and the memory that its graph will need."""
        self.detours = 0
        """How often it has waited or called a library, which a graph cannot do."""
        self._device, self._active = device, active
        self._uploads: deque[tuple[Any, object]] = deque()
        self._kernels: set[object] = set()

    def activate(self) -> None:
        self._active.stream = self

    @translating
    def synchronize(self) -> None:
        if self.cuda is not None:
            self.detour().synchronize()
            self._uploads.clear()
            self._kernels.clear()

    @translating
    def defer(self, number: int, unless: int) -> None:
        self.enter()
        self.checks.deferred = number, unless

    @translating
    def verdicts(self) -> dict[int, Exception]:
        self.enter()
        return self.checks.verdicts()

    def enter(self) -> Any:
        """Make the GPU and this stream CuPy's current ones, on this thread. Gives CuPy's stream."""
        self._device.use()
        if self.cuda is None:
            cuda = cupy.cuda.Stream(non_blocking=True).use()
            counters = memory.zeros_for_good(4 * COUNTERS)
            self.arrivals = GpuArray(counters, Spec((), DTYPES["uint32"]), ())
            self.checks, self.cuda = Checks(self.synchronize), cuda
        return self.cuda.use()

    def detour(self) -> Any:
        """`enter`, in order to wait or to call a library."""
        self.detours += 1
        return self.enter()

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
        elif kernel not in self._kernels:
            if len(self._kernels) >= _KERNELS_IN_FLIGHT:
                self.synchronize()
            self._kernels.add(kernel)
