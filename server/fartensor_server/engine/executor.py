"""One session's tensors, and the parts that work on them. Both doors lead here."""

from collections.abc import Sequence

from fartensor_protos.errors import CancelledError
from fartensor_server.engine.commands import Commands
from fartensor_server.engine.handles import Handles
from fartensor_server.engine.meter import Meter
from fartensor_server.engine.reads import Reads
from fartensor_server.engine.replay.recording import Rehearsal
from fartensor_server.engine.replay.replays import Replays
from fartensor_server.engine.running.runner import Runner
from fartensor_server.engine.running.scheduler import Scheduler
from fartensor_server.engine.store_access import StoreAccess
from fartensor_server.memory.buffers import Arenas
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure, FailureLog, inherited
from fartensor_server.store.catalog import Store


class Executor:
    """Only a method that says so may overlap another call to the executor or to its parts."""

    def __init__(
        self, devices: Sequence[Device], store: Store, user: str, *, fusion: bool = True
    ) -> None:
        def rehearsal(device: Device) -> Rehearsal:
            other = Executor([device], store, user, fusion=fusion)
            return Rehearsal(other.commands.run, other.reads.sync, other.handles)

        self.store, self.user = store, user
        handles = self.handles = Handles()
        failures = self._failures = FailureLog()
        runner = self._runner = Runner(failures)
        arenas = self._arenas = Arenas(devices, user, lambda: runner.cancelling)
        scheduler = self._scheduler = Scheduler(runner, fusion=fusion)
        replays = self._replays = Replays(handles, arenas, scheduler, runner, rehearsal)
        self.commands = Commands(handles, arenas, failures, runner, scheduler, replays)
        self.reads = Reads(self.commands, handles, failures)
        self.stored = StoreAccess(store, self.commands, self.reads, handles, arenas)
        self.meter = Meter(self.commands, self.stored, handles, arenas, runner)

    def guard(self, operands: Sequence[int], targets: Sequence[int]) -> Failure | None:
        """Before writes that belong together: if any of them would be lost, mark every target."""
        self.commands.flush()
        storages = [self.handles[handle].storage for handle in (*targets, *operands)]
        failure = inherited(storages)
        if failure is None and self._runner.cancelling:
            failure = self._failures.add(
                CancelledError("it was cancelled"), "step", 0, self._runner.ops
            )
        for storage in storages[: len(targets)]:
            if failure and storage.buffer:
                self._failures.mark(storage, failure, together=True)
        return failure

    def set_cancelling(self, cancelling: bool) -> None:
        """From any thread: while this is set, computation that has not begun fails."""
        if cancelling and not self._runner.cancelling:
            self._failures.begin_cancel()
        self._runner.cancelling = cancelling

    def stop(self) -> None:
        """From any thread: start no more work. Only `close` may follow."""
        self._scheduler.stopping = self._runner.cancelling = True

    def close(self) -> None:
        """Drop the work that has been put off, and free every tensor."""
        self.stop()
        self.commands.finish()
        with self._arenas:
            for handle in [*self.handles, *self.handles.lists]:
                self.handles.free(handle)
            self._replays.drop_all()
        self._arenas.close()
        self.meter.report()
