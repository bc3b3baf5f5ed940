"""A routine as a fixed list of launches on fixed buffers, which needs no checks or planning.

To make one, the routine runs in an executor of its own, on a backend that only notes its launches.
A replay copies its sources in, launches, and copies the results out. Until then it has changed
nothing, so after any error the routine can still run in the ordinary way, which reports it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from fartensor_backends._fused import FusingBackend
from fartensor_protos import compiled, ops
from fartensor_protos.commands import Call, Command, Operand, Part, handle_in
from fartensor_protos.dtypes import BOOL, DTYPES, name_of
from fartensor_protos.limits import KIB, MAX_RECORDING_BYTES, MAX_TENSOR_BYTES
from fartensor_protos.spec import Layout, Spec
from fartensor_server.engine.replay.notes import Notes, TooLarge
from fartensor_server.engine.replay.sources import Sources
from fartensor_server.memory.buffers import Arena
from fartensor_server.memory.caches import Cache
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.storage import Storage, View

# To copy this much in and out takes a small part of what a recording saves on one op.
_SOURCE_BYTES_PER_OP = 512 * KIB
_OBJECT_BYTES_PER_OP = KIB
# A rehearsal's own handles are negative, so they are none of the client's.
_SCALARS = -1

_routines = compiled.load("fartensor_server.engine.loop.routines")


class Rehearsal(NamedTuple):
    """What is needed of an executor."""

    run: Callable[[Sequence[Command]], None]
    sync: Callable[[], Failure | None]
    handles: dict[int, View]


def scalars_vary(call: Call) -> bool:
    """Whether a recording reads them from memory. Other ops check them, or are planned by them."""
    if any(dtype == BOOL for _, dtype in call.scalars):  # Any byte but 0 is sent for True.
        return False
    return ops.OPS[call.op].kind is ops.Kind.ELEMENTWISE and call.op != "pow"


class Recording:
    """It is good for sources of the specs that it was made for."""

    def __init__(
        self, routine: Any, sources: Sources, arena: Arena, notes: Notes, executor: Rehearsal
    ) -> None:
        assert isinstance(arena.backend, FusingBackend)
        self._arena, self._backend = arena, arena.backend
        specs = [Spec((len(routine.scalars),), DTYPES["uint8"]), *[x.spec for x in sources.views]]
        for handle, (shape, dtype, _) in zip(count(_SCALARS, -1), specs):
            params = ("shape", shape), ("dtype", name_of(dtype))
            executor.run([(Call("zeros", notes.device, 0, params=params), 0, [handle], b"")])
        given = list(executor.handles.values())
        self._table, *self._inputs = [view.array() for view in given]
        self._scalars = b""
        notes.launches.clear()
        executor.run(list(_renamed(routine, sources)))
        if executor.sync():
            raise ValueError("the routine fails")
        made = [executor.handles[handle] for handle in routine.outputs]
        self._specs = [view.spec for view in made]
        finals = [given[1 + at] for at in sorted(sources.written)]
        self._results = [view.array() for view in (*made, *finals)]
        notes.charge(notes.workspace + _OBJECT_BYTES_PER_OP * routine.ops)
        self.kernels = len(notes.launches)
        self._launch = self._backend.record(notes.launches)

    def replay(self, sources: Sources, scalars: bytes) -> list[View] | None:
        """The outputs; or None, with nothing changed, if the routine has to run as usual."""
        arena, backend, views = self._arena, self._backend, sources.views
        if any(view.storage.arena is not arena or view.storage.failure for view in views):
            return None
        made, targets = [], [views[at] for at in sorted(sources.written)]
        try:
            for view in targets:
                view.storage.unshare()
            for spec in self._specs:
                made.append(View(Storage(spec, arena, arena.allocate(spec)), spec))
            if scalars != self._scalars:
                backend.copy_in(self._table, 0, memoryview(scalars))
                self._scalars = scalars
            backend.copy_all([view.array() for view in views], self._inputs)
            self._launch()
            backend.copy_all(self._results, [view.array() for view in (*made, *targets)])
        except Exception:
            for view in made:
                view.storage.drop_buffer()
            return None
        return made


def record(
    routine: Any, sources: Sources, arena: Arena, rehearsal: Callable[[Device], Rehearsal]
) -> Cache[Recording] | None:
    """None if it would not pay. It raises any error if the routine cannot be recorded."""
    nbytes = sum([view.spec.nbytes for view in sources.views])
    if nbytes > min(routine.ops * _SOURCE_BYTES_PER_OP, MAX_RECORDING_BYTES):
        return None
    assert isinstance(arena.backend, FusingBackend)
    cache = Cache[Recording](arena.device.caches)
    notes = Notes(arena.backend, cache.charge)
    try:
        executor = rehearsal(Device(notes, MAX_TENSOR_BYTES))
        cache.keep(Recording(routine, sources, arena, notes, executor))
    except TooLarge:
        return None
    finally:
        notes.forget()
        if cache.use() is None:
            cache.drop()
    return cache


def _renamed(routine: Any, sources: Sources) -> Iterator[Command]:
    """The routine's commands, on a rehearsal's copies of its sources and its table of scalars."""
    inputs: dict[Operand, Operand] = {}
    for operand, (number, spec, layout) in zip(routine.inputs, sources.places, strict=True):
        handle = _SCALARS - 1 - number
        inputs[operand] = Part(handle, spec, layout) if layout else handle
    made, cells = set[Operand](), count(0, _routines.SCALAR_BYTES)
    for command in routine.commands():
        if isinstance(command, int):
            made.discard(command)
            yield command
            continue
        call, site, tensors, scalars = command
        given = call.tensors + call.writes
        operands = [x if handle_in(x) in made else inputs[x] for x in tensors[:given]]
        made.update(tensors[given:])
        if call.scalars and scalars_vary(call):
            for at, dtype in call.scalars:
                operands.insert(at, Part(_SCALARS, Spec((), dtype), Layout((), next(cells))))
            call, scalars = _on_tensors(call), b""
        yield call, site, [*operands, *tensors[given:]], scalars


@lru_cache(maxsize=1024)
def _on_tensors(call: Call) -> Call:
    return replace(call, tensors=call.tensors + len(call.scalars), scalars=())
