"""Keeps a user with many busy sessions from taking more of the interpreter than a user with one."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")

_FEW = 16
_SLICE = 512
# A slice of small ops takes a few milliseconds. One that takes longer is in a kernel, which does
# not need the interpreter, so the next may start beside it.
_LAPSE_SECONDS = 0.02


class Turnstile:
    """Lets one thread at a time run a slice of its commands, in order of arrival."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: deque[threading.Event] = deque()
        """The first has the turn."""
        self._since = 0.0

    def run(self, work: Callable[[Sequence[_Item]], None], items: Sequence[_Item]) -> None:
        if len(items) <= _FEW:
            return work(items)
        for start in range(0, len(items), _SLICE):
            turn = self._await_turn()
            try:
                work(items[start : start + _SLICE])
            finally:
                with self._lock:
                    if self._line and self._line[0] is turn:
                        self._pass_on()
        return None

    def _await_turn(self) -> threading.Event:
        turn = threading.Event()
        with self._lock:
            self._line.append(turn)
            place = len(self._line) - 1
            if not place:
                self._since = time.monotonic()
                return turn
        # The further back, the longer it sleeps, or a long line would itself keep the GIL busy.
        while not turn.wait(_LAPSE_SECONDS * place):
            with self._lock:
                if time.monotonic() - self._since > _LAPSE_SECONDS and not turn.is_set():
                    self._pass_on()
                place = self._line.index(turn) if not turn.is_set() else 0
        return turn

    def _pass_on(self) -> None:
        self._line.popleft()
        self._since = time.monotonic()
        if self._line:
            self._line[0].set()
