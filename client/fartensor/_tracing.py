"""Notes the ops of a function under `jit` while it runs, and refuses what could not be replayed."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fartensor_protos.commands import Apply
from fartensor_protos.errors import Error, LimitError
from fartensor_protos.limits import MAX_ROUTINE_OPS

if TYPE_CHECKING:
    from fartensor._session import Session
    from fartensor._tensor import Storage, Tensor

traces: dict[int, Trace] = {}
"""By thread. Every op tests whether it is empty, which is quicker than a thread-local."""


class JitError(Error, RuntimeError):
    """A function under `jit` did something that cannot be replayed, such as reading a value."""

    __module__ = "fartensor"


class Trace:
    """The ops of one call, which also run as they always do."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.session: Session | None = None
        self.ops: list[Apply] = []
        self.arguments: list[tuple[int, Storage]] = []
        self.uploaded: set[int] = set()
        """The handles of the arrays that it used, whose uploads are not among its ops."""
        self.captured: dict[int, Tensor] = {}
        """By handle: tensors that the function used, but was not given and did not make."""
        self.made: weakref.WeakSet[Storage] = weakref.WeakSet()
        self.written: set[Storage] = set()
        """Storages from outside."""
        self.on_tape = False
        """It has left something on the tape of gradients, which a replay would not."""
        self._known: set[int] = set()
        self._lent: list[weakref.ref[Tensor]] = []
        """The arguments and their views."""

    def add_argument(self, x: Tensor) -> None:
        """Its handle must be new, so that any tensor made from now on has a greater one."""
        self.arguments.append((x._handle, x._storage))
        self._known.add(x._handle)
        self._lent.append(weakref.ref(x))

    def keeps_more_than(self, results: int) -> bool:
        """Whether an argument, or a tensor that it made besides its results, is still held."""
        return len(self.made) > results or any(x() is not None for x in self._lent)

    def note(
        self, op: Apply, operands: Sequence[Any], results: Sequence[Tensor], tracked: bool
    ) -> None:
        """Before the op is queued. If it writes, the first result is its target."""
        call, _, handles, _ = op
        session = results[0]._device.session
        if (self.session or session) is not session:
            raise JitError(f"jit: {self.name} uses tensors of two sessions")
        if len(self.ops) >= MAX_ROUTINE_OPS:
            raise LimitError(
                f"jit: {self.name} has more than {MAX_ROUTINE_OPS} ops; put jit on a loop's body"
            )
        self.session = session
        self.ops.append(op)
        used = [x for x in (*operands, *results[: call.writes]) if hasattr(x, "_handle")]
        for x in used:
            if x._handle not in self._known:
                self._capture(x)
        if call.writes and (target := results[0]._storage) not in self.made:
            self.written.add(target)
            self.on_tape |= tracked
        for x in results[call.writes :]:
            if not any(x._storage is operand._storage for operand in used):
                self.made.add(x._storage)
            elif any(x._storage is storage for _, storage in self.arguments):
                self._lent.append(weakref.ref(x))
        self._known.update(handles[call.tensors + call.writes :])

    def _capture(self, x: Tensor) -> None:
        if self.arguments and x._handle > self.arguments[0][0] and x._handle not in self.uploaded:
            raise JitError(
                f"jit: {self.name} uses a tensor that another thread made during the call, whose "
                "ops a replay would leave out; compute it in the calling thread"
            )
        self.captured.setdefault(x._handle, x)


def current() -> Trace | None:
    return traces.get(threading.get_ident())


def refuse(what: str, advice: str = "do that outside it") -> None:
    """Raise if this thread is tracing."""
    if traces and (trace := current()):
        raise JitError(
            f"jit: {trace.name} cannot {what}, since later calls only replay it; {advice}"
        )


def refuse_wait() -> None:
    refuse(
        "read a value or wait for the server",
        "return the tensor and read it outside, or choose with where()",
    )


@contextmanager
def tracing(trace: Trace | None) -> Iterator[None]:
    """Make this thread's ops go to `trace`; with None, to no trace."""
    thread = threading.get_ident()
    outer = traces.pop(thread, None)
    try:
        if trace:
            traces[thread] = trace
        yield
    finally:
        traces.pop(thread, None)
        if outer:
            traces[thread] = outer
