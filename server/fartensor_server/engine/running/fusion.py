"""The fusion planner: gathers elementwise steps that can share one pass over memory.

A fused program visits the elements in any order, and runs all its steps for one element before the
next. That gives the same values as running the steps one after another, provided that no element
which is written is also reached at another index. `Group.admits` checks exactly that.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fartensor_backends._fused import FusingBackend, Instruction, Program, Reduction
from fartensor_protos.limits import MAX_FUSED_OPS
from fartensor_protos.spec import is_row_major
from fartensor_server.engine.running.steps import Step
from fartensor_server.memory.buffers import Buffer
from fartensor_server.memory.storage import Storage, View


class Fused(NamedTuple):
    """A program, and what to run it on."""

    program: Program
    arguments: list[View | NDArray[Any]]
    results: list[Storage]
    """New storages that outlive the program, and so need buffers."""
    targets: list[Storage]
    """Storages that had their buffers before, and are written."""
    donors: dict[Storage, Buffer]
    """For some results, the buffer of an operand that the program overwrites."""


def can_fuse(step: Step) -> bool:
    """Whether `step` could be in any group."""
    if not step.plan.opens_group or step.aliases or step.is_spoiled:
        return False
    return not (step.writes and any(map(step.outputs[0].collides, step.inputs)))


class Group:
    """Steps on one device, in program order. Their storages are pinned.

    They are fusable steps of one shape, perhaps a reduction, and perhaps steps on its result.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.overtaken = 0
        """The bytes of results that later steps have made meanwhile."""
        self._reduced: set[Storage] = set()
        """The result of the reduction, and those of the steps after it."""
        self._used: defaultdict[Storage, list[View]] = defaultdict(list)
        self._written: defaultdict[Storage, list[View]] = defaultdict(list)

    def admits(self, step: Step) -> bool:
        """Whether a step that `can_fuse` may join."""
        if not self.steps:
            return True
        if self._reduced:
            return self._continues_reduction(step)
        if step.plan.folds:
            return self.can_end_with(step)
        first, output = self.steps[0].outputs[0], step.outputs[0]
        # A loop is cut where it began, so that its programs repeat and their code serves again.
        comes_round = step.plan is self.steps[0].plan and step.site == self.steps[0].site
        return (
            len(self.steps) < (MAX_FUSED_OPS // 2 if comes_round and step.site else MAX_FUSED_OPS)
            and output.storage.arena is first.storage.arena
            and output.spec.shape == first.spec.shape
            and not any(map(output.collides, self._used.get(output.storage, ())))
            and not any(
                x.collides(w) for x in step.inputs for w in self._written.get(x.storage, ())
            )
        )

    def can_end_with(self, step: Step) -> bool:
        """Whether `step` is a reduction of what the group computes, and may be its last step."""
        if not step.plan.folds:
            return False
        (operand,) = step.inputs
        written = self._written.get(operand.storage)
        return written is not None and not any(
            view.spec != operand.spec or view.layout != operand.layout for view in written
        )

    def add(self, step: Step) -> None:
        self.steps.append(step)
        if self._reduced or step.plan.folds:
            self._reduced.add(step.outputs[0].storage)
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
        """A lone step saves no pass over memory, but it may gain by threads or a better loop."""
        if len(self.steps) > 1:
            return True
        (step,) = self.steps
        if step.plan.fusable is None:
            return False
        row_major = all(is_row_major(view.spec, view.layout) for view in step.views)
        return self.backend.gains_alone(step.plan.fusable, row_major)

    def compile(self) -> Fused | None:
        """The program for these steps, or None if nothing will ever see what they compute."""
        results = self.results()
        temporaries = {s for s in self._written if s.buffer is None}.difference(results)
        steps = self._needed_steps(temporaries)
        if not steps:
            return None

        # Scalars count by identity and views by what they show, so that each has one slot.
        heirs = self._heirs(steps, results)
        arguments: dict[object, View | NDArray[Any]] = {}
        rows = []
        for step in steps:
            inputs = [heirs.get(x.storage, x) for x in step.inputs] if heirs else step.inputs
            row = [*step.operands(inputs), step.outputs[0]]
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
        instructions, reduction = [], None
        for step, row in zip(steps, rows, strict=True):
            *operands, output = [slots[key] for key in row]
            if step.plan.folds:
                reduction = Reduction(step.plan.folds, operands[0], output)
                continue
            assert step.plan.fusable is not None
            instruction = Instruction(step.plan.fusable, tuple(operands), output)
            if reduction:
                reduction = reduction._replace(then=(*reduction.then, instruction))
            else:
                instructions.append(instruction)
        shape = (reduction.bound.inputs[0] if reduction else steps[0].outputs[0].spec).shape
        program = Program(shape, len(arguments), (*inner.values(),), (*instructions,), reduction)
        targets = [storage for storage in self._written if storage.buffer]
        donors = {heir.storage: old.buffer for old, heir in heirs.items() if old.buffer}
        return Fused(program, list(arguments.values()), results, targets, donors)

    @property
    def backend(self) -> FusingBackend[Any]:
        backend = self.steps[0].outputs[0].storage.arena.backend
        assert isinstance(backend, FusingBackend)
        return backend

    def _continues_reduction(self, step: Step) -> bool:
        """Whether the thread that ends up with an element of the reduction can do `step` too."""
        shape = self.steps[-1].outputs[0].spec.shape
        own = [view for view in step.inputs if view.storage in self._written]
        return (
            bool(own and step.plan.fusable)
            and len(self.steps) < MAX_FUSED_OPS
            and not step.writes
            and step.outputs[0].spec.shape == shape
            and all(view.storage in self._reduced and not view.layout for view in own)
        )

    def _heirs(self, steps: list[Step], results: list[Storage]) -> dict[Storage, View]:
        """Operands that die here, each with a result that is made only after its last read."""
        dying = [
            storage
            for storage, views in self._used.items()
            if not storage.handles
            and storage.pins == len(views)
            and storage.buffer
            and storage.buffer.owners == 1
            and not (storage.buffer.published or storage in self._written)
            and not any(view.layout for view in views)
        ]
        # After a cancel in mid-program, no step may still need the operand.
        if not (dying and self.backend.reuses_buffers and all(s.cancellable for s in steps)):
            return {}
        last_read = {view.storage: at for at, step in enumerate(steps) for view in step.inputs}
        heirs = {}
        for at, step in enumerate(steps):
            result = step.outputs[0]
            if result.storage in results and not (step.writes or result.storage in self._reduced):
                for storage in dying:
                    if storage.spec == result.spec and last_read.get(storage, -1) <= at:
                        heirs[storage] = result
                        dying.remove(storage)
                        break
        return heirs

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
