"""Notices the routines that a session repeats, and replays them from recordings."""

import zlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from fartensor_backends._fused import FusingBackend
from fartensor_protos import ops
from fartensor_protos.commands import Call, is_counted
from fartensor_protos.errors import Error
from fartensor_protos.limits import MAX_RECORDINGS, RECORDED_FROM
from fartensor_server.engine.replay.recording import Recording, Rehearsal, record, scalars_vary
from fartensor_server.engine.replay.sources import Sources, sources_of
from fartensor_server.engine.state import State
from fartensor_server.memory.buffers import Arena
from fartensor_server.memory.caches import Cache
from fartensor_server.memory.devices import Device

_MAX_SIGHTINGS = 4096


class Replays:
    """A replay leaves what the routine's commands would have left, or else does nothing."""

    def __init__(self, state: State, rehearsal: Callable[[Device], Rehearsal]) -> None:
        self._state, self._rehearsal = state, rehearsal
        self.devices = frozenset(
            name
            for name, device in state.arenas.devices.items()
            if isinstance(device.backend, FusingBackend) and device.backend.records
        )
        self._sightings: dict[int, int] = {}
        """By the hash of a key."""
        self._recordings: dict[Hashable, Cache[Recording]] = {}

    def trait_of(self, call: Call) -> tuple[int, bool] | None:
        """For the cutter."""
        return _trait_of(call) if call.device in self.devices else None

    def run(self, routine: Any) -> bool:
        """Gives False if the commands have to run one by one."""
        table, runner = self._state.handles, self._state.runner
        if runner.cancelling or not table.can_add_all(routine.needs_vacant, routine.ops):
            return False
        try:
            sources = sources_of(routine, list(map(table.view, routine.inputs)))
        except Error:
            return False  # The ordinary run will meet it too.
        arena = self._state.arenas[routine.key[0][0].device]
        cache = self._cache_for(routine, sources, arena)
        recording = cache and cache.use()
        if not recording:
            return False

        self._state.settle()
        results = recording.replay(sources, routine.scalars)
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
        while self._recordings:
            self._recordings.popitem()[1].drop()

    def _cache_for(self, routine: Any, sources: Sources, arena: Arena) -> Cache[Recording] | None:
        key = routine.key, sources.places
        cache = self._recordings.pop(key, None)
        if (cache is None or cache.is_dropped) and self._is_due(key):
            with suppress(Exception):
                cache = record(routine, sources, arena, self._rehearsal)
        if cache is None or cache.is_dropped:
            return None
        if len(self._recordings) >= MAX_RECORDINGS:
            self._recordings.pop(next(iter(self._recordings))).drop()
        self._recordings[key] = cache
        return cache

    def _is_due(self, key: Hashable) -> bool:
        """Each attempt waits twice as long as the last, so that none can thrash."""
        if len(self._sightings) >= _MAX_SIGHTINGS:
            self._sightings.clear()
        digest = hash(key)
        count = self._sightings[digest] = self._sightings.get(digest, 0) + 1
        return count >= RECORDED_FROM and count.bit_count() == 1


@lru_cache(maxsize=4096)
def _trait_of(call: Call) -> tuple[int, bool] | None:
    if call.op not in ops.OPS or call.op == ops.TRANSFER or is_counted(call):
        return None
    return zlib.crc32(call.op.encode()), scalars_vary(call)
