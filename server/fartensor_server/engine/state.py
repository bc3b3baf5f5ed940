"""What the parts of an executor share: a session's tensors, failures and waiting work."""

from collections.abc import Callable, Sequence

from fartensor_protos.errors import CancelledError
from fartensor_server.engine.handles import Handles
from fartensor_server.engine.running.runner import Runner
from fartensor_server.engine.running.scheduler import Scheduler
from fartensor_server.memory.buffers import Arenas
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure, FailureLog, inherited


class State:
    def __init__(self, devices: Sequence[Device], user: str, *, fusion: bool) -> None:
        self.user = user
        self.handles, self.failures = Handles(), FailureLog()
        self.runner = runner = Runner(self.failures)
        self.arenas = Arenas(devices, user, runner.is_cancelling)
        self.scheduler = Scheduler(runner, fusion=fusion)
        self.rest: Callable[[], None] | None = None
        """Runs the last commands of a batch, which wait to be a routine with the next."""
        self.uses_store = False
        self.halted = bytearray(1)
        """`runner.cancelling`, where the compiled loop can see it without the GIL."""

    @property
    def idle(self) -> bool:
        """Whether no work has been put off."""
        return not (self.scheduler.window or self.rest)

    def flush(self) -> None:
        """Do the work that has been put off."""
        if self.rest:
            self.rest()
        if self.scheduler.window:
            with self.arenas:
                self.scheduler.flush()

    def settle(self) -> None:
        """Flush, and learn of every failure so far."""
        self.flush()
        self.answer_checks()

    def answer_checks(self) -> None:
        """Learn of the failures of the ops that have been launched."""
        if self.runner.doubts.stream:
            with self.arenas:
                self.runner.settle()

    def finish(self) -> Failure | None:
        """Flush, and wait for the devices. It fails only if a device has died."""
        self.settle()
        fault = None
        for arena in self.arenas.values():
            try:
                arena.stream.synchronize()
            except Exception as error:
                fault = Failure.of(error, "sync")
        return fault

    def guard(self, operands: Sequence[int], targets: Sequence[int]) -> Failure | None:
        """Before writes that belong together: if any of them would be lost, mark every target."""
        self.settle()
        storages = [self.handles[handle].storage for handle in (*targets, *operands)]
        failure = inherited(storages)
        if failure is None and self.runner.cancelling:
            error = CancelledError("it was cancelled")
            failure = self.failures.add(error, "step", 0, self.runner.ops)
        for storage in storages[: len(targets)]:
            if failure and storage.buffer:
                self.failures.mark(storage, failure, together=True)
        return failure

    def set_cancelling(self, cancelling: bool) -> None:
        """From any thread: while this is set, computation fails, but for a write that has begun."""
        if cancelling and not self.runner.cancelling:
            self.failures.begin_cancel()
        self.runner.cancelling = self.halted[0] = cancelling

    def stop(self) -> None:
        """From any thread: start no more work. Only the executor's `close` may follow."""
        self.runner.stopping = self.runner.cancelling = self.halted[0] = True
