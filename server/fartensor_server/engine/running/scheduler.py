"""Decides when each step runs.

A large elementwise step opens a window, and every later step waits in it, in order. By the time
the window is flushed, the frees that followed have shown which results nobody will ever read.
"""

import time
from collections import deque

from fartensor_protos import limits
from fartensor_server.engine.running.fusion import Fused, Group, can_fuse
from fartensor_server.engine.running.runner import Runner
from fartensor_server.engine.running.steps import Step
from fartensor_server.memory.accounts import Account

# No kernel's workspace passes this multiple of its operands and results.
_WORKSPACE_FACTOR = 16
# So many steps in a row end a window, in which a small op costs far more than in the compiled loop.
_MOST_UNFUSABLE = 32


class Scheduler:
    """One session's window of steps that have yet to run."""

    def __init__(self, runner: Runner, *, fusion: bool) -> None:
        self._runner = runner
        self.fusion = fusion
        self.window: deque[Step] = deque()
        self._group = Group()
        self._opened = 0.0
        self._compiling_owed = 0.0
        """Each small program that is compiled puts this time off by a second."""
        self._unfusable = 0
        self._pinned = self._largest_pinned = 0
        self._held: list[tuple[Account, int]] = []

    @property
    def waiting(self) -> list[Step]:
        return [*self._group.steps, *self.window]

    def submit(self, step: Step) -> None:
        if not self.window:
            if not (step.plan.opens_group and self.fusion):
                self._runner.run(step)
                return
            self._opened = time.monotonic()
        for view in step.views:
            view.storage.pins += 1
        self.window.append(step)
        self._unfusable = 0 if step.plan.opens_group else self._unfusable + 1
        if len(self.window) >= limits.MAX_LAZY_OPS or self._unfusable >= _MOST_UNFUSABLE:
            self.flush()

    def note_pinned(self, nbytes: int) -> None:
        """Count memory that only the window keeps."""
        # The largest piece is let off, or no chain that frees a huge operand could fuse.
        self._pinned += nbytes
        self._largest_pinned = max(self._largest_pinned, nbytes)
        if self._pinned - self._largest_pinned > limits.MAX_LAZY_PINNED_BYTES:
            self.flush()

    def hold(self, account: Account, nbytes: int) -> bool:
        """Charge for data that is about to wait in the window. Without room, flush: give False."""
        try:
            account.charge(nbytes)
        except MemoryError:
            self.flush()
            return False
        self._held.append((account, nbytes))
        return True

    def flush_if_old(self) -> None:
        if self.window and time.monotonic() - self._opened > limits.MAX_LAZY_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Run every step in the window."""
        # Refunded first, or a step could be refused for the sake of data that came after it.
        while self._held:
            account, nbytes = self._held.pop()
            account.refund(nbytes)
        while self.window:
            step = self.window.popleft()
            fuses = can_fuse(step)
            if fuses and not self._group.admits(step):
                self._run_group()
                fuses = not step.is_spoiled  # The group may have failed.
            if fuses:
                self._group.add(step)
                continue
            if not step.plan.opens_group and self._group.can_end_with(step):
                self._group.add(step)
                self._run_group()
                continue
            if self._may_overtake(step):
                self._group.overtaken += sum([view.spec.nbytes for view in step.outputs])
            else:
                self._run_group()
            self._run_alone(step)
        self._run_group()
        self._pinned = self._largest_pinned = 0

    def _may_overtake(self, step: Step) -> bool:
        """Whether `step` can run now and leave the group open, with nobody the wiser."""
        kernel = step.plan.kernel
        if not self._group.steps or not self._group.commutes_with(step):
            return False
        # What overtakes a group is often its operand, which waits for it, and leaves the cache.
        if self._group.overtaken > self._group.steps[0].outputs[0].spec.nbytes:
            return False
        # Neither may be refused memory that it would have had in program order.
        needs = sum(view.spec.nbytes for view in step.views)
        if kernel and kernel.workspace:
            needs *= _WORKSPACE_FACTOR
        return step.outputs[0].storage.arena.account.has_room(needs + self._group.memory_needed())

    def _run_group(self) -> None:
        steps = self._group.steps
        if not steps:
            return
        group, self._group = self._group, Group()
        runner = self._runner
        if runner.doubts.stream and runner.doubts.delay(steps):
            runner.settle()
        # A check may have been found to have failed since a step joined.
        is_sound = not (runner.cancelling or any(step.is_spoiled for step in steps))
        if is_sound and group.worth_compiling():
            fused = group.compile()
            if fused is None or (self._affords(group, fused) and runner.run_fused(fused, steps)):
                for step in steps:
                    _unpin(step)
                return
        # One by one, operands are freed along the way. If memory is short, only the steps that
        # must fail do.
        for step in steps:
            self._run_alone(step)

    def _affords(self, group: Group, fused: Fused) -> bool:
        """Code that never repeats would otherwise spend most of its time in the compiler."""
        if not group.backend.is_costly(fused.program):
            return True
        now = time.monotonic()
        owed = max(self._compiling_owed - now, 0)
        if owed >= limits.MAX_SMALL_COMPILES:
            return False
        self._compiling_owed = now + owed + 1
        return True

    def _run_alone(self, step: Step) -> None:
        if not self._runner.stopping:
            self._runner.run(step)
        _unpin(step)


def _unpin(step: Step) -> None:
    for view in step.views:
        view.storage.unpin()
