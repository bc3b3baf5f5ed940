"""Lets a call that waits many times, as a long transfer does, be one row of a profile."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from fartensor._link.link import Link
from fartensor._link.ticket import OnTraffic

_UNPROFILED = nullcontext()


class _Purpose(threading.local):
    reason: str | None = None
    """What the thread's waits are part of. Their time and number are then counted by that."""


purpose = _Purpose()


def as_one(reason: str, *links: Link) -> AbstractContextManager[None]:
    """A block whose whole time counts as one wait."""
    for link in links:
        if (note := link.on_traffic) and purpose.reason is None:
            return _timed(reason, note)
    return _UNPROFILED


@contextmanager
def _timed(reason: str, note: OnTraffic) -> Iterator[None]:
    began, purpose.reason = time.perf_counter(), reason
    try:
        yield
    finally:
        purpose.reason = None
        note(reason, time.perf_counter() - began, 0, 1)
