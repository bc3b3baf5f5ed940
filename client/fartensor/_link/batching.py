"""Cuts a session's queue into batches, and gathers the ops of each call under `jit`."""

import time
from collections import deque
from typing import NamedTuple, TypeAlias

from fartensor._link.ticket import Ticket
from fartensor_protos.commands import Apply, Command, Fill, Free, Stretch
from fartensor_protos.limits import CHUNK_BYTES, MAX_BATCH_CALLS, MAX_BATCH_HANDLES

# The server can replay only what it gets in one batch, so a call's ops wait this long for its end.
_HOLD_SECONDS = 0.05


class Begin:
    """In the queue: a call of the function with this handle starts here, and lasts until `END`."""

    __slots__ = ("function", "hold_until")

    def __init__(self, function: int) -> None:
        self.function = function
        self.hold_until = time.monotonic() + _HOLD_SECONDS
        """0 once the `END` is in the queue."""


END = None

Item: TypeAlias = Apply | Free | Fill | Ticket | Begin | None


class Taken(NamedTuple):
    commands: list[Command]
    ticket: Ticket | None
    items: int
    """How many have left the queue."""


def take(queue: deque[Item], most: int, urgent: bool) -> Taken:
    """One batch's worth: about `most` items. Unless `urgent`, a call that is running stays."""
    commands: list[Command] = []
    ops: list[Apply | Free] = []  # Those that have yet to join `commands`.
    function = depth = items = handles = nbytes = 0
    ticket, whole = None, False

    def gather() -> None:
        if ops:
            commands.extend([Stretch(function, ops[:])] if depth else ops)
            ops.clear()

    while queue and (items < most or (depth and whole)) and items < MAX_BATCH_CALLS:
        item = queue[0]
        if isinstance(item, int):  # Half of all items, and no reason to end a batch.
            ops.append(item)
            queue.popleft()
            items += 1
            continue
        if (nbytes >= CHUNK_BYTES or handles >= MAX_BATCH_HANDLES) and type(item) is not Ticket:
            break
        if type(item) is Begin and not depth:
            running = not urgent and time.monotonic() < item.hold_until
            if running or items > MAX_BATCH_CALLS // 2:
                break
        queue.popleft()
        items += 1
        if isinstance(item, tuple):
            ops.append(item)
            handles += len(item[2])
        elif isinstance(item, Ticket):
            ticket = item
            break
        elif isinstance(item, Begin):
            if not depth:
                gather()
                function, whole = item.function, not item.hold_until
            depth += 1
        elif item is END:
            if depth == 1:
                gather()
            depth = max(depth - 1, 0)  # Its `Begin` may have left with an earlier batch.
        else:
            gather()
            commands.append(item)
            nbytes += len(item.data)
    gather()
    return Taken(commands, ticket, items)
