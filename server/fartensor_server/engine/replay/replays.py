"""Notices the stretches of a session's ops that repeat, and replays them from recordings."""

from collections.abc import Callable, Hashable
from contextlib import suppress

from fartensor_protos.errors import Error
from fartensor_protos.limits import MAX_RECORDED_COMMANDS, MAX_RECORDINGS
from fartensor_server.engine.replay.recording import Recording, Rehearsal
from fartensor_server.engine.replay.routines import Routine, Stretch
from fartensor_server.engine.state import State
from fartensor_server.memory.devices import Device
from fartensor_server.memory.storage import View

# A recording costs as much to make as several ordinary runs, and saves nothing on a few ops.
_RECORD_AT_SIGHTING = 3
_MIN_COMMANDS = 4
_MAX_SIGHTINGS = 1024


class Replays:
    """A replay leaves what the stretch's commands would have left, or else does nothing."""

    def __init__(self, state: State, rehearsal: Callable[[Device], Rehearsal]) -> None:
        self._state, self._handles = state, state.handles
        self._rehearsal = rehearsal
        self._sightings: dict[int, int] = {}
        """By the hash of a key. Each is recorded once at most, so that none can thrash."""
        self._recordings: dict[int, dict[Hashable, Recording]] = {}
        """By the handle of their function."""
        state.handles.free_function = self._drop

    def run(self, stretch: Stretch) -> bool:
        """Gives False if the commands have to run one by one."""
        table, runner = self._handles, self._state.runner
        if self._state.scheduler.window or runner.cancelling or runner.timings:
            return False
        if not _MIN_COMMANDS <= len(stretch.commands) <= MAX_RECORDED_COMMANDS:
            return False
        try:
            routine = Routine(stretch.commands)
            views = list(map(table.view, routine.inputs))
        except Error:
            return False  # The ordinary run will meet it too.
        key = stretch.function, routine.commands, *[view.spec for view in views]
        recording = self._recordings.get(stretch.function, {}).get(key)
        if recording is None and self._is_due(key):
            with suppress(Exception):
                recording = self._record(stretch.function, routine, key, views)
        if recording is None:
            return False

        if not all(table.can_add(x, len(routine.needs_vacant)) for x in routine.needs_vacant):
            return False
        results = recording.replay(views)
        if results is None:
            return False
        runner.ops += routine.ops
        runner.kernels += recording.kernels
        for handle in routine.dropped:
            table.free(handle)
        for handle, view in zip(routine.outputs, results, strict=True):
            table.add(handle, view)
        return True

    def drop_all(self) -> None:
        for function in list(self._recordings):
            self._drop(function)

    def _drop(self, function: int) -> None:
        for recording in self._recordings.pop(function, {}).values():
            recording.close()

    def _is_due(self, key: Hashable) -> bool:
        if len(self._sightings) >= _MAX_SIGHTINGS:
            self._sightings.clear()
        digest = hash(key)
        self._sightings[digest] = self._sightings.get(digest, 0) + 1
        return self._sightings[digest] == _RECORD_AT_SIGHTING

    def _record(
        self, function: int, routine: Routine, key: Hashable, views: list[View]
    ) -> Recording | None:
        (device,) = {x[0].device for x in routine.commands if isinstance(x, tuple)}
        arena, specs = self._state.arenas[device], [view.spec for view in views]
        if not Recording.may_pay(routine, specs, arena):
            return None
        recording = Recording(routine, specs, arena, self._rehearsal)
        kept = self._recordings.setdefault(function, {})
        if len(kept) >= MAX_RECORDINGS:
            kept.pop(next(iter(kept))).close()
        kept[key] = recording
        arena.on_shortage = self.drop_all
        return recording
