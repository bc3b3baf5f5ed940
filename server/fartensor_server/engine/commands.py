"""Checks a session's commands, in order, and hands them to the scheduler.

Nothing that arrives is trusted. A command that fails its checks fails alone, exactly as one that
fails in its kernel does.
"""

from collections.abc import Iterable
from contextlib import suppress

from fartensor_protos import ops
from fartensor_protos.commands import Call, Command, Fill, Stretch
from fartensor_protos.errors import ArgumentError, DeviceError, Error, ProtocolError
from fartensor_protos.spec import contiguous
from fartensor_server.engine.replay.replays import Replays
from fartensor_server.engine.running import plans
from fartensor_server.engine.running.steps import Step
from fartensor_server.engine.shortcut import Shortcut
from fartensor_server.engine.state import State
from fartensor_server.memory.failures import inherited
from fartensor_server.memory.storage import UNKNOWN, Storage, View


class Commands:
    def __init__(self, state: State, replays: Replays) -> None:
        self._state, self._replays = state, replays
        self._handles, self._runner, self._scheduler = state.handles, state.runner, state.scheduler
        self._arenas, self._failures = state.arenas, state.failures
        self._shortcut = Shortcut(state)

    def run(self, commands: Iterable[Command]) -> None:
        with self._arenas:
            self._run(commands)
            self._scheduler.flush_if_old()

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
            else:
                self._fill(command)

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
            planner = plans.cached_plan if at <= plans.MAX_CACHED_OPERANDS else plans.last_plan
            plan = planner(call, arena.device, *specs)
            if not self._scheduler.window:
                self._shortcut.learn(call, specs, plan, arena)
            outputs = []
            if call.writes:
                view = views.pop()
                if view.layout:
                    ops.check_writable(view.spec, view.layout)
                outputs.append(view)
            for spec in plan.outputs[call.writes :]:
                view = View(Storage(spec, arena), spec)
                table.add(handles[at], view)
                outputs.append(view)
                at += 1
            values = plans.scalars_of(call, scalars) if scalars else ()
            step = Step(plan, views, values, outputs, call.writes, site, self._runner.ops)
        except Exception as error:
            self._refuse(call, site, handles, error)
        else:
            self._scheduler.submit(step)

    def _view(self, call: Call, site: int, views: list[View], results: list[int]) -> None:
        if call.scalars or call.writes or len(views) != 1 or len(results) != 1:
            raise ArgumentError("takes one tensor and gives one")
        (source,) = views
        device = source.storage.arena.device
        spec, layout = plans.plan_view(call, device, source.spec, source.layout)
        if layout is not None:
            self._handles.add(results[0], source.derive(spec, layout))
            return
        copy = View(Storage(source.spec, source.storage.arena), source.spec)
        plan = plans.copy_plan(device, source.spec)
        self._handles.add(results[0], copy.derive(spec, contiguous(spec)))
        self._scheduler.submit(Step(plan, [source], (), [copy], False, site, self._runner.ops))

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
        waits = self._scheduler.window and self._scheduler.hold(arena.account, len(fill.data))
        # Data that has to wait is copied, so that it does not keep its whole message alive.
        data = bytes(fill.data) if waits else fill.data
        plan = plans.upload_plan(arena.device, fill.offset, data)
        self._scheduler.submit(Step(plan, (), (), [view], True, 0, self._runner.ops, upkeep=True))
        if self._scheduler.window:
            self._scheduler.note_pinned(len(fill.data))

    def _refuse(self, call: Call, site: int, handles: list[int], error: Exception) -> None:
        """Fail an op that did not pass its checks."""
        self._state.flush()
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
        arena = self._arenas[next(iter(self._arenas.devices))]
        for handle in handles[given:]:
            with suppress(Error):
                table.add(handle, View(Storage(UNKNOWN, arena), UNKNOWN))
            view = table.get(handle)
            if view and not (view.storage.buffer or view.storage.failure):
                view.storage.failure = failure
