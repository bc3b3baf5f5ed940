"""Where a session's time on the server goes, while its client is profiling."""

import time
from collections.abc import Sequence

from fartensor_protos.limits import MAX_PROFILE_ROWS
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine.running.steps import Step


class Timings:
    """Seconds for each kernel, by the ops in it and the places that called them."""

    def __init__(self) -> None:
        self.rows: dict[tuple[tuple[str, ...], tuple[int, ...]], pb.Timing] = {}

    def add(self, steps: Sequence[Step], began: float) -> None:
        """Count a kernel that was launched at `began`, once its device has finished it."""
        steps[-1].outputs[0].storage.arena.stream.synchronize()
        key = tuple([step.plan.name for step in steps]), tuple([step.site for step in steps])
        if key not in self.rows and len(self.rows) >= MAX_PROFILE_ROWS:
            key = ("other",), (0,)
        if (row := self.rows.get(key)) is None:
            row = self.rows[key] = pb.Timing(ops=key[0], sites=key[1])
        row.calls += 1
        row.seconds += time.perf_counter() - began
