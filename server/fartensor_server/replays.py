"""Defines and replays a session's routines."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from fartensor_protos.commands import Command, Define, Replay
from fartensor_protos.errors import HandleError, ProtocolError
from fartensor_server.buffers import Arenas
from fartensor_server.devices import Device
from fartensor_server.handles import Handles
from fartensor_server.recording import Recording, Rehearsal
from fartensor_server.routines import Routine
from fartensor_server.runner import Runner
from fartensor_server.scheduler import Scheduler
from fartensor_server.storage import View


class Replays:
    """A routine runs as its ops would have, one by one; or, if it is small, as a recording."""

    def __init__(
        self,
        handles: Handles,
        arenas: Arenas,
        scheduler: Scheduler,
        runner: Runner,
        run: Callable[[Sequence[Command]], None],
        rehearsal: Callable[[Device], Rehearsal],
    ) -> None:
        self._handles, self._arenas = handles, arenas
        self._scheduler, self._runner = scheduler, runner
        self._run, self._rehearsal = run, rehearsal

    def define(self, command: Define) -> None:
        self._handles.add_routine(command.handle, Routine(command))

    def replay(self, command: Replay) -> None:
        """If it raises, none of the routine has run."""
        table, runner, inputs = self._handles, self._runner, command.inputs
        routine = table.routines.get(command.routine)
        if routine is None:
            raise HandleError("the function is not on the server, which was at a limit")
        if (inputs, len(command.handles) - inputs) != (len(routine.inputs), len(routine.outputs)):
            raise ProtocolError("the routine has other numbers of inputs and results")
        views = [table[handle] for handle in command.handles[:inputs]]
        table.check_new(command.handles[inputs:], inputs)
        results = None
        if not (self._scheduler.window or runner.cancelling or runner.timings):
            if not routine.tried_recording:
                self._record(routine, views)
            if recording := routine.recording:
                results = recording.replay(views, command.written)
        if results is None:
            self._run_op_by_op(routine, views, command.handles[inputs:])
            return
        assert recording is not None
        runner.ops += routine.ops
        runner.kernels += recording.kernels
        for handle, view in zip(command.handles[inputs:], results, strict=True):
            table.add(handle, view)

    def _record(self, routine: Routine, views: list[View]) -> None:
        routine.tried_recording = True
        devices = {command[0].device for command in routine.commands if isinstance(command, tuple)}
        with suppress(Exception):  # Whatever it was, the ordinary run will meet it too.
            (device,) = devices
            arena = self._arenas[device]
            if Recording.may_pay(routine, views, arena):
                specs = [view.spec for view in views]
                routine.recording = Recording(routine, specs, arena, self._rehearsal)
                arena.on_shortage = self._forget_recordings

    def _forget_recordings(self) -> None:
        for routine in self._handles.routines.values():
            routine.forget_recording()

    def _run_op_by_op(self, routine: Routine, views: list[View], results: Sequence[int]) -> None:
        table = self._handles
        for handle, view in zip(routine.inputs, views, strict=True):
            table.add(handle, view)
        try:
            self._run(routine.commands)
            for handle, own in zip(results, routine.outputs, strict=True):
                if (made := table.get(own)) is not None:
                    table[handle] = made
                    made.storage.handles += 1
        finally:
            for handle in (*routine.inputs, *routine.leftovers):
                table.free(handle)
