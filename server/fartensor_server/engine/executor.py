"""One session's state, and the commands that change it. Both doors lead here.

Nothing that arrives is trusted. A command that fails its checks fails alone, exactly as one that
fails in its kernel does.
"""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from fartensor_protos import ops
from fartensor_protos.commands import Call, Command, Counts, Fill, ListCommand, Stretch
from fartensor_protos.errors import ArgumentError, CancelledError, DeviceError, Error, ProtocolError
from fartensor_protos.names import Stored
from fartensor_protos.spec import Layout, Spec, contiguous
from fartensor_server import metrics
from fartensor_server.engine import store_access
from fartensor_server.engine.handles import Handles
from fartensor_server.engine.lists import Lists
from fartensor_server.engine.replay.replays import Replays
from fartensor_server.engine.running.plans import (
    MAX_CACHED_OPERANDS,
    cached_plan,
    check_dtypes,
    copy_call,
    plan_for,
    scalars_of,
    supported_op,
    upload_plan,
)
from fartensor_server.engine.running.runner import Runner
from fartensor_server.engine.running.scheduler import Scheduler
from fartensor_server.engine.running.steps import Step
from fartensor_server.engine.running.timings import Timings
from fartensor_server.engine.shortcut import Shortcut
from fartensor_server.memory.buffers import Arenas
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure, FailureLog, inherited
from fartensor_server.memory.snapshots import Snapshot
from fartensor_server.memory.storage import UNKNOWN, Storage, View
from fartensor_server.store.catalog import Store, Value
from fartensor_server.store.shares import Key

_reporting = threading.Lock()


class Usage(NamedTuple):
    """What a session has done, and what it holds besides what it shares with the store."""

    ops: int
    tensors: int
    nbytes: int


class Executor:
    """Runs a session's commands in order. Only what says so may overlap another call."""

    def __init__(
        self, devices: Sequence[Device], store: Store, user: str, *, fusion: bool = True
    ) -> None:
        self.store = store
        self.user = user
        self._arenas = Arenas(devices, user, lambda: self._runner.cancelling)
        self._uses_store = False
        self._handles = Handles()
        self._failures = FailureLog()
        self._runner = Runner(self._failures)
        self._scheduler = Scheduler(self._runner, fusion=fusion)
        self._lists = Lists(self._handles, self._scheduler)
        self._shortcut = Shortcut(self._handles, self._runner)
        self._replays = Replays(
            self._handles,
            self._arenas,
            self._scheduler,
            self._runner,
            lambda device: Executor([device], store, user, fusion=fusion),
        )
        counted = metrics.OPS, metrics.KERNELS, metrics.FUSED_PROGRAMS, metrics.FUSED_OPS
        self._counters = [counter.labels(user) for counter in counted]
        self._reported = (0, 0, 0, 0)

    @property
    def idle(self) -> bool:
        """Whether no work has been put off."""
        return self._scheduler.idle

    def run(self, commands: Iterable[Command]) -> None:
        with self._arenas:
            self._run(commands)
            self._scheduler.flush_if_old()

    def view_of(self, handle: int) -> View:
        return self._handles[handle]

    def flush(self) -> None:
        """Do the work that has been put off."""
        if not self._scheduler.idle:
            with self._arenas:
                self._scheduler.flush()

    def settle(self, handle: int) -> None:
        """Do the work that a read of `handle` has to wait for."""
        storage = self._handles[handle].storage
        # Reporting a failure clears marks, which earlier steps must still see.
        if storage.pins or storage.failure:
            self.flush()

    def check(self, handle: int, *, peek: bool = False) -> Failure | None:
        """The failure that a read of `handle` would give. Unless `peek`, it counts as reported."""
        self.settle(handle)
        storage = self._handles[handle].storage
        failure = storage.failure
        if failure and not peek:
            self._failures.report_read(storage, failure)
        return failure

    def read_small(self, handle: int, most: int) -> list[memoryview] | None:
        """Quickly: settled values of at most `most` bytes, to be used before the next call."""
        view = self._handles[handle]
        if view.storage.failure or not 0 < view.spec.nbytes <= most:
            return None
        arena = view.storage.arena
        arena.stream.activate()
        return list(arena.backend.copy_out(view.array()))

    def read(self, handle: int, *, peek: bool = False) -> Snapshot | Failure:
        return self.check(handle, peek=peek) or Snapshot(self._handles[handle])

    def sync(self) -> Failure | None:
        """Finish all work, and report the earliest failure that has not been reported."""
        self.flush()
        if fault := self._wait_for_devices():
            return fault
        if failure := self._failures.earliest():
            self._failures.report_all(failure)
        return failure

    def untold(self) -> list[Failure]:
        """Finish all work, and report every failure that has not been. A cancel is no news."""
        self.flush()
        if fault := self._wait_for_devices():
            return [fault]
        failures = [x for x in self._failures.untold() if x.kind is not CancelledError]
        for failure in failures:
            self._failures.report_all(failure)
        return failures

    def guard(self, operands: Sequence[int], targets: Sequence[int]) -> Failure | None:
        """Before writes that belong together: if any of them would be lost, mark every target.

        No work may have been put off.
        """
        storages = [self._handles[handle].storage for handle in (*targets, *operands)]
        failure = inherited(storages)
        if failure is None and self._runner.cancelling:
            failure = self._failures.add(
                CancelledError("it was cancelled"), "step", 0, self._runner.ops
            )
        for storage in storages[: len(targets)]:
            if failure and storage.buffer:
                self._failures.mark(storage, failure, together=True)
        return failure

    def counts(self) -> Counts:
        self.flush()
        self._wait_for_devices()
        live_bytes = self.usage().nbytes
        if self._uses_store:
            buffers = {view.storage.buffer for view in self._handles.views()}
            live_bytes += sum(buffer.nbytes for buffer in buffers if buffer and buffer.published)
        used = {name: device.account.used for name, device in self._arenas.devices.items()}
        return Counts(self._runner.ops, self._runner.kernels, len(self._handles), live_bytes, used)

    def profile(self, on: bool) -> Timings | None:
        """Finish all work, and give its timings, if they were being taken. Start anew, or stop."""
        self.flush()
        self._wait_for_devices()
        taken, self._runner.timings = self._runner.timings, Timings() if on else None
        return taken

    def report(self) -> None:
        """From any thread: add what has been done since the last call to the server's metrics."""
        runner = self._runner
        with _reporting:
            counts = runner.ops, runner.kernels, runner.fused_programs, runner.fused_ops
            for counter, count, before in zip(self._counters, counts, self._reported, strict=True):
                counter.inc(count - before)
            self._reported = counts

    def usage(self) -> Usage:
        """From any thread."""
        nbytes = sum(arena.account.used for arena in list(self._arenas.values()))
        return Usage(self._runner.ops, len(self._handles), nbytes)

    def fetch(self, name: str, handle: int) -> Stored:
        """Make a new handle stand for a copy of a stored tensor."""
        self.flush()  # A load may need the memory that the window keeps.
        with self._arenas:
            view = store_access.fetch(self.store, Key(self.user, name), self._arenas.__getitem__)
            self._take_in(handle, view)
        return Stored(name, view.spec, view.storage.arena.device.name)

    def adopt(self, value: Value, handle: int) -> None:
        """Make a new handle stand for a copy of a value."""
        with self._arenas:
            arena = self._arenas[value.device.name]
            value.buffer.share()
            self._take_in(handle, store_access.view_of(value, arena))

    def export(self, handle: int) -> Value | Failure:
        """A snapshot that may outlive the session. The caller must release its buffer."""
        if failure := self.check(handle):
            return failure
        with self._arenas:
            return store_access.value_of(self._handles[handle])

    def keep(
        self, handles: Mapping[str, int], temporary: Collection[str] = ()
    ) -> list[Stored] | Failure:
        """Store snapshots under these names: all of them, or none."""
        self._uses_store = True
        self.flush()
        for handle in handles.values():
            if failure := self.check(handle):
                return failure
        views = {Key(self.user, name): self._handles[handle] for name, handle in handles.items()}
        with self._arenas:
            return store_access.keep(self.store, views, [Key(self.user, n) for n in temporary])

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
        self.flush()
        self._wait_for_devices()
        with self._arenas:
            for handle in [*self._handles, *self._handles.lists]:
                self._handles.free(handle)
            self._replays.drop_all()
        self._arenas.close()
        self.report()

    def _run(self, commands: Iterable[Command]) -> None:
        scheduler, free, at_once = self._scheduler, self._handles.free, self._shortcut.run
        window = scheduler.window
        for command in commands:
            if isinstance(command, int):
                if pinned := free(command):
                    scheduler.note_pinned(pinned)
            elif scheduler.stopping:
                return
            elif isinstance(command, tuple):
                call, site, handles, scalars = command
                if call.op in ops.VIEWS or window or not at_once(call, site, handles, scalars):
                    self._apply(call, site, handles, scalars)
            elif isinstance(command, Stretch):
                if not self._replays.run(command):
                    self._run(command.commands)
            elif isinstance(command, Fill):
                self._fill(command)
            else:
                self._run_list(command)

    def _take_in(self, handle: int, view: View) -> None:
        self._uses_store = True
        try:
            self._handles.add(handle, view)
        except Error:
            view.storage.drop_buffer()
            raise

    def _wait_for_devices(self) -> Failure | None:
        """Wait for the work that the devices have queued. It fails only if a device has died."""
        fault = None
        for arena in self._arenas.values():
            try:
                arena.stream.synchronize()
            except Exception as error:
                fault = Failure.of(error, "sync")
        return fault

    def _apply(self, call: Call, site: int, handles: list[int], scalars: bytes) -> None:
        # Every op passes through here, and on Python 3.11 a comprehension costs a call.
        self._runner.ops += 1
        table = self._handles
        at = call.tensors + call.writes
        try:
            arena = self._arenas[call.device]
            views, specs = [], []
            for handle in handles[:at]:
                view = table[handle]
                if view.storage.arena is not arena and call.op != ops.TRANSFER:
                    elsewhere = view.storage.arena.device.name
                    raise DeviceError(f"runs on {call.device}, but an operand is on {elsewhere}")
                views.append(view)
                specs.append(view.spec)
            if call.op in ops.VIEWS:
                self._view(call, site, views, handles[at:])
                return
            plan = (cached_plan if at <= MAX_CACHED_OPERANDS else plan_for)(
                call, arena.device, *specs
            )
            if not self._scheduler.window:
                self._shortcut.learn(call, specs, plan, arena)
            outputs = []
            if call.writes:
                view = views.pop()
                if view.layout:
                    ops.check_writable(call.op, view.spec, view.layout)
                outputs.append(view)
            for spec in plan.outputs[call.writes :]:
                view = View(Storage(spec, arena), spec)
                table.add(handles[at], view)
                outputs.append(view)
                at += 1
            values = scalars_of(call, scalars) if scalars else ()
            step = Step(plan, views, values, outputs, call.writes, site, self._runner.ops)
        except Exception as error:
            self._refuse(call, site, handles, error)
        else:
            self._scheduler.submit(step)

    def _view(self, call: Call, site: int, views: list[View], results: list[int]) -> None:
        if call.scalars or call.writes or len(views) != 1 or len(results) != 1:
            raise ArgumentError("takes one tensor and gives one")
        (source,) = views
        arena = source.storage.arena
        device = arena.device
        spec, layout = _plan_view(call, device, source.spec, source.layout)
        if layout is not None:
            self._handles.add(results[0], source.derive(spec, layout))
            return
        copy = View(Storage(source.spec, arena), source.spec)
        plan = cached_plan(copy_call(device.name), device, source.spec)
        self._handles.add(results[0], copy.derive(spec, contiguous(spec)))
        self._scheduler.submit(
            Step(plan, [source], (), [copy], False, site, self._runner.ops, upkeep=True)
        )

    def _fill(self, fill: Fill) -> None:
        try:
            view = self._handles[fill.handle]
            if view.layout is not None or fill.offset + len(fill.data) > view.spec.nbytes:
                raise ProtocolError(
                    f"{len(fill.data)} bytes at offset {fill.offset} do not lie within a whole "
                    f"tensor (handle {fill.handle} has {view.spec.nbytes} bytes)"
                )
        except Error as error:
            self._failures.add(error, "upload", order=self._runner.ops)
            return
        arena = view.storage.arena
        waits = not self.idle and self._scheduler.hold(arena.account, len(fill.data))
        # Data that has to wait is copied, so that it does not keep its whole message alive.
        plan = upload_plan(arena.device, fill.offset, bytes(fill.data) if waits else fill.data)
        self._scheduler.submit(Step(plan, (), (), [view], True, 0, self._runner.ops, upkeep=True))
        if not self.idle:
            self._scheduler.note_pinned(len(fill.data))

    def _run_list(self, command: ListCommand) -> None:
        self._runner.ops += 1
        try:
            failure = self._lists.run(command, self._runner.ops)
        except Exception as error:
            name = f"TensorList.{command.action.name.lower()}"
            failure = self._failures.add(error, name, command.site, self._runner.ops)
        if failure:
            self._fail_results(self._lists.refuse(command, failure), failure)

    def _refuse(self, call: Call, site: int, handles: list[int], error: Exception) -> None:
        """Fail an op that did not pass its checks."""
        self.flush()
        table = self._handles
        given = call.tensors + call.writes
        # The result of a refused op has no real spec, so what follows from it is refused too.
        # It is the first failure that the client should hear of.
        failure = inherited([table[h].storage for h in handles[: call.tensors] if h in table])
        if failure is None:
            name = call.op if call.op in ops.OPS else "unknown op"
            failure = self._failures.add(error, name, site, self._runner.ops)
        if call.writes and handles[call.tensors] in table:
            self._runner.spoil([table[handles[call.tensors]]], True, failure)
        self._fail_results(handles[given:], failure)

    def _fail_results(self, handles: Sequence[int], failure: Failure) -> None:
        table, arena = self._handles, self._arenas[next(iter(self._arenas.devices))]
        for handle in handles:
            with suppress(Error):
                table.add(handle, View(Storage(UNKNOWN, arena), UNKNOWN))
            view = table.get(handle)
            if view and not (view.storage.buffer or view.storage.failure):
                view.storage.failure = failure


@lru_cache(maxsize=4096)
def _plan_view(
    call: Call, device: Device, spec: Spec, layout: Layout | None
) -> tuple[Spec, Layout | None]:
    op = supported_op(call, device)
    viewed = ops.bind_view(op, spec, layout or contiguous(spec), call.params)
    check_dtypes(device, viewed[:1])
    return viewed
