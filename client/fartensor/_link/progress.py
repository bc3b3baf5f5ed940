"""Progress bars for long transfers and long waits.

A bar appears only once its call has run for a while, so a short call pays for none. Only the main
thread shows one, and only one at a time: a wait within a transfer moves the transfer's bar.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from fartensor._link.bars import Bar

DELAY_SECONDS = 1.0
REFRESH_SECONDS = 0.2
WAITING = "waiting for the server"

_current: "Meter | None" = None


class Meter:
    """A block whose progress may be shown. With no `total`, only the time is.

    `counter` gives a running count of the `unit`, which need not start at zero.
    """

    def __init__(
        self, label: str, total: int = 0, counter: Callable[[], int] = int, unit: str = "B"
    ) -> None:
        self._total, self._unit = total, unit
        self._label, self._counter, self._zero = label, counter, counter()
        self._started = self._last_idle = time.monotonic()
        self.due = self._started + DELAY_SECONDS
        self._bar: Bar | None = None

    def __enter__(self) -> Self:
        global _current
        if _on_main_thread() and _current is None:
            _current = self
        return self

    def __exit__(self, *exception: object) -> None:
        global _current
        if _current is self:
            _current = None
            if self._bar:
                self._bar.close()

    def draw_if_due(self) -> None:
        now = time.monotonic()
        if now < self.due:
            return
        self.due = now + REFRESH_SECONDS
        self._bar = self._bar or _open_bar(self._unit)
        if self._bar is None:
            self.due = math.inf
        elif done := min(self._counter() - self._zero, self._total):
            self._bar.show(self._label, done, self._total, now - self._last_idle)
        else:  # A download starts with a wait for its values, which is no part of its rate.
            self._last_idle = now
            self._bar.show(WAITING, 0, 0, now - self._started)


def refresh() -> None:
    """Draw this thread's bar, if it is time to. Call it often during a `Meter`'s block."""
    if _current is not None and _on_main_thread():
        _current.draw_if_due()


@contextmanager
def hidden() -> Iterator[None]:
    """Show nothing within the block, whose caller has a bar of its own."""
    with Meter("") as meter:
        meter.due = math.inf
        yield


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _open_bar(unit: str) -> "Bar | None":
    if os.environ.get("FARTENSOR_PROGRESS", "").lower() in ("0", "false", "no", "off"):
        return None
    from fartensor._link import bars  # tqdm takes a while to import.

    return bars.suited_to_output(unit)
