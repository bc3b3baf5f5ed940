"""Lets a call that waits many times, as a long transfer does, be one row of a profile."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fartensor._session import Session
    from fartensor._ticket import OnTraffic

_UNPROFILED = nullcontext()


class _Purpose(threading.local):
    reason: str | None = None
    """What the thread's waits are part of. Their time and number are then counted by that."""


purpose = _Purpose()


def as_one(reason: str, *sessions: Session) -> AbstractContextManager[None]:
    """A block whose whole time counts as one wait."""
    for session in sessions:
        if (note := session._outbox.on_traffic) and purpose.reason is None:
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
