"""What cuBLAS, cuSOLVER and cuFFT keep on one GPU, held to a bound for any number of sessions.

Left to itself, CuPy makes handles and keeps plans for each thread, and so for each session.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import cupy

from fartensor_backends.cuda.streams import GpuStream
from fartensor_protos.limits import MIB

_R = TypeVar("_R")

_BLAS_HANDLES = 8
_SOLVERS = 4
RESERVED_BYTES = (512 + 64 * _BLAS_HANDLES + 128 * _SOLVERS) * MIB
"""An allowance for CUDA's context and the libraries' code, and for each handle."""

_PLANS = 64
_PLAN_SHARE = 64  # Of the card's memory, for their work areas.
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16  # A flag of cublasMath_t that CuPy has no name for.


def load() -> None:
    """It needs no GPU, and raises `ImportError` if one of them is missing."""
    for name in ("cublas", "cusolver", "cufft"):
        getattr(cupy.cuda, name)


class Libraries:
    def __init__(self, memory: int) -> None:
        self._handles: dict[int, int] = {}
        self._handle_locks = [threading.Lock() for _ in range(_BLAS_HANDLES)]
        self._solvers = ThreadPoolExecutor(_SOLVERS, "fartensor-cusolver")
        self._plans: dict[tuple[int, ...], Any] = {}
        self._plans_lock = threading.Lock()
        self._plan_room = memory // _PLAN_SHARE

    @contextmanager
    def blas(self, stream: GpuStream) -> Iterator[int]:
        """A handle, for as long as it takes to queue a call.

        Streams share one only if they must, since its rounding may then vary from run to run.
        """
        at = stream.number % _BLAS_HANDLES
        stream.detour()
        with self._handle_locks[at]:
            if at not in self._handles:
                self._handles[at] = cupy.cuda.cublas.create()
                cupy.cuda.cublas.setMathMode(
                    self._handles[at], _DISALLOW_REDUCED_PRECISION_REDUCTION
                )
            yield self._handles[at]

    def solve(self, stream: GpuStream, function: Callable[[], _R]) -> _R:
        """Call `cupy.linalg` on one of a few threads, and wait until its handles are free again."""

        def call() -> _R:
            stream.enter()
            try:
                return function()
            finally:
                stream.synchronize()

        return self._solvers.submit(call).result()

    def plan(self, stream: GpuStream, points: int, kind: int, lanes: int) -> Any:
        """Each stream has its own, because a plan has a work area."""
        key = stream.number, points, kind, lanes
        stream.detour()
        with self._plans_lock:
            plan = self._plans.pop(key, None)
        plan = plan or cupy.cuda.cufft.Plan1d(points, kind, lanes)
        if plan.work_area.mem.size <= self._plan_room:
            dropped = []  # To destroy one may wait for the GPU, so that is not done in the lock.
            with self._plans_lock:
                self._plans[key] = plan
                while len(self._plans) > _PLANS or self._plan_bytes() > self._plan_room:
                    dropped.append(self._plans.pop(next(iter(self._plans))))
        return plan

    def drop_plans(self) -> None:
        with self._plans_lock:
            dropped, self._plans = self._plans, {}
        dropped.clear()

    def close(self) -> None:
        self._solvers.shutdown(wait=False, cancel_futures=True)

    def _plan_bytes(self) -> int:
        return sum([plan.work_area.mem.size for plan in self._plans.values()])
