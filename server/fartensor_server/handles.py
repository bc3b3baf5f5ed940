"""A session's handle table."""

from fartensor_protos.errors import HandleError, LimitError, ProtocolError
from fartensor_protos.limits import MAX_HANDLES
from fartensor_server.storage import View


class Handles(dict[int, View]):
    """The views that a client holds, by the numbers that it chose."""

    _overflowed = False

    def __missing__(self, handle: int) -> View:
        hint = f"; it has been at its limit of {MAX_HANDLES} tensors" if self._overflowed else ""
        raise HandleError(f"the session has no tensor with handle {handle}{hint}")

    def add(self, handle: int, view: View) -> None:
        if handle in self:
            raise ProtocolError(f"handle {handle} is already in use")
        if len(self) >= MAX_HANDLES:
            self._overflowed = True
            raise LimitError(f"a session can hold at most {MAX_HANDLES} tensors")
        self[handle] = view
        view.storage.handles += 1

    def free(self, handle: int) -> int:
        """Release a handle. Gives the bytes that now only steps which have yet to run keep."""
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
