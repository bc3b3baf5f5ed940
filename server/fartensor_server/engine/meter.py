"""What a session has done and holds: its counters, and its profile."""

import threading
from collections.abc import Iterable

from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server import metrics
from fartensor_server.engine.running.timings import Timings
from fartensor_server.engine.state import State

_reporting = threading.Lock()


class Meter:
    def __init__(self, state: State) -> None:
        self._state, self._handles, self._runner = state, state.handles, state.runner
        counted = metrics.OPS, metrics.KERNELS, metrics.FUSED_PROGRAMS, metrics.FUSED_OPS
        self._counters = [counter.labels(state.user) for counter in counted]
        self._reported = (0, 0, 0, 0)

    def counts(self) -> pb.Stats:
        self._state.finish()
        live_bytes = self.usage().nbytes
        if self._state.uses_store:
            buffers = {view.storage.buffer for view in self._handles.values()}
            live_bytes += sum(buffer.nbytes for buffer in buffers if buffer and buffer.published)
        return pb.Stats(
            ops=self._runner.ops,
            kernels=self._runner.kernels,
            live_tensors=len(self._handles),
            live_bytes=live_bytes,
            memory_used={name: x.account.used for name, x in self._state.arenas.devices.items()},
        )

    def profile(self, on: bool) -> Iterable[pb.Timing]:
        """Finish all work, and give its timings, if they were being taken. Start anew, or stop."""
        self._state.finish()
        taken, self._runner.timings = self._runner.timings, Timings() if on else None
        return taken.rows.values() if taken else ()

    def report(self) -> None:
        """From any thread: add what has been done since the last call to the server's metrics."""
        runner = self._runner
        with _reporting:
            counts = runner.ops, runner.kernels, runner.fused_programs, runner.fused_ops
            for counter, count, before in zip(self._counters, counts, self._reported, strict=True):
                counter.inc(count - before)
            self._reported = counts

    def usage(self) -> pb.Status.Session:
        """From any thread. The bytes are those that it does not share with the store."""
        nbytes = sum(arena.account.used for arena in list(self._state.arenas.values()))
        row = pb.Status.Session(ops=self._runner.ops, tensors=len(self._handles), nbytes=nbytes)
        running = self._runner.running
        row.running = running[-1].plan.name if running else self._runner.launched
        return row
