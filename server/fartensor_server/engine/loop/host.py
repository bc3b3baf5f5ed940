"""What the compiled loop needs of a session, and asks for with the GIL."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from fartensor_backends._fused import FusingBackend
from fartensor_backends.cancelling import run_until
from fartensor_backends.interface import Kernel
from fartensor_protos.commands import Apply, Call
from fartensor_protos.errors import Error
from fartensor_protos.ops import Bound
from fartensor_protos.ops.linalg import BREAKDOWNS
from fartensor_protos.ops.sequences import SORTS, TRANSFORMS
from fartensor_protos.spec import Spec
from fartensor_server.engine.running import plans
from fartensor_server.engine.state import State
from fartensor_server.memory.buffers import Buffer
from fartensor_server.memory.devices import Device
from fartensor_server.memory.storage import Storage, View

# The bytes of a large result, for each element of `large`. A cheap op gains less from the window.
_CHEAP_FACTOR = 32

INDIVISIBLE = frozenset({*BREAKDOWNS, *SORTS, *TRANSFORMS})
"""One matrix or lane of these cannot be cancelled. The executor runs the large ones, and has every
tensor meanwhile, so that it can free the others if the session ends."""
_LARGE_INDIVISIBLE = 1 << 16

# Each HTTP request has a loop of its own, which would run the same rules again.
_cached_bound = lru_cache(maxsize=1024)(plans.bound_for)


class Host:
    """No method raises for a bad command. The loop passes that on, to fail in the usual way."""

    def __init__(self, state: State, device: Device) -> None:
        assert isinstance(device.backend, FusingBackend)
        self.device_name, self.crew = device.name, device.backend.crew
        self.large = device.backend.fuse_from
        """From this many elements on, a slow op is left to the window, which may compile it."""
        self.large_bytes = _CHEAP_FACTOR * self.large
        self.fusion, self.halted = state.scheduler.fusion, state.halted
        self.plans: dict[Call, bytes] = {}
        """The loop's own, which it keeps from batch to batch."""
        self.device, self.handles = device, state.handles
        self._arenas, self._runner, self._op = state.arenas, state.runner, ""

    def adopt(self, handle: int, array: NDArray[Any]) -> None:
        """Take over a result, whose bytes have been charged."""
        arena, spec = self._arenas[self.device_name], Spec(array.shape, array.dtype)
        storage = Storage(spec, arena, Buffer(arena, array, array.nbytes))
        self.handles.add(handle, View(storage, spec))

    def charge(self, nbytes: int) -> bool:
        try:
            self._arenas[self.device_name].account.charge(nbytes)
        except MemoryError:
            return False
        return True

    def refund(self, nbytes: int) -> None:
        self._arenas[self.device_name].account.refund(nbytes)

    def count(self, ops: int, kernels: int, fused_programs: int, fused_ops: int) -> None:
        runner = self._runner
        runner.ops += ops
        runner.kernels += kernels
        runner.fused_programs += fused_programs
        runner.fused_ops += fused_ops

    def bound(self, call: Call, specs: Sequence[Spec]) -> Bound | None:
        try:
            is_small = len(specs) <= plans.MAX_CACHED_OPERANDS
            return (_cached_bound if is_small else plans.bound_for)(call, self.device, tuple(specs))
        except Error:
            return None

    def kernel(self, call: Call, arrays: Sequence[NDArray[Any]]) -> tuple[Kernel, Spec] | None:
        """For an op with one new result, which is small, and no write."""
        if len(arrays) > plans.MAX_CACHED_OPERANDS:
            return None
        if call.op in INDIVISIBLE and arrays and arrays[0].size >= _LARGE_INDIVISIBLE:
            return None
        try:
            plan = plans.cached_plan(call, self.device, *[Spec(x.shape, x.dtype) for x in arrays])
        except Error:
            return None
        (result,) = plan.outputs
        if plan.kernel is None or plan.is_copy or not 0 < result.size < self.large:
            return None
        self._op = plan.name
        return plan.kernel, result

    def launch(self, kernel: Kernel, arrays: Sequence[NDArray[Any]]) -> None:
        """Run what `kernel` last gave."""
        self._runner.launched = self._op
        try:
            run_until(self._runner.is_cancelling, kernel.run, *arrays)
        finally:
            self._runner.launched = ""

    def is_large(self, command: Apply) -> bool:
        """For an op that is `INDIVISIBLE`, once its operands have been handed over."""
        first = next(iter(command[2]), 0)
        found = self.handles.get(first) if isinstance(first, int) else first
        return found is not None and found.spec.size >= _LARGE_INDIVISIBLE
