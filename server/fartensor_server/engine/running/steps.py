"""A step: one checked op, with the tensors that it reads, writes and makes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fartensor_server.engine.running.plans import Plan, Scalars
from fartensor_server.memory.failures import Failure, inherited
from fartensor_server.memory.storage import View


@dataclass(slots=True, eq=False)
class Step:
    """An op that is ready to run once the steps before it have."""

    plan: Plan
    inputs: Sequence[View]
    scalars: Scalars
    outputs: Sequence[View]
    """The target, if it `writes`; then views of new storages."""
    writes: bool
    site: int
    order: int
    upkeep: bool = False
    """It only moves data that a view, a list or an upload needs, so a cancel does not drop it."""

    @property
    def views(self) -> tuple[View, ...]:
        return (*self.inputs, *self.outputs)

    @property
    def aliases(self) -> bool:
        """Whether it is a copy that can share its operand's buffer until one of them is written."""
        return self.plan.is_copy and self.inputs[0].layout is None

    @property
    def is_spoiled(self) -> bool:
        return any(view.storage.failure for view in self.views)

    @property
    def cancellable(self) -> bool:
        is_zeros = self.plan.kernel is None and not self.inputs  # As every upload begins.
        return not (self.upkeep or is_zeros or (self.plan.is_copy and not self.writes))

    def fault(self) -> Failure | None:
        """The earlier failure that keeps it from running."""
        needed = [view.storage for view in self.inputs]
        if self.writes and (self.plan.updates or not self.outputs[0].covers_storage):
            needed.append(self.outputs[0].storage)
        return inherited(needed)

    def operands(self, inputs: Iterable[Any]) -> list[Any]:
        """Something for each input, with the scalars put in their places."""
        operands = list(inputs)
        for position, scalar in self.scalars:
            operands.insert(position, scalar)
        return operands
