"""The threads that share a large piece of work."""

import threading
from collections.abc import Callable, Iterator
from itertools import chain
from queue import SimpleQueue

# Enough spans to even out a slow thread, and few enough that neighbouring tiles, which share
# huge pages, go to one thread.
_SPANS_PER_THREAD = 8


class _Offer:
    """A share of some work, for whichever worker is free, unless it is withdrawn first."""

    __slots__ = ("error", "taken", "work")

    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.taken = threading.Lock()
        self.error: BaseException | None = None

    def take(self) -> None:
        with self.taken:
            try:
                if self.work:
                    self.work()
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
        for _ in range(threads - 1):
            threading.Thread(None, self._serve, "fartensor-cpu", [initializer], daemon=True).start()

    def share(self, work: Callable[[Iterator[int]], None], tasks: int, threads: int) -> None:
        """Call `work` on up to `threads` threads, so that each task is seen by exactly one."""
        threads = min(threads, self.threads, tasks)
        if threads <= 1:
            return work(iter(range(tasks)))
        length = max(tasks // (threads * _SPANS_PER_THREAD), 1)
        # A list's iterator can be shared between threads; a generator cannot.
        spans = iter([range(tasks)[at : at + length] for at in range(0, tasks, length)])
        offers = [_Offer(lambda: work(chain.from_iterable(spans))) for _ in range(threads - 1)]
        for offer in offers:
            self._offers.put(offer)
        try:
            work(chain.from_iterable(spans))
        finally:
            errors = [offer.withdraw() for offer in offers]
        for error in filter(None, errors):
            raise error
        return None

    def close(self) -> None:
        for _ in range(self.threads - 1):
            self._offers.put(None)

    def _serve(self, initializer: Callable[[], None]) -> None:
        initializer()
        for offer in iter(self._offers.get, None):
            offer.take()
