"""The quick way for the usual small op, whose bookkeeping would cost more than its kernel.

It takes an op only if nothing is waiting, nothing has failed and the op has been checked before for
the same specs. It then does what the executor, scheduler and runner would do, with no `Step`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fartensor_protos.commands import Call
from fartensor_protos.spec import Spec, repeats_elements
from fartensor_server.engine.running.plans import MAX_CACHED_OPERANDS, Plan, scalars_of
from fartensor_server.engine.running.steps import Step
from fartensor_server.engine.state import State
from fartensor_server.memory.buffers import Arena
from fartensor_server.memory.storage import Storage, View

_MAX_ENTRIES = 1024


class _Entry(NamedTuple):
    plan: Plan
    arena: Arena
    run: Callable[..., object]
    workspace: Callable[..., int] | None
    result: Spec | None
    """None for a write."""


class Shortcut:
    """One session's ops that have been seen before."""

    def __init__(self, state: State) -> None:
        self._handles, self._runner = state.handles, state.runner
        self._entries: dict[tuple[Any, ...], _Entry] = {}

    def learn(self, call: Call, specs: list[Spec], plan: Plan, arena: Arena) -> None:
        """Note an op that has passed its checks."""
        kernel, entries = plan.kernel, self._entries
        if kernel is None or plan.fusable or plan.is_copy or plan.updates or len(plan.outputs) != 1:
            return
        if len(specs) <= MAX_CACHED_OPERANDS:
            if len(entries) >= _MAX_ENTRIES:
                entries.clear()
            result = None if call.writes else plan.outputs[0]
            entries[call, *specs] = _Entry(plan, arena, kernel.run, kernel.workspace, result)

    def run(self, call: Call, site: int, handles: list[int], scalars: bytes) -> bool:
        """Run an op, or else do nothing and give False. The window must be empty."""
        table, runner = self._handles, self._runner
        key: list[object] = [call]
        arrays = []
        arena = None
        for handle in handles if call.writes else handles[:-1]:
            view = table.get(handle)
            if view is None:
                return False
            storage = view.storage
            if storage.failure or (arena is not storage.arena and arena is not None):
                return False
            arena = storage.arena
            key.append(view.spec)
            arrays.append(view.array())
        entry = self._entries.get(tuple(key))
        if entry is None or runner.cancelling or runner.timings:
            return False
        plan, home, run, workspace, result = entry
        if arena is not home and arena is not None:
            return False
        if scalars:
            for position, scalar in scalars_of(call, scalars):
                arrays.insert(position, scalar)

        last = handles[-1]
        if result is None:
            if workspace or not self._is_plain_write(handles):
                return False
            output = table[last]
        else:
            if (workspace and workspace(*arrays)) or not table.can_add(last):
                return False
            try:
                buffer = home.allocate(result)
            except Exception:
                return False  # The long way will meet it again, and report it.
            output = table[last] = View(Storage(result, home, buffer, 1), result)
            arrays.append(buffer.array)
        runner.ops += 1
        try:
            run(*arrays)
            runner.kernels += 1
        except Exception as error:
            runner.fail(Step(plan, (), (), [output], call.writes, site, runner.ops), error)
        return True

    def _is_plain_write(self, handles: list[int]) -> bool:
        """Whether the target is this storage's alone, and no operand needs to be copied first."""
        target = self._handles[handles[-1]]
        if target.storage.shared or (
            target.layout and repeats_elements(target.spec, target.layout)
        ):
            return False
        for handle in handles[:-1]:  # noqa: SIM110
            if self._handles[handle].collides(target):
                return False
        return True
