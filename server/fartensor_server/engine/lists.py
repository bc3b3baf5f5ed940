"""Carries out a session's list commands.

A slot holds a view of a storage that no handle has, so nothing can write to it. It gets there, and
out again, by the op `copy`, which only shares the buffer of a tensor that is not a view.
"""

from collections.abc import Sequence
from contextlib import suppress

from fartensor_protos import lists, ops
from fartensor_protos.commands import Call, ListAction, ListCommand
from fartensor_protos.errors import DeviceError, Error, HandleError, ProtocolError
from fartensor_protos.spec import contiguous
from fartensor_server.engine.handles import Slots
from fartensor_server.engine.running.plans import Plan, plan_for
from fartensor_server.engine.running.steps import Step, copy_step
from fartensor_server.engine.state import State
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.storage import Storage, View

_GIVING = (ListAction.GET, ListAction.STACK, ListAction.CONCAT)


class Lists:
    """The client has applied a list's rules. What is checked here is what memory safety needs."""

    def __init__(self, state: State) -> None:
        self._handles, self._scheduler = state.handles, state.scheduler
        self._site = self._order = 0
        # Too large for the cache of plans. Lists that grow in step are often joined in a row.
        self._last_join: tuple[object, Plan] | None = None

    def run(self, command: ListCommand, order: int) -> Failure | None:
        """Gives the failure of a list that an earlier command has broken; raises any new one."""
        self._site, self._order = command.site, order
        handles = self._handles
        slots = handles.slots_of(command.handle)
        if slots.failure:
            return slots.failure
        match command.action, command.words:
            case ListAction.PUT, [source, position]:
                handles.check_room(1)
                self._put(slots, position, self._copy(handles[source]))
            case ListAction.GET, [result, position]:
                self._give(result, self._copy(_element(slots, position)))
            case ListAction.UNSET, [position]:
                self._scheduler.note_pinned(handles.unset(slots, position))
            case ListAction.COPY, [target, size]:
                kept = [item for item in slots.items() if item[0] < size]
                handles.check_room(len(kept))
                other = handles.slots_of(target)
                for position, view in kept:
                    self._scheduler.note_pinned(handles.set(other, position, view))
            case ListAction.SCATTER, [source, *positions]:
                cut = lists.cut_rows(handles[source].spec, positions or None)
                self._cut(slots, handles[source], cut)
            case ListAction.SPLIT, [source, *lengths]:
                self._cut(slots, handles[source], lists.cut_lengths(handles[source].spec, lengths))
            case ListAction.STACK | ListAction.CONCAT, [result, filler, size, *positions]:
                lists.check_size(max(size, len(positions)))
                zeros = handles[filler] if filler else None
                chosen = [_element(slots, at, zeros) for at in positions or range(size)]
                self._give(result, self._join(command.action.name.lower(), chosen))
            case _:
                raise ProtocolError(f"cannot take {len(command.words)} words")
        return None

    def refuse(self, command: ListCommand, failure: Failure) -> Sequence[int]:
        """Fail the list that a command should have changed; give any result's handle.

        Such a list is not what its client thinks, so nothing more may be read from it.
        """
        if command.action in _GIVING:
            return command.words[:1]
        for handle in command.words[:1] if command.action is ListAction.COPY else [command.handle]:
            with suppress(Error):
                self._handles.slots_of(handle).failure = failure
        return ()

    def _put(self, slots: Slots, position: int, step: Step) -> None:
        pinned = self._handles.set(slots, position, step.outputs[0])
        self._scheduler.submit(step)
        self._scheduler.note_pinned(pinned)

    def _give(self, handle: int, step: Step) -> None:
        self._handles.add(handle, step.outputs[0])
        self._scheduler.submit(step)

    def _cut(self, slots: Slots, source: View, cut: lists.Cut) -> None:
        """The pieces are views of one copy."""
        self._handles.check_room(len(cut.pieces))
        if not cut.pieces:
            return
        step = self._copy(source)
        whole = step.outputs[0]
        layout, index = contiguous(whole.spec), ops.OPS["index"]
        for position, key, _ in cut.pieces:
            spec, part = ops.bind_view(index, whole.spec, layout, (("key", (key,)),))
            assert part is not None
            self._handles.set(slots, position, whole.derive(spec, part))
        self._scheduler.submit(step)

    def _copy(self, source: View) -> Step:
        return copy_step(source, self._site, self._order)

    def _join(self, op: str, views: Sequence[View]) -> Step:
        arenas = {view.storage.arena for view in views}
        if len(arenas) != 1:
            raise DeviceError("the elements must be on one device, and there must be one at least")
        (arena,) = arenas
        key = op, arena, [view.spec for view in views]
        if self._last_join is None or self._last_join[0] != key:
            call = Call(op, arena.device.name, len(views))
            self._last_join = key, plan_for(call, arena.device, *key[2])
        plan = self._last_join[1]
        result = View(Storage(plan.outputs[0], arena), plan.outputs[0])
        return Step(plan, views, (), [result], False, self._site, self._order)


def _element(slots: Slots, position: int, filler: View | None = None) -> View:
    view = slots.get(position, filler)
    if view is None:
        raise HandleError(f"slot {position} is unset")
    return view
