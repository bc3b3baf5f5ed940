"""Keeps a user with many sessions or requests from taking more of the interpreter than others."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import TypeVar

_Item = TypeVar("_Item")
_Piece = TypeVar("_Piece", bound=Sized)

_FEW = 16
_SLICE = 512
LONG_CODE_BYTES = 2 << 10
SHORT_TEXT_BYTES = 16 << 10
# A slice of small ops takes a few milliseconds. One that takes longer is in a kernel, which does
# not need the interpreter, so the next may start beside it.
_LAPSE_SECONDS = 0.02


class Turnstile:
    """Lets one thread at a time do a slice of its work, in order of arrival."""

    def __init__(self, lapse: float = _LAPSE_SECONDS) -> None:
        self._lapse = lapse
        self._lock = threading.Lock()
        self._line: deque[threading.Event] = deque()
        """The first has the turn."""
        self._since = 0.0
        self.parsing = threading.Lock()
        """For the parsing of a long text, which gains nothing from threads."""

    def run(
        self,
        work: Callable[[Iterable[_Item]], None],
        items: Iterable[_Item],
        cost: int = 1,
        *,
        is_long: bool = False,
    ) -> None:
        """Work through items, each of which takes about as long as `cost` small ops.

        The first few need no turn, unless the work `is_long`. The compiled loop may run any number
        of ops between two items, without the interpreter but not without a core.
        """
        rest, may_have_more = iter(items), True

        def some(most: int) -> Iterator[_Item]:
            nonlocal may_have_more
            may_have_more, taken = False, 0
            for item in islice(rest, most):
                yield item
                taken += 1
            may_have_more = taken == most

        if not is_long:
            work(some(_FEW))
        while may_have_more:
            with self.turn():
                work(some(_SLICE // cost))

    def printing(self, pieces: Iterable[_Piece]) -> Iterator[_Piece]:
        """The pieces of a text. Once it has proved long, each is made in a turn."""
        rest, nbytes = iter(pieces), 0
        while True:
            with self.turn() if nbytes > SHORT_TEXT_BYTES else nullcontext():
                piece = next(rest, None)
            if piece is None:
                return
            nbytes += len(piece)
            yield piece

    @contextmanager
    def turn(self) -> Iterator[None]:
        turn = self._await_turn()
        try:
            yield
        finally:
            with self._lock:
                if self._line and self._line[0] is turn:
                    self._pass_on()

    def _await_turn(self) -> threading.Event:
        turn = threading.Event()
        with self._lock:
            if self._line and time.monotonic() - self._since > self._lapse:
                self._pass_on()
            self._line.append(turn)
            place = len(self._line) - 1
            if not place:
                self._since = time.monotonic()
                return turn
        # The further back, the longer it sleeps, or a long line would itself keep the GIL busy.
        while not turn.wait(self._lapse * place):
            with self._lock:
                if time.monotonic() - self._since > self._lapse and not turn.is_set():
                    self._pass_on()
                place = self._line.index(turn) if not turn.is_set() else 0
        return turn

    def _pass_on(self) -> None:
        self._line.popleft()
        self._since = time.monotonic()
        if self._line:
            self._line[0].set()


class Pace:
    """Spaces events out to a rate, once a second's worth has come at once."""

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next = -math.inf

    def delay(self, now: float) -> float:
        """How long an event that comes now should wait."""
        self._next = max(self._next, now - 1) + self._interval
        return max(self._next - now, 0)
