"""Reads a session's values, and reports its failures."""

from fartensor_protos.commands import Operand, handle_in
from fartensor_protos.errors import CancelledError
from fartensor_server.engine.state import State
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.snapshots import Snapshot


class Reads:
    """Each method first does the work that its answer depends on."""

    def __init__(self, state: State) -> None:
        self._state, self._handles, self._failures = state, state.handles, state.failures

    def settle(self, handle: int) -> None:
        """Do the work that a read of `handle` has to wait for."""
        storage = self._handles[handle].storage
        # Reporting a failure clears marks, which earlier steps must still see.
        if storage.pins or storage.failure:
            self._state.flush()

    def check(self, handle: int, *, peek: bool = False) -> Failure | None:
        """The failure that a read of `handle` would give. Unless `peek`, it counts as reported."""
        self.settle(handle)
        storage = self._handles[handle].storage
        failure = storage.failure
        if failure and not peek:
            self._failures.report_read(storage, failure)
        return failure

    def read_small(self, operand: Operand, most: int) -> list[memoryview] | None:
        """Quickly: settled values of at most `most` bytes, to be used before the next call."""
        if self._handles[handle_in(operand)].storage.failure:
            return None
        view = self._handles.view(operand)
        if not 0 < view.spec.nbytes <= most:
            return None
        arena = view.storage.arena
        arena.stream.activate()
        return list(arena.backend.copy_out(view.array()))

    def read(self, operand: Operand, *, peek: bool = False) -> Snapshot | Failure:
        return self.check(handle_in(operand), peek=peek) or Snapshot(self._handles.view(operand))

    def sync(self) -> Failure | None:
        """Finish all work, and report the earliest failure that has not been reported."""
        if fault := self._state.finish():
            return fault
        if failure := self._failures.earliest():
            self._failures.report_all(failure)
        return failure

    def untold(self) -> list[Failure]:
        """Finish all work, and report every failure that has not been. A cancel is no news."""
        if fault := self._state.finish():
            return [fault]
        failures = [x for x in self._failures.untold() if x.kind is not CancelledError]
        for failure in failures:
            self._failures.report_all(failure)
        return failures
