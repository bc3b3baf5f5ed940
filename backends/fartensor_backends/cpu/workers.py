"""The threads that share a large piece of work."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

_Item = TypeVar("_Item")

# Enough spans to even out a slow thread, and few enough that neighbouring blocks, which share
# huge pages, go to one thread.
_SPANS_PER_THREAD = 8
# Waking a thread costs about as much as one item.
_MIN_ITEMS_PER_THREAD = 2


class Workers:
    """A pool that all sessions share. The caller always works too, so a busy pool delays nobody."""

    def __init__(self, threads: int, initializer: Callable[[], None]) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), "fartensor-cpu", initializer)

    def share(self, work: Callable[[Iterator[_Item]], None], items: Sequence[_Item]) -> None:
        """Call `work` on up to `threads` threads, so that each item is seen by exactly one."""
        length = max(len(items) // (self.threads * _SPANS_PER_THREAD), 1)
        # A list's iterator can be shared between threads; a generator cannot.
        spans = iter([items[at : at + length] for at in range(0, len(items), length)])
        helpers = [
            self._pool.submit(work, chain.from_iterable(spans))
            for _ in range(min(self.threads, len(items) // _MIN_ITEMS_PER_THREAD) - 1)
        ]
        try:
            work(chain.from_iterable(spans))
        finally:
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
        for error in filter(None, errors):
            raise error

    def close(self) -> None:
        self._pool.shutdown(wait=False)
