"""A small routine as a fixed list of launches on fixed buffers, which needs no checks or planning.

To make one, the routine runs in an executor of its own, on a backend that only notes its launches.
A replay copies its inputs in, launches, and copies the results out. Until then it has changed
nothing, so after any error the routine can still run in the ordinary way, which reports it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fartensor_backends._fused import FusingBackend, Launch, Program
from fartensor_backends.interface import Kernel
from fartensor_protos import ops
from fartensor_protos.commands import Call, Command
from fartensor_protos.dtypes import name_of
from fartensor_protos.limits import KIB, MAX_RECORDING_BYTES
from fartensor_protos.spec import Layout, Spec
from fartensor_server.engine.replay.routines import Routine
from fartensor_server.memory.buffers import Arena
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.storage import Storage, View

# Copying this much in takes about as long as a recording saves on one op.
_INPUT_BYTES_PER_OP = 32 * KIB
_BYTES_PER_TENSOR = 256  # For each mention: the Python objects of a routine's key and launches.


class Rehearsal(NamedTuple):
    """What is needed of an executor."""

    run: Callable[[Sequence[Command]], None]
    sync: Callable[[], Failure | None]
    handles: dict[int, View]


class Recording:
    """It is good for inputs of the specs that it was made for."""

    def __init__(
        self, routine: Routine, specs: list[Spec], arena: Arena, make: Callable[[Device], Rehearsal]
    ) -> None:
        """Raises any error if the routine cannot be recorded."""
        assert isinstance(arena.backend, FusingBackend)
        self._written, self._arena = routine.written, arena
        notes = self._notes = _Notes(arena.backend, arena)
        try:
            executor = make(Device(notes, MAX_RECORDING_BYTES))
            for handle, spec in enumerate(specs):
                params = ("shape", spec.shape), ("dtype", name_of(spec.dtype))
                executor.run([(Call("zeros", notes.device, 0, params=params), 0, [handle], b"")])
            given = [executor.handles[x].storage for x in range(len(specs))]
            self._inputs = list(map(notes.end, given))
            notes.launches.clear()
            executor.run(routine.commands)
            if executor.sync():
                raise MemoryError
            self._finals = list(map(notes.end, given))
            self._made = [notes.end(executor.handles[x].storage) for x in routine.outputs.values()]
            tensors = sum([len(x[2]) for x in routine.commands if isinstance(x, tuple)])
            notes.charge(notes.workspace + _BYTES_PER_TENSOR * tensors)
            self.kernels = len(notes.launches)
            self._launch = arena.backend.record(notes.launches)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def may_pay(routine: Routine, specs: Sequence[Spec], arena: Arena) -> bool:
        backend, nbytes = arena.backend, sum([spec.nbytes for spec in specs])
        small = nbytes <= min(routine.ops * _INPUT_BYTES_PER_OP, MAX_RECORDING_BYTES)
        return small and isinstance(backend, FusingBackend) and backend.records

    def replay(self, views: Sequence[View]) -> list[View] | None:
        """The outputs; or None, with nothing changed, if the routine has to run as usual."""
        arena, written = self._arena, self._written
        if any(view.storage.arena is not arena or view.storage.failure for view in views):
            return None
        made = []
        try:
            for at in written:
                views[at].storage.unshare()
            for spec, _, _ in self._made:
                made.append(View(Storage(spec, arena, arena.allocate(spec)), spec))
            if not self._notes.nbytes:  # It has given way to those allocations.
                raise MemoryError
            for view, (_, copy, array) in zip(views, self._inputs, strict=True):
                copy(view.array(), array)
            self._launch()
            for view, (_, copy, array) in zip(made, self._made, strict=True):
                copy(array, view.array())
        except Exception:
            for view in made:
                view.storage.drop_buffer()
            return None
        for at in written:
            _, copy, array = self._finals[at]
            copy(array, views[at].array())
        return made

    def close(self) -> None:
        self._notes.release()
        self._inputs = self._finals = []
        self._launch = bool


class _Notes(FusingBackend[Any]):
    """A device whose memory is real, and is kept, but which launches nothing."""

    fuse_from = 1

    def __init__(self, real: FusingBackend[Any], arena: Arena) -> None:
        self.device, self.dtypes, self.ops = real.device, real.dtypes, real.ops
        self.launches: list[Launch] = []
        self.nbytes = self.workspace = 0
        self._real, self._arena = real, arena
        self._arrays: list[Any] = []
        self._spares: defaultdict[Spec, list[Any]] = defaultdict(list)

    def end(self, storage: Storage) -> tuple[Spec, Callable[..., object], Any]:
        """For an input or a result: its spec, the kernel that copies it, and its array."""
        spec = storage.spec
        copy = (
            self._real.prepare(ops.bind_named("copy", (spec,))).run
            if spec.size
            else lambda *_: None
        )
        return spec, copy, View(storage, spec).array()

    def charge(self, nbytes: int) -> None:
        """Without the arena's search for room: a recording is never worth an eviction."""
        self._arena.account.charge(nbytes + 1)
        self.nbytes += nbytes + 1

    def release(self) -> None:
        for array in self._arrays:
            with suppress(Exception):
                self._real.free(array)
        self._arena.account.refund(self.nbytes)
        self.nbytes, self.launches, self._arrays = 0, [], []
        self._spares.clear()

    def allocate(self, spec: Spec) -> Any:
        if self._spares[spec]:
            return self._spares[spec].pop()
        if self.nbytes + spec.nbytes > MAX_RECORDING_BYTES:
            raise MemoryError
        self.charge(spec.nbytes)
        self._arrays.append(self._real.allocate(spec))
        return self._arrays[-1]

    def free(self, array: Any) -> None:
        self._spares[Spec(array.shape, array.dtype)].append(array)

    def zeros(self, spec: Spec) -> Any:
        out, zero = self.allocate(spec), np.zeros((), spec.dtype)
        params = (("dtype", name_of(spec.dtype)),)
        if spec.size:
            bound = ops.bind(ops.lookup("astype"), (Spec((), spec.dtype),), params, spec)
            self.prepare(bound).run(zero, out)
        return out

    def duplicate(self, array: Any) -> Any:
        spec = Spec(array.shape, array.dtype)
        out = self.allocate(spec)
        if spec.size:
            self.prepare(ops.bind_named("copy", (spec,))).run(array, out)
        return out

    def view(self, array: Any, spec: Spec, layout: Layout) -> Any:
        return self._real.view(array, spec, layout)

    def prepare(self, bound: ops.Bound) -> Kernel:
        return self._noting(bound, self._real.prepare(bound), len(bound.inputs))

    def prepare_fused(self, program: Program, cancelled: Callable[[], bool]) -> Kernel | None:
        kernel = self._real.prepare_fused(program, bool)
        return kernel and self._noting(program, kernel, program.arguments)

    def gains_alone(self, bound: ops.Bound, row_major: bool) -> bool:
        return False

    def copy_in(self, array: Any, offset: int, data: bytes | memoryview) -> NoReturn:
        raise AssertionError("a routine has no uploads")

    def copy_out(self, array: Any) -> Iterator[memoryview]:
        raise MemoryError  # A transfer, which is not recorded.

    def _noting(self, what: ops.Bound | Program, kernel: Kernel, operands: int) -> Kernel:
        def note(*arrays: Any) -> None:
            self.launches.append(Launch(what, kernel.run, arrays))
            if kernel.workspace:
                self.workspace += kernel.workspace(*arrays[:operands])

        return Kernel(note)
