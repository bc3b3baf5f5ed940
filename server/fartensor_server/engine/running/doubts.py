"""Ops whose checks a device has yet to answer, and what has been computed from their results.

Such work goes ahead, since a result that should not exist can be dropped later. A write cannot be
undone, so it waits for the answers, unless its own kernel can look them up.
"""

from collections.abc import Sequence

from fartensor_backends._fused import CheckingStream
from fartensor_protos.ops import TRANSFER
from fartensor_server.engine.running.steps import Step
from fartensor_server.memory.storage import Storage

_MOST_STEPS = 4096


class Doubts:
    def __init__(self) -> None:
        self.stream: CheckingStream | None = None
        """The one that has checks to answer, if any has."""
        self._steps: list[Step] = []
        self._checks: list[Step] = []
        self._masks: dict[Storage, int] = {}
        """The checks that each depends on, as bits."""

    def delay(self, steps: Sequence[Step]) -> bool:
        """Whether a step, or a group of them, has to wait for the answers."""
        if len(self._steps) >= _MOST_STEPS:
            return True
        if steps[0].plan.checks:
            is_full = len(self._checks) == CheckingStream.CHECKS
            return is_full or steps[0].outputs[0].storage.arena.stream is not self.stream
        is_final = any(step.writes or step.plan.name == TRANSFER for step in steps)
        return is_final and any(map(self._mask_of, steps))

    def open(self, step: Step) -> None:
        """Before the kernel of a step that checks."""
        stream = step.outputs[0].storage.arena.stream
        assert isinstance(stream, CheckingStream)
        self.stream = stream
        stream.defer(len(self._checks), self._mask_of(step))

    def follow(self, steps: Sequence[Step]) -> None:
        """These have run."""
        for step in steps:
            mask = self._mask_of(step)
            if step.plan.checks:
                mask |= 1 << len(self._checks)
                self._checks.append(step)
            if mask:
                self._steps.append(step)
                for view in step.outputs:
                    self._masks[view.storage] = mask

    def resolve(self) -> list[tuple[Step, Exception | None]]:
        """Wait. If a check has failed, gives each step that was in doubt, with its own error."""
        stream, steps, checks = self.stream, self._steps, self._checks
        self.stream, self._steps, self._checks, self._masks = None, [], [], {}
        try:
            verdicts = stream.verdicts() if stream else {}
        except Exception as error:
            verdicts = dict.fromkeys(range(len(checks)), error)
        errors = {step: verdicts.get(number) for number, step in enumerate(checks)}
        return [(step, errors.get(step)) for step in steps] if verdicts else []

    def _mask_of(self, step: Step) -> int:
        mask = 0
        for view in step.views:
            mask |= self._masks.get(view.storage, 0)
        return mask
