"""Runs steps and fused programs on their backends, with their memory and their failures."""

from collections.abc import Sequence
from typing import Any

from fartensor_backends.fused import FusingBackend
from fartensor_backends.interface import Kernel
from fartensor_server.accounts import Account
from fartensor_server.failures import Failure, FailureLog
from fartensor_server.fusion import Fused
from fartensor_server.steps import Step
from fartensor_server.storage import Storage, View


class Runner:
    """The one place where a session's kernels are launched."""

    def __init__(self, failures: FailureLog) -> None:
        self.kernels = 0
        self._failures = failures

    def run(self, step: Step) -> None:
        """Run one step. If it fails, the failure goes to its outputs and usage is as it was."""
        failure = step.fault()
        if failure is None:
            try:
                return self._write(step) if step.writes else self._create(step)
            except Exception as error:
                failure = Failure.of(error, step.plan.name, step.site, step.order)
                self._failures.add(failure)
        return self.spoil(step.outputs, step.writes, failure)

    def spoil(self, outputs: Sequence[View], writes: bool, failure: Failure) -> None:
        """Pass a failure to the outputs of an op that did not run."""
        if not writes:
            for view in outputs:
                view.storage.drop_buffer()
                view.storage.fail(failure)
        elif outputs[0].storage.buffer:
            outputs[0].storage.fail(failure)
            # The write is lost, and that is news even if its cause has been reported.
            self._failures.add(failure)

    def run_fused(self, fused: Fused, steps: Sequence[Step]) -> bool:
        """Run the program for `steps`. If its memory is refused, do nothing and return False."""
        first = steps[0].outputs[0].storage
        backend = first.device.backend
        assert isinstance(backend, FusingBackend)
        started = False
        try:
            kernel = backend.prepare_fused(fused.program)
            for storage in fused.targets:
                storage.unshare()
            for storage in fused.results:
                storage.allocate()
            arrays = [a.array() if isinstance(a, View) else a for a in fused.arguments]
            workspace = kernel.workspace(*arrays) if kernel.workspace else 0
            first.account.charge(workspace)
            started = True
            try:
                kernel.run(*arrays)
            finally:
                first.account.refund(workspace)
            self.kernels += 1
        except Exception as error:
            if isinstance(error, MemoryError) and not started:
                for storage in fused.results:
                    storage.drop_buffer()
                return False
            last = steps[-1]
            failure = Failure.of(error, last.plan.name, last.site, last.order)
            self._failures.add(failure)
            for step in steps:
                self.spoil(step.outputs, step.writes, failure)
        return True

    def _create(self, step: Step) -> None:
        kernel, storage = step.plan.kernel, step.outputs[0].storage
        if kernel is None:
            storage.hold(storage.device.backend.zeros, storage.spec)
        elif step.aliases:
            buffer = step.inputs[0].storage.buffer
            assert buffer is not None
            storage.buffer = buffer.share()
        else:
            operands = step.operands([view.array() for view in step.inputs])
            outputs = [view.storage.allocate() for view in step.outputs]
            self._launch(kernel, storage.account, operands, outputs)

    def _write(self, step: Step) -> None:
        kernel, target = step.plan.kernel, step.outputs[0]
        assert kernel is not None
        storage = target.storage
        storage.unshare()
        copies: list[Storage] = []
        try:
            arrays = []
            for view in step.inputs:
                array = view.array()
                if view.storage is storage and view.collides(target):
                    # As in NumPy, the result is as if every operand were read before any write.
                    copies.append(Storage(view.spec, storage.device, storage.account))
                    array = copies[-1].hold(storage.device.backend.duplicate, array)
                arrays.append(array)
            self._launch(kernel, storage.account, step.operands(arrays), [target.array()])
        finally:
            for copy in copies:
                copy.drop_buffer()
        storage.failure = None  # If it was marked, this was a full overwrite.

    def _launch(
        self, kernel: Kernel, account: Account, operands: list[Any], outputs: list[Any]
    ) -> None:
        if kernel.workspace is None:
            kernel.run(*operands, *outputs)
        else:
            workspace = kernel.workspace(*operands)
            account.charge(workspace)
            try:
                kernel.run(*operands, *outputs)
            finally:
                account.refund(workspace)
        self.kernels += 1
