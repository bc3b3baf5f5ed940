"""Reads a session's values, and reports its failures."""

from collections.abc import Iterator, Sequence

from fartensor_backends._fused import FusingBackend
from fartensor_protos.commands import Operand, handle_in
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.errors import CancelledError
from fartensor_protos.limits import (
    MAX_PAGE_BYTES,
    MAX_SMALL_READ_BYTES,
    MAX_WISHED_PAGES,
    MAX_WISHED_SCALARS,
)
from fartensor_protos.spec import Spec, layout_of
from fartensor_server.engine.state import State
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.snapshots import Snapshot
from fartensor_server.memory.storage import Storage, View

_LARGEST_ELEMENT = 16


class Reads:
    """Each method first does the work that its answer depends on."""

    def __init__(self, state: State) -> None:
        self._state, self._handles, self._failures = state, state.handles, state.failures

    def settle(self, handle: int) -> None:
        """Do the work that a read of `handle` has to wait for."""
        storage = self._handles[handle].storage
        if not storage.pins:
            self._state.answer_checks()
        # Reporting a failure clears marks, which earlier steps must still see.
        if storage.pins or storage.failure:
            self._state.settle()

    def check(self, handle: int, *, peek: bool = False) -> Failure | None:
        """The failure that a read of `handle` would give. Unless `peek`, it counts as reported."""
        self.settle(handle)
        storage = self._handles[handle].storage
        failure = storage.failure
        if failure and not peek:
            self._failures.report_read(storage, failure)
        return failure

    def read_small(self, operand: Operand) -> list[memoryview] | None:
        """Quickly: settled values that are small, to be used before the next call."""
        if self._handles[handle_in(operand)].storage.failure:
            return None
        view = self._handles.view(operand)
        if not 0 < view.spec.nbytes <= MAX_SMALL_READ_BYTES:
            return None
        arena = view.storage.arena
        arena.stream.activate()
        return list(arena.backend.copy_out(view.array()))

    def grant(self, wishes: Sequence[int]) -> Iterator[bytes]:
        """Pieces of storages, where they are at hand. It starts no work and reports no failure."""
        room = MAX_WISHED_PAGES * MAX_PAGE_BYTES + MAX_WISHED_SCALARS * _LARGEST_ELEMENT
        words = iter(wishes[: 3 * (MAX_WISHED_PAGES + MAX_WISHED_SCALARS)])
        for handle, start, length in zip(words, words, words, strict=False):
            view = self._handles.get(handle)
            piece = _piece(view.storage, start, length) if view and length <= room else b""
            room -= len(piece)
            yield piece

    def read(self, operand: Operand, *, peek: bool = False) -> Snapshot | Failure:
        return self.check(handle_in(operand), peek=peek) or Snapshot(self._handles.view(operand))

    def sync(self) -> Failure | None:
        """Finish all work, and report the earliest failure that has not been reported."""
        if fault := self._state.finish():
            return fault
        if failure := self._failures.earliest():
            self._failures.report_all(failure)
        return failure

    def untold(self) -> list[Failure]:
        """Finish all work, and report every failure that has not been. A cancel is no news."""
        if fault := self._state.finish():
            return [fault]
        failures = [x for x in self._failures.untold() if x.kind is not CancelledError]
        for failure in failures:
            self._failures.report_all(failure)
        return failures


def _piece(storage: Storage, start: int, length: int) -> bytes:
    arena, nbytes = storage.arena, storage.spec.nbytes
    length = min(length, nbytes - start)
    if length <= 0 or storage.failure or storage.pins or not storage.buffer:
        return b""
    if not isinstance(arena.backend, FusingBackend):  # On a cluster, each piece would be a task.
        return b""
    view = View(storage, storage.spec)
    if length < nbytes:
        view = View(storage, Spec((length,), DTYPES["uint8"]), layout_of((length,), (1,), start))
    arena.stream.activate()
    return b"".join(arena.backend.copy_out(view.array()))
