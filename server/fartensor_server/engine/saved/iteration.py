"""A job's work: its step, applied to its own result, from the checkpoint that the store has."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from fartensor_protos import limits
from fartensor_protos.errors import DiskError, OutOfMemoryError, ShapeError, quote
from fartensor_protos.names import JOB, STEP, new_name, spec_in
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine.saved import bundles
from fartensor_server.engine.saved.functions import Functions
from fartensor_server.engine.saved.trace import BUNDLE
from fartensor_server.engine.state import State
from fartensor_server.engine.store_access import StoreAccess
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.storage import Storage, View
from fartensor_server.store.catalog import Value

_log = logging.getLogger(__name__)

RUNNING, DONE, FAILED, CANCELLED = "running", "done", "failed", "cancelled"

_WORK_PER_CHECKPOINT = 20  # So that a large state spends at most a twentieth of its time on them.


class Iteration:
    def __init__(self, state: State, stored: StoreAccess, functions: Functions) -> None:
        self._state, self._stored, self._functions = state, stored, functions

    def save_recorded(self, record: pb.Saved, asked: pb.Request.Recorded) -> Failure | None:
        """Store what has been recorded as a step, and its examples as the first checkpoint."""
        with self._functions.recorded(asked) as outcome:
            if isinstance(outcome, Failure):
                return outcome
            (trace, step), job = outcome, record.job
            _check_state(step.signature)
            job.results.extend(new_name(x.name) for x in asked.outputs)
            starts = list(trace.starts.values())
            self._functions.save(
                {STEP + job.name: (trace.constants, step), JOB + job.name: (starts, record)}
            )
        return None

    def record_of(self, name: str) -> pb.Saved:
        with self._functions.opened(JOB + name) as (saved, _):
            return pb.Saved(job=saved.job, token=saved.token)

    def save_record(self, record: pb.Saved) -> None:
        """With no state."""
        self._functions.save({JOB + record.job.name: ([], record)})

    def run(self, record: pb.Saved, between: Callable[[], None]) -> Failure | None:
        """Count up in `record` to the end, and store the results. `between` may raise, to stop."""
        functions, job = self._functions, record.job
        with functions.opened(JOB + job.name) as (checkpoint, _):
            restored = self._restore(checkpoint)
        with functions.opened(STEP + job.name) as step:
            inputs, outputs = list(step.saved.inputs), list(step.saved.outputs)
            functions.rename(restored, inputs)
            due = time.monotonic() + limits.CHECKPOINT_SECONDS
            while job.done < job.repeat:
                # Each step is finished before the next, so that where a restart falls cannot
                # change how ops are fused, and with that the order of a sum.
                failure = functions.run(step)
                between()
                if failure:
                    return failure
                functions.rename(outputs, inputs)
                job.done += 1
                if (began := time.monotonic()) > due:
                    self._checkpoint(record, inputs)
                    pause = _WORK_PER_CHECKPOINT * (time.monotonic() - began)
                    due = time.monotonic() + max(pause, limits.CHECKPOINT_SECONDS)
        last = pb.Saved(job=job, token=record.token)
        last.job.status = DONE
        with self._values(inputs[: len(job.results)]) as values:
            between()
            functions.save(
                {JOB + job.name: ([], last)}, dict(zip(job.results, values, strict=True))
            )
        return None

    def _restore(self, checkpoint: pb.Saved) -> range:
        """Gives the handles of the state."""
        handles, arenas = self._state.handles, self._state.arenas
        specs = list(map(spec_in, checkpoint.tensors))
        with arenas:
            for at, layout in enumerate(bundles.layouts(specs)):
                spec, bundle = specs[at], handles[BUNDLE]
                device = arenas[checkpoint.tensors[at].device].device
                source, part = bundle.storage.arena.backend, bundle.derive(spec, layout)
                chunks = source.copy_out(part.array()) if spec.size else ()
                buffer = self._stored.filled("restoring its state", spec, device, chunks)
                handles.add(at, View(Storage(spec, arenas[device.name], buffer), spec))
        return range(len(specs))

    def _checkpoint(self, record: pb.Saved, state: Sequence[int]) -> None:
        try:
            with self._values(state) as values:
                self._functions.save({JOB + record.job.name: (values, record)})
        except (DiskError, OutOfMemoryError) as error:  # The work itself can still go on.
            _log.warning("job %s has missed a checkpoint: %s", quote(record.job.name), error)

    @contextmanager
    def _values(self, handles: Sequence[int]) -> Iterator[list[Value]]:
        values = []
        with ExitStack() as held:
            for handle in handles:
                value = self._stored.export(handle)
                assert not isinstance(value, Failure)
                held.callback(value.buffer.release)
                values.append(value)
            yield values


def _check_state(signature: pb.Signature) -> None:
    inputs, outputs = signature.inputs, signature.outputs
    if len(inputs) != len(outputs) or len({x.name for x in outputs}) < len(outputs):
        raise ShapeError("the step must return tensors like those that it takes, each with a name")
    for x, y in zip(inputs, outputs, strict=True):
        before, after = (f"{z.dtype} {tuple(z.shape)} on {z.device}" for z in (x, y))
        if before != after:
            raise ShapeError(f"the step takes {quote(y.name)} as {before}, but returns {after}")
