"""What a session has done and holds: its counters, and its profile."""

import threading
from typing import NamedTuple

from fartensor_protos.commands import Counts
from fartensor_server import metrics
from fartensor_server.engine.running.timings import Timings
from fartensor_server.engine.state import State

_reporting = threading.Lock()


class Usage(NamedTuple):
    """What a session has done, and what it holds besides what it shares with the store."""

    ops: int
    tensors: int
    nbytes: int


class Meter:
    def __init__(self, state: State) -> None:
        self._state, self._handles, self._runner = state, state.handles, state.runner
        counted = metrics.OPS, metrics.KERNELS, metrics.FUSED_PROGRAMS, metrics.FUSED_OPS
        self._counters = [counter.labels(state.user) for counter in counted]
        self._reported = (0, 0, 0, 0)

    def counts(self) -> Counts:
        self._state.finish()
        live_bytes = self.usage().nbytes
        if self._state.uses_store:
            buffers = {view.storage.buffer for view in self._handles.views()}
            live_bytes += sum(buffer.nbytes for buffer in buffers if buffer and buffer.published)
        used = {name: x.account.used for name, x in self._state.arenas.devices.items()}
        return Counts(self._runner.ops, self._runner.kernels, len(self._handles), live_bytes, used)

    def profile(self, on: bool) -> Timings | None:
        """Finish all work, and give its timings, if they were being taken. Start anew, or stop."""
        self._state.finish()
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
        nbytes = sum(arena.account.used for arena in list(self._state.arenas.values()))
        return Usage(self._runner.ops, len(self._handles), nbytes)
