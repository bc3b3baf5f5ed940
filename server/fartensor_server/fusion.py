"""The fusion planner: gathers elementwise steps that can share one pass over memory.

A fused program visits the elements in any order, and runs all its steps for one element before the
next. That gives the same values as running the steps one after another, provided that no element
which is written is also reached at another index. `Group.admits` checks exactly that.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fartensor_backends._fused import FusingBackend, Instruction, Program
from fartensor_protos.limits import MAX_FUSED_OPS
from fartensor_server.steps import Step
from fartensor_server.storage import Storage, View

_LONE_STEP_FACTOR = 8


class Fused(NamedTuple):
    """A program, and what to run it on."""

    program: Program
    arguments: list[View | NDArray[Any]]
    results: list[Storage]
    """New storages that outlive the program, and so need buffers."""
    targets: list[Storage]
    """Storages that had their buffers before, and are written."""


def can_fuse(step: Step) -> bool:
    """Whether `step` could be in any group."""
    if not step.plan.fusable or step.aliases:
        return False
    if any(view.storage.fault() for view in step.views):
        return False
    return not (step.writes and any(map(step.outputs[0].collides, step.inputs)))


class Group:
    """Fusable steps of one shape on one device, in program order. Their storages are pinned."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._used: defaultdict[Storage, list[View]] = defaultdict(list)
        self._written: defaultdict[Storage, list[View]] = defaultdict(list)

    def admits(self, step: Step) -> bool:
        """Whether a step that `can_fuse` may join."""
        if not self.steps:
            return True
        first, output = self.steps[0].outputs[0], step.outputs[0]
        return (
            len(self.steps) < MAX_FUSED_OPS
            and output.storage.arena is first.storage.arena
            and output.spec.shape == first.spec.shape
            and not any(map(output.collides, self._used.get(output.storage, ())))
            and not any(
                x.collides(w) for x in step.inputs for w in self._written.get(x.storage, ())
            )
        )

    def add(self, step: Step) -> None:
        self.steps.append(step)
        for view in step.views:
            self._used[view.storage].append(view)
        self._written[step.outputs[0].storage].append(step.outputs[0])

    def commutes_with(self, step: Step) -> bool:
        """Whether a later step may run before this group."""
        return not (
            any(view.storage in self._written for view in step.inputs)
            or any(view.storage in self._used for view in step.outputs)
        )

    def results(self) -> list[Storage]:
        """The storages made here that a handle, or a step outside the group, still needs."""
        return [
            storage
            for storage in self._written
            if storage.buffer is None
            and (storage.handles or storage.pins > len(self._used[storage]))
        ]

    def memory_needed(self) -> int:
        """The bytes that running the group will keep: new results, and copies on write."""
        shared = [s for s in self._written if s.shared]
        return sum(storage.spec.nbytes for storage in self.results() + shared)

    def worth_compiling(self) -> bool:
        """A lone step saves no pass over memory. Threads gain it something only if it is huge."""
        output = self.steps[0].outputs[0]
        backend = output.storage.arena.backend
        assert isinstance(backend, FusingBackend)
        return len(self.steps) > 1 or output.spec.size >= _LONE_STEP_FACTOR * backend.fuse_from

    def compile(self) -> Fused | None:
        """The program for these steps, or None if nothing will ever see what they compute."""
        results = self.results()
        temporaries = {s for s in self._written if s.buffer is None}.difference(results)
        steps = self._needed_steps(temporaries)
        if not steps:
            return None

        # Scalars count by identity and views by what they show, so that each has one slot.
        arguments: dict[object, View | NDArray[Any]] = {}
        rows = []
        for step in steps:
            row = [*step.operands(step.inputs), step.outputs[0]]
            rows.append([_identity(operand) for operand in row])
            for key, operand in zip(rows[-1], row, strict=True):
                if not (isinstance(operand, View) and operand.storage in temporaries):
                    arguments[key] = operand
        inner = {
            _identity(step.outputs[0]): step.outputs[0].spec.dtype
            for step in steps
            if step.outputs[0].storage in temporaries
        }
        slots = {key: slot for slot, key in enumerate([*arguments, *inner])}
        instructions = []
        for step, row in zip(steps, rows, strict=True):
            assert step.plan.fusable is not None
            *inputs, output = (slots[key] for key in row)
            instructions.append(Instruction(step.plan.fusable, tuple(inputs), output))
        shape = steps[0].outputs[0].spec.shape
        program = Program(shape, len(arguments), tuple(inner.values()), tuple(instructions))
        targets = [storage for storage in self._written if storage.buffer]
        return Fused(program, list(arguments.values()), results, targets)

    def _needed_steps(self, temporaries: set[Storage]) -> list[Step]:
        """The steps, less those that write a temporary which no later step reads."""
        needed: list[Step] = []
        read: set[Storage] = set()
        for step in reversed(self.steps):
            storage = step.outputs[0].storage
            if storage in read or storage not in temporaries:
                read.discard(storage)
                read.update(view.storage for view in step.inputs)
                needed.append(step)
        return needed[::-1]


def _identity(operand: View | NDArray[Any]) -> object:
    if isinstance(operand, View):
        return operand.storage, operand.spec, operand.layout
    return id(operand)
