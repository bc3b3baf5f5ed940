"""Where a session's commands are recorded, in program order. It does no I/O.

This is the tape of an install that has no compiled parts, and it defines what `compiled_tape` does.
Recording takes no lock, so a finalizer may run at any point and Ctrl-C leaves nothing half done.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from fartensor._link.sites import current_site
from fartensor._link.ticket import Ticket
from fartensor_protos import command_codec
from fartensor_protos.commands import Call, Code, Command, Fill, Operand
from fartensor_protos.limits import CHUNK_BYTES, MAX_BATCH_CALLS

_FULL_OPERANDS = 1 << 12


class _Cut(NamedTuple):
    ticket: Ticket | None


class Tape:
    """Any thread may record. One at a time may `take`."""

    last_call: Call

    def __init__(
        self, attend: Callable[[], None], wake: Callable[[], None], hurry: Callable[[], None]
    ) -> None:
        self.pace = math.inf
        """Once a batch has taken so many seconds to record, the compiled tape calls `hurry`.

        This one is too slow for the server's work to be worth overlapping.
        """
        self.credit = 0
        """Recording uses it up. From then on, or while `asleep`, each command ends in `attend`."""
        self.asleep = False
        """While this is set, a free calls `wake`, which must be safe in a finalizer."""
        self.site = 0
        """If it is set, ops have this site, and not that of their caller."""
        self.handles = 0
        """The highest that has been given out."""
        self.epoch = 0
        """It changes whenever ops may have been lost."""
        self.reuses_handles = True
        """Whether one may be given out again as soon as its free is on the tape."""
        self._attend, self._wake = attend, wake
        self._numbers = count(1)
        self._items: deque[Command | _Cut] = deque()
        self._last_cut: _Cut | None = None

    @property
    def empty(self) -> bool:
        return not self._items

    def new_handle(self) -> int:
        handle = self.handles = next(self._numbers)
        return handle

    def put(self, call: Call, tensors: Sequence[Operand], scalars: bytes) -> None:
        self._items.append((call, self.site or current_site(), tensors, scalars))
        self.last_call = call
        self.spend(1)

    def fill(self, handle: int, offset: int, data: bytes | memoryview) -> None:
        """This uses no credit."""
        self._items.append(Fill(handle, offset, data))

    def free(self, handle: int) -> None:
        """This never waits, locks or raises."""
        self._items.append(handle)
        if self.asleep:
            self._wake()

    def spend(self, ops: int) -> None:
        self.credit -= ops
        if self.credit <= 0 or self.asleep:
            self._attend()

    def cut(self, ticket: Ticket | None = None) -> None:
        """End a batch here, perhaps with a request."""
        self._items.append(cut := _Cut(ticket))
        self._last_cut = cut  # If another thread undoes this, the next cut makes up for it.

    def take(self) -> tuple[Code, Ticket | None] | None:
        """The next batch. What follows the last `cut` may stay."""
        items, commands = self._items, list[Command]()
        operands = nbytes = 0
        while self._last_cut and items:
            item = items[0]
            if isinstance(item, _Cut):
                items.popleft()
                if item is self._last_cut:
                    self._last_cut = None
                if commands or item.ticket:
                    return command_codec.encode(commands), item.ticket
                continue
            if (
                len(commands) == MAX_BATCH_CALLS
                or operands >= _FULL_OPERANDS
                or nbytes >= CHUNK_BYTES
            ):
                return command_codec.encode(commands), None
            commands.append(item)
            items.popleft()
            operands += len(item[2]) if isinstance(item, tuple) else 0
            nbytes += len(item.data) if isinstance(item, Fill) else 0
        return (command_codec.encode(commands), None) if commands else None

    def forget(self) -> None:
        """Ops may have been lost, so no value that is remembered holds."""
        self.epoch += 1

    def discard(self) -> None:
        """Drop all that has been recorded, and all that will be."""
        self._items = deque(maxlen=0)
