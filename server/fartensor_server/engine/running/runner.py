"""Runs steps and fused programs on their backends, with their memory and their failures."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fartensor_backends._fused import FusingBackend
from fartensor_backends.cancelling import run_until
from fartensor_backends.interface import Kernel
from fartensor_protos.errors import CancelledError
from fartensor_server.engine.running.doubts import Doubts
from fartensor_server.engine.running.fusion import Fused
from fartensor_server.engine.running.steps import Step
from fartensor_server.engine.running.timings import Timings
from fartensor_server.memory.buffers import Arena, Buffer
from fartensor_server.memory.failures import Failure, FailureLog
from fartensor_server.memory.storage import View


class Runner:
    """The one place where a session's kernels are launched."""

    def __init__(self, failures: FailureLog) -> None:
        self.ops = 0
        """How many the session has taken in. It gives each its place in the program."""
        self.kernels = self.fused_programs = self.fused_ops = 0
        self.cancelling = False
        """Set from any thread: steps fail, unless they have begun a write."""
        self.stopping = False
        """Set from any thread: nobody will see any result, so even a write may be left undone."""
        self.running: Sequence[Step] = ()
        """The steps whose kernel has been called, and has not returned."""
        self.launched = ""
        """The name of such an op, if the compiled loop called it, and so it is no step."""
        self._returning = threading.Lock()
        self.timings: Timings | None = None
        self.doubts = Doubts()
        self._failures = failures

    def is_cancelling(self) -> bool:
        return self.cancelling

    @contextmanager
    def detained(self) -> Iterator[Sequence[Step]]:
        """From any thread: `running`. If there are any, their thread does no more in the block."""
        with self._returning:
            yield self.running

    def run(self, step: Step) -> None:
        """Run one step. If it fails, the failure goes to its outputs and usage is as it was."""
        doubts = self.doubts
        if doubts.stream and (step.fault() or doubts.delay([step])):
            self.settle()
        if failure := step.fault():
            self.spoil(step.outputs, step.writes, failure)
            return
        try:
            if self.cancelling and step.cancellable:
                raise CancelledError("it was cancelled")
            began = time.perf_counter() if self.timings else 0
            if step.plan.checks:
                doubts.open(step)
            if not step.writes:
                self._create(step)
            elif step.outputs[0].storage.buffer:
                self._write(step)
            else:
                self._mend(step)
            if self.timings:
                self.timings.add([step], began)
        except Exception as error:
            self.settle()
            self._fail(step, error)
        else:
            if doubts.stream:
                doubts.follow([step])

    def settle(self) -> None:
        """Wait for the device's checks, and fail what one by one would have failed.

        This must come before anything else makes or clears a failure, to keep them in order.
        """
        for step, error in self.doubts.resolve():
            self._fail(step, error)

    def _fail(self, step: Step, error: Exception | None) -> None:
        failure = step.fault()
        if error and not failure:
            failure = self._failures.add(error, step.plan.name, step.site, step.order)
        if failure:
            self.spoil(step.outputs, step.writes, failure)
            # A target that has been freed takes no mark, but later steps may have read it.
            storage = step.outputs[0].storage
            storage.failure = storage.failure or failure

    def spoil(self, outputs: Sequence[View], writes: bool, failure: Failure) -> None:
        """Pass a failure to the outputs of an op that did not run."""
        if writes and outputs[0].storage.buffer:
            failure = self._failures.mark(outputs[0].storage, failure)
        for view in outputs[writes:]:
            view.storage.drop_buffer()
            view.storage.failure = failure

    def run_fused(self, fused: Fused, steps: Sequence[Step]) -> bool:
        """Run the program for `steps`. If it is refused or cancelled, do nothing: give False."""
        arena = steps[0].outputs[0].storage.arena
        assert isinstance(arena.backend, FusingBackend)
        workspace, began = None, time.perf_counter()
        try:
            kernel = arena.backend.prepare_fused(fused.program)
            if kernel is None:
                return False
            for storage in fused.targets:
                storage.unshare()
            for storage in fused.results:
                donor = fused.donors.get(storage)
                storage.buffer = donor.share() if donor else arena.allocate(storage.spec)
            arrays = [a.array() if isinstance(a, View) else a for a in fused.arguments]
            workspace = _charge_workspace(kernel, arena, arrays)
            self._call(kernel.run, arrays, steps, finishes=bool(fused.targets))
            self.kernels += 1
            self.fused_programs += 1
            self.fused_ops += len(steps)
            if self.timings:
                self.timings.add(steps, began)
            if self.doubts.stream:
                self.doubts.follow(steps)
        except Exception as error:
            if isinstance(error, CancelledError) or (
                isinstance(error, MemoryError) and workspace is None
            ):
                for storage in fused.results:
                    storage.drop_buffer()
                return False
            self.settle()
            last = steps[-1]
            failure = self._failures.add(error, last.plan.name, last.site, last.order)
            for step in steps:
                self.spoil(step.outputs, step.writes, failure)
        finally:
            arena.account.refund(workspace or 0)
        return True

    def _create(self, step: Step) -> None:
        plan, storage = step.plan, step.outputs[0].storage
        arena = storage.arena
        if plan.kernel is None and not step.inputs:
            storage.buffer = arena.zeros(storage.spec)
        elif plan.kernel is None:
            (original,) = step.inputs
            storage.buffer = arena.allocate(storage.spec)
            if storage.spec.size:
                elsewhere = original.storage.arena.backend
                arena.backend.transfer(elsewhere, original.array(), storage.buffer.array)
        elif plan.is_copy and step.aliases:
            source = step.inputs[0].storage.buffer
            assert source is not None
            storage.buffer = source.share()
        else:
            outputs = []
            for view in step.outputs:
                buffer = view.storage.buffer = arena.allocate(view.spec)
                outputs.append(buffer.array)
            self._launch(step, plan.kernel, step.operands(map(View.array, step.inputs)), outputs)

    def _mend(self, step: Step) -> None:
        """Overwrite the whole of a result that could not be made."""
        storage = step.outputs[0].storage
        storage.buffer = storage.arena.allocate(storage.spec)
        try:
            self._write(step)
        except Exception:
            storage.drop_buffer()
            raise

    def _write(self, step: Step) -> None:
        kernel, target = step.plan.kernel, step.outputs[0]
        assert kernel is not None
        storage = target.storage
        storage.unshare()
        copies: list[Buffer] = []
        try:
            arrays = []
            for view in step.inputs:
                array = view.array()
                if view.overlaps(target) if step.plan.updates else view.collides(target):
                    # As in NumPy, the result is as if every operand were read before any write.
                    copies.append(storage.arena.duplicate(view.spec, array))
                    array = copies[-1].array
                arrays.append(array)
            outputs = [target.array()]
            for view in step.outputs[1:]:
                buffer = view.storage.buffer = storage.arena.allocate(view.spec)
                outputs.append(buffer.array)
            self._launch(step, kernel, step.operands(arrays), outputs)
        finally:
            for copy in copies:
                copy.release()
        storage.failure = None  # If it was marked, this was a full overwrite.

    def _launch(self, step: Step, kernel: Kernel, operands: list[Any], outputs: list[Any]) -> None:
        arena, finishes = step.outputs[0].storage.arena, step.writes or step.plan.is_copy
        workspace = _charge_workspace(kernel, arena, operands) if kernel.workspace else 0
        try:
            self._call(kernel.run, operands + outputs, (step,), finishes=finishes)
        finally:
            if workspace:
                arena.account.refund(workspace)
        self.kernels += 1

    def _call(
        self,
        run: Callable[..., object],
        arrays: list[Any],
        steps: Sequence[Step],
        *,
        finishes: bool,
    ) -> None:
        """A kernel that `finishes` heeds no cancel: half of a write would leave neither value."""
        self.running = steps
        try:
            run_until(self._is_stopping if finishes else self.is_cancelling, run, *arrays)
        finally:
            with self._returning:
                self.running = ()

    def _is_stopping(self) -> bool:
        return self.stopping


def _charge_workspace(kernel: Kernel, arena: Arena, operands: list[Any]) -> int:
    nbytes = kernel.workspace(*operands) if kernel.workspace else 0
    if nbytes:
        arena.charge(nbytes)
    return nbytes
