"""The threads that share a large piece of work."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from queue import SimpleQueue

from fartensor_backends.cancelling import checking, condition, run_until

# Enough to even out a slow thread.
_SPANS_PER_THREAD = 8


class _Offer:
    """A share of some work, for whichever worker is free, unless it is withdrawn first."""

    __slots__ = ("error", "taken", "work")

    def __init__(self, work: Callable[[int], None]) -> None:
        self.work: Callable[[int], None] | None = work
        self.taken = threading.Lock()
        self.error: BaseException | None = None

    def take(self, home: int) -> None:
        with self.taken:
            try:
                if self.work:
                    self.work(home)
            except BaseException as error:
                self.error = error
            self.work = None

    def withdraw(self) -> BaseException | None:
        with self.taken:
            self.work = None
        return self.error


class Workers:
    """A pool that all sessions share. The caller always works too, so a busy pool delays nobody.

    A `ThreadPoolExecutor` takes several times as long to hand work over and back.
    """

    def __init__(self, threads: int, initializer: Callable[[], None]) -> None:
        self.threads = threads
        self._offers: SimpleQueue[_Offer | None] = SimpleQueue()
        for home in range(1, threads):
            given = home, initializer
            threading.Thread(None, self._serve, "fartensor-cpu", given, daemon=True).start()

    def share(self, work: Callable[[Iterator[int]], None], tasks: int, threads: int) -> None:
        """Call `work` on up to `threads` threads, so that each task is seen by exactly one.

        A cancel is heeded between tasks, and by any check within them.
        """
        threads = min(threads, self.threads, tasks)
        if threads <= 1:
            return work(checking(range(tasks)))
        bounds = [tasks * home // threads for home in range(threads + 1)]
        length = max(tasks // (threads * _SPANS_PER_THREAD), 1)
        homes = [
            deque([range(at, min(at + length, stop)) for at in range(start, stop, length)])
            for start, stop in pairwise(bounds)
        ]
        is_cancelled = condition()

        def assist(home: int) -> None:
            run_until(is_cancelled, work, _tasks(homes, home))

        offers = [_Offer(assist) for _ in range(threads - 1)]
        for offer in offers:
            self._offers.put(offer)
        try:
            work(_tasks(homes, 0))
        finally:
            errors = [offer.withdraw() for offer in offers]
        for error in filter(None, errors):
            raise error
        return None

    def each(self, do: Callable[[int], object], tasks: int, threads: int) -> None:
        """`share`, for tasks that need nothing set up on each thread."""

        def work(numbers: Iterator[int]) -> None:
            for number in numbers:
                do(number)

        self.share(work, tasks, threads)

    def offer(self, work: Callable[[], None]) -> None:
        """Have a worker call `work` once it is free, and do not wait."""
        self._offers.put(_Offer(lambda home: work()))

    def close(self) -> None:
        for _ in range(self.threads - 1):
            self._offers.put(None)

    def _serve(self, home: int, initializer: Callable[[], None]) -> None:
        initializer()
        for offer in iter(self._offers.get, None):
            offer.take(home)


def _tasks(homes: list[deque[range]], home: int) -> Iterator[int]:
    """A thread's own stretch, which its cache may hold from the last op; then the others' ends."""
    for away in range(len(homes)):
        spans = homes[(home + away) % len(homes)]
        while spans:
            try:
                span = spans.pop() if away else spans.popleft()
            except IndexError:
                break
            yield from checking(span)
