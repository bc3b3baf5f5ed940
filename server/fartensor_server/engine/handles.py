"""A session's handle table: its tensors and its lists."""

from collections.abc import Callable, Sequence

from fartensor_protos.errors import HandleError, LimitError, ProtocolError
from fartensor_protos.limits import MAX_HANDLES
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.storage import View


class Slots(dict[int, View]):
    """The elements of a list, by position."""

    failure: Failure | None = None
    """Why a change to it was lost."""


class Handles(dict[int, View]):
    """The views that a client holds, by the numbers that it chose.

    Each method that lets go of views gives the bytes that now only waiting steps keep.
    """

    def __init__(self) -> None:
        self.lists: dict[int, Slots] = {}
        self.free_function: Callable[[int], object] = lambda handle: None
        """Functions are kept elsewhere, and charged as memory, so they take no room here."""
        self._room = MAX_HANDLES
        """For tensors, after the lists and their elements."""
        self._overflowed = False
        self._last_refused = -1

    def __missing__(self, handle: int) -> View:
        hint = f"; it has been at its limit of {MAX_HANDLES} tensors" if self._overflowed else ""
        raise HandleError(f"the session has no tensor with handle {handle}{hint}")

    def check_room(self, count: int) -> None:
        if len(self) + count > self._room:
            self._overflowed = True
            raise _too_many()

    def can_add_all(self, handles: Sequence[int]) -> bool:
        fits = len(self) + len(handles) <= self._room
        return fits and self.keys().isdisjoint(handles) and self.lists.keys().isdisjoint(handles)

    def can_add(self, handle: int) -> bool:
        return len(self) < self._room and handle not in self and handle not in self.lists

    def add(self, handle: int, view: View) -> None:
        if handle in self or handle in self.lists:
            raise ProtocolError(f"handle {handle} is already in use")
        if len(self) >= self._room:
            self.check_room(1)
        self[handle] = view
        view.storage.handles += 1

    def slots_of(self, handle: int) -> Slots:
        """The list with this handle. A handle that is not in use stands for a new, empty one."""
        if handle not in self.lists:
            if handle in self:
                raise ProtocolError(f"handle {handle} is not a list")
            if len(self) >= self._room or handle <= self._last_refused:
                # It must not pass for an empty list later, when there is room again.
                self._last_refused = max(self._last_refused, handle)
                raise _too_many()
            self._room -= 1
            self.lists[handle] = Slots()
        return self.lists[handle]

    def set(self, slots: Slots, position: int, view: View) -> int:
        view.storage.handles += 1
        pinned = self.unset(slots, position)
        slots[position] = view
        self._room -= 1
        return pinned

    def unset(self, slots: Slots, position: int) -> int:
        view = slots.pop(position, None)
        if view is None:
            return 0
        self._room += 1
        return _let_go(view)

    def free(self, handle: int) -> int:
        """Release a tensor, a list or a function. An unknown handle is ignored."""
        view = self.pop(handle, None)
        if view is not None:
            return _let_go(view)
        self.free_function(handle)
        slots = self.lists.pop(handle, None)
        if slots is None:
            return 0
        self._room += 1 + len(slots)
        return sum(map(_let_go, slots.values()))

    def views(self) -> list[View]:
        return [view for table in (self, *self.lists.values()) for view in table.values()]


def _too_many() -> LimitError:
    return LimitError(f"a session can hold at most {MAX_HANDLES} tensors, lists and their elements")


def _let_go(view: View) -> int:
    storage = view.storage
    storage.handles -= 1
    if storage.handles or storage.buffer is None:
        return 0
    if storage.pins:
        return storage.buffer.nbytes
    storage.drop_buffer()
    return 0
