"""Where a session's time on the server goes, while its client is profiling."""

import time
from collections.abc import Sequence

from fartensor_protos.limits import MAX_PROFILE_ROWS
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine.running.steps import Step


class Timings:
    """Seconds for each kernel, by the ops in it and the places that called them."""

    def __init__(self) -> None:
        self._rows: dict[tuple[tuple[str, int], ...], list[float]] = {}

    def add(self, steps: Sequence[Step], began: float) -> None:
        """Count a kernel that was launched at `began`, once its device has finished it."""
        steps[-1].outputs[0].storage.arena.stream.synchronize()
        ops = tuple([(step.plan.name, step.site) for step in steps])
        if ops not in self._rows and len(self._rows) >= MAX_PROFILE_ROWS:
            ops = (("other", 0),)
        row = self._rows.setdefault(ops, [0, 0.0])
        row[0] += 1
        row[1] += time.perf_counter() - began

    def rows(self) -> list[pb.Timing]:
        return [
            pb.Timing(
                ops=[op for op, _ in ops],
                sites=[site for _, site in ops],
                calls=int(calls),
                seconds=seconds,
            )
            for ops, (calls, seconds) in self._rows.items()
        ]
