"""What a session has done and holds: its counters, and its profile."""

import threading
from typing import NamedTuple

from fartensor_protos.commands import Counts
from fartensor_server import metrics
from fartensor_server.engine.commands import Commands
from fartensor_server.engine.handles import Handles
from fartensor_server.engine.running.runner import Runner
from fartensor_server.engine.running.timings import Timings
from fartensor_server.engine.store_access import StoreAccess
from fartensor_server.memory.buffers import Arenas

_reporting = threading.Lock()


class Usage(NamedTuple):
    """What a session has done, and what it holds besides what it shares with the store."""

    ops: int
    tensors: int
    nbytes: int


class Meter:
    def __init__(
        self,
        commands: Commands,
        stored: StoreAccess,
        handles: Handles,
        arenas: Arenas,
        runner: Runner,
    ) -> None:
        self._commands, self._stored = commands, stored
        self._handles, self._arenas, self._runner = handles, arenas, runner
        counted = metrics.OPS, metrics.KERNELS, metrics.FUSED_PROGRAMS, metrics.FUSED_OPS
        self._counters = [counter.labels(arenas.user) for counter in counted]
        self._reported = (0, 0, 0, 0)

    def counts(self) -> Counts:
        self._commands.finish()
        live_bytes = self.usage().nbytes
        if self._stored.used:
            buffers = {view.storage.buffer for view in self._handles.views()}
            live_bytes += sum(buffer.nbytes for buffer in buffers if buffer and buffer.published)
        used = {name: device.account.used for name, device in self._arenas.devices.items()}
        return Counts(self._runner.ops, self._runner.kernels, len(self._handles), live_bytes, used)

    def profile(self, on: bool) -> Timings | None:
        """Finish all work, and give its timings, if they were being taken. Start anew, or stop."""
        self._commands.finish()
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
        nbytes = sum(arena.account.used for arena in list(self._arenas.values()))
        return Usage(self._runner.ops, len(self._handles), nbytes)
