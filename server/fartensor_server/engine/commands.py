"""Checks a session's commands, in order, and hands them to the scheduler.

Nothing that arrives is trusted. A command that fails its checks fails alone, exactly as one that
fails in its kernel does.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from typing import Any, TypeAlias

from fartensor_backends._fused import FusingBackend
from fartensor_protos import command_codec, compiled, ops
from fartensor_protos.commands import Call, Code, Command, Fill, Operand, handle_in, is_counted
from fartensor_protos.errors import ArgumentError, DeviceError, Error, ProtocolError
from fartensor_protos.scalars import unpack
from fartensor_server.engine.loop.host import Host
from fartensor_server.engine.replay.replays import Replays
from fartensor_server.engine.running import plans
from fartensor_server.engine.running.steps import Step
from fartensor_server.engine.state import State
from fartensor_server.memory.failures import inherited
from fartensor_server.memory.storage import UNKNOWN, Storage, View

Decoded: TypeAlias = Generator[Command | None, None, None]
"""None stands for the work of a replay, so that it counts toward a turn."""

# A client that sends this much at once will soon send more.
_BUSY_BYTES = 256

_routines = compiled.load("fartensor_server.engine.loop.routines")
_script = compiled.load("fartensor_server.engine.loop.script")
_sieve = compiled.load("fartensor_server.engine.loop.sieve")


class Commands:
    def __init__(self, state: State, replays: Replays) -> None:
        self._state, self._replays = state, replays
        self._handles, self._runner, self._scheduler = state.handles, state.runner, state.scheduler
        self._arenas, self._failures = state.arenas, state.failures
        self.noting: Callable[[list[Command]], Iterable[Command]] | None = None
        """While a function is being recorded, every command goes through this."""
        self._rest: Any = None
        """The script that `state.rest` would finish."""
        self._host: Host | None = None
        for device in state.arenas.devices.values():
            if isinstance(device.backend, FusingBackend) and device.backend.crew:
                self._host = Host(state, device)

    def decode(self, code: Code, *, more: bool = False) -> Decoded:
        """From any thread: what to pass to `run`, and then to close. Bad code raises at once.

        Ops that the compiled loop or a replay takes are run as this is iterated. If `more` code
        may follow, the last commands may wait for it, until the state is flushed.
        """
        if self.noting:
            return self._after_rest(self.noting(command_codec.decode(code)))
        if script := _sieve and _script.read(code):
            return self._sifted(script, may_wait=more and len(code.words) >= _BUSY_BYTES)
        return self._after_rest(command_codec.decode(code))

    def run(self, commands: Iterable[Command | None]) -> None:
        scheduler, runner, free = self._scheduler, self._runner, self._handles.free
        with self._arenas:
            for command in commands:
                if isinstance(command, int):
                    if pinned := free(command):
                        scheduler.note_pinned(pinned)
                elif runner.stopping:
                    return
                elif isinstance(command, tuple):
                    self._apply(*command)
                elif command:
                    self._fill(command)
            scheduler.flush_if_old()

    def _sifted(self, script: Any, *, may_wait: bool) -> Decoded:
        if self._state.rest:
            script.begin_with(self._rest)
            self._state.rest = self._rest = None
        host, cutter = self._host, None
        if self._runner.timings:  # Only the executor takes the time of each op.
            host = None
        elif self._replays.devices and self._scheduler.fusion:
            cutter = _routines.Cutter(script, self._replays.trait_of, may_wait)
        with closing(_sieve.sift(script, host, cutter)) as commands:
            for command in commands:
                if type(command) is _routines.Routine:
                    command.is_done = self._replays.run(command)
                    yield None
                else:
                    yield command
        if not script.is_finished:
            self._state.rest, self._rest = self._run_rest, script

    def _run_rest(self) -> None:
        script, self._state.rest, self._rest = self._rest, None, None
        with closing(self._sifted(script, may_wait=False)) as commands:
            self.run(commands)

    def _after_rest(self, commands: Iterable[Command]) -> Decoded:
        if self._state.rest:
            self._run_rest()
        yield from commands

    def _apply(self, call: Call, site: int, tensors: Sequence[Operand], scalars: bytes) -> None:
        # On Python 3.11 a comprehension costs a call.
        self._runner.ops += 1
        table = self._handles
        at = call.tensors + call.writes
        try:
            arena = self._arenas[call.device]
            views, specs = [], []
            for operand in tensors[:at]:
                view = table.view(operand)
                if view.storage.arena is not arena and call.op != ops.TRANSFER:
                    elsewhere = view.storage.arena.device.name
                    raise DeviceError(f"runs on {call.device}, but an operand is on {elsewhere}")
                views.append(view)
                specs.append(view.spec)
            if is_counted(call):
                plan = plans.counted_plan(arena.device, specs[0], self._integer_in(views.pop()))
            else:
                planner = plans.cached_plan if at <= plans.MAX_CACHED_OPERANDS else plans.last_plan
                plan = planner(call, arena.device, *specs)
            outputs = []
            if call.writes:
                view = views.pop()
                if view.layout:
                    ops.check_writable(view.spec, view.layout)
                outputs.append(view)
            for spec in plan.outputs[call.writes :]:
                view = View(Storage(spec, arena), spec)
                table.add(handle_in(tensors[at]), view)
                outputs.append(view)
                at += 1
            values = plans.scalars_of(call, scalars) if scalars else ()
            step = Step(plan, views, values, outputs, call.writes, site, self._runner.ops)
        except Exception as error:
            self._refuse(call, site, list(map(handle_in, tensors)), error)
        else:
            self._scheduler.submit(step)

    def _integer_in(self, view: View) -> int:
        storage, (shape, dtype, _) = view.storage, view.spec
        if storage.pins:
            self._scheduler.flush()
        self._runner.settle()
        if storage.failure or not storage.buffer:
            raise ArgumentError("the count has failed")  # `_refuse` passes on that failure instead.
        if shape or dtype.kind not in "iu":
            raise ArgumentError(f"the count must be one integer, not {dtype} of shape {shape}")
        data = b"".join(storage.arena.backend.copy_out(view.array()))
        return int(unpack(data, dtype))

    def _fill(self, fill: Fill) -> None:
        try:
            view = self._handles[fill.handle]
            if fill.offset + len(fill.data) > view.spec.nbytes:
                raise ProtocolError(
                    f"{len(fill.data)} bytes at offset {fill.offset} do not lie within their "
                    f"storage (handle {fill.handle} has {view.spec.nbytes} bytes)"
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
        self._state.settle()
        table = self._handles
        given = call.tensors + call.writes
        # The result of a refused op has no real spec, so what follows from it is refused too.
        # It is the first failure that the client should hear of.
        used = [table[handle] for handle in handles[:given] if handle in table]
        target = table.get(handles[call.tensors]) if call.writes else None
        needed = used[:-1] if target and target.spec is not UNKNOWN else used
        failure = inherited([view.storage for view in needed])
        if failure is None:
            name = call.op if call.op in ops.OPS else "unknown op"
            failure = self._failures.add(error, name, site, self._runner.ops)
        if target:
            self._runner.spoil([target], True, failure)
        arena = self._arenas[next(iter(self._arenas.devices))]
        for handle in handles[given:]:
            with suppress(Error):
                table.add(handle, View(Storage(UNKNOWN, arena), UNKNOWN))
            view = table.get(handle)
            if view and not (view.storage.buffer or view.storage.failure):
                view.storage.failure = failure
