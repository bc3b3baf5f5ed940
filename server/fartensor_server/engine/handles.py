"""A session's handle table."""

from collections.abc import Iterable

from fartensor_protos import ops
from fartensor_protos.commands import Operand
from fartensor_protos.errors import HandleError, LimitError, ProtocolError
from fartensor_protos.limits import MAX_HANDLES, MAX_RESULTS
from fartensor_server.engine.running.plans import check_dtypes
from fartensor_server.memory.storage import View


class Handles(dict[int, View]):
    """A client's storages, each as a whole, by the numbers that it chose."""

    def __init__(self) -> None:
        self.room = MAX_HANDLES
        self._overflowed = False

    def __missing__(self, handle: int) -> View:
        hint = f"; it has been at its limit of {MAX_HANDLES} tensors" if self._overflowed else ""
        raise HandleError(f"the session has no tensor with handle {handle}{hint}")

    def view(self, operand: Operand) -> View:
        """The one way from a client's offset and strides to a view."""
        if isinstance(operand, int):
            return self[operand]
        handle, spec, layout = operand
        whole = self[handle]
        ops.check_within(spec, layout, whole.spec.nbytes)
        check_dtypes(whole.storage.arena.device, (spec,))
        return whole.derive(spec, layout)

    def can_add_all(self, handles: Iterable[int], ops: int) -> bool:
        """Whether these are vacant, and there is room for the results of so many ops."""
        return len(self) + ops * MAX_RESULTS < self.room and self.keys().isdisjoint(handles)

    def add(self, handle: int, view: View) -> None:
        if handle in self:
            raise ProtocolError(f"handle {handle} is already in use")
        if len(self) >= self.room:
            self._overflowed = True
            raise LimitError(f"a session can hold at most {MAX_HANDLES} tensors")
        self[handle] = view
        view.storage.handles += 1

    def free(self, handle: int) -> int:
        """Release a tensor, if it is known. Gives the bytes that only steps keep."""
        view = self.pop(handle, None)
        if view is None:
            return 0
        storage = view.storage
        storage.handles -= 1
        if storage.handles or storage.buffer is None:
            return 0
        if storage.pins:
            return storage.buffer.nbytes
        storage.drop_buffer()
        return 0
