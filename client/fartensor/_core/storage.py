"""What a tensor shares with its views, for an install that has no compiled parts."""

from collections.abc import Sequence

from fartensor._link.tape import Tape
from fartensor_protos.commands import Call, Operand


class Storage:
    """A block of elements on the server, which lasts as long as this object does."""

    handle = 0
    version = 0
    """It rises with each write that is queued for it."""
    nonzero: object = None
    """What `selections` knows of the number of its nonzero elements."""
    reads: object = None
    """What `read_ahead` knows of it."""
    unlike_numpy = False
    """Whether NumPy might have laid it out in another order."""
    copy_of = ""
    """If it was read out of the store or a list, what to call that."""

    contents: object = None
    """With the compiled parts: storages for which this is equal hold the same."""

    def __init__(self, tape: Tape | None) -> None:
        if tape is not None:
            self._tape, self.handle = tape, tape.new_handle()

    def __del__(self) -> None:
        if self.handle:
            self._tape.free(self.handle)

    def write(self, call: Call, tensors: Sequence[Operand], scalars: bytes) -> None:
        """Queue an op that writes to it."""
        self.version += 1
        self._tape.put(call, tensors, scalars)
        self.version += 1  # Another thread may have read it between.

    def remember(self, data: bytes, epoch: int) -> None:
        """It was made in this epoch, with these bytes. Only compiled code remembers."""


class Wishes:
    """What a wait should bring besides its own value. Without the compiled parts, nothing."""

    def __init__(self, tape: Tape) -> None:
        self.words: list[int] = []
        """The `wishes` of a read that is queued next."""

    def grant(self, pieces: Sequence[bytes]) -> None:
        """Remember those that have not been written since."""
