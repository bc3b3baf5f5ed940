"""The time between being told to stop and stopping."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fartensor_protos.errors import UnavailableError


class Draining:
    """Refuses new work once it has begun, and knows of the work that has to be waited for."""

    def __init__(self) -> None:
        self.begun = False
        self._writes = 0
        self._changed = threading.Condition()

    def check(self) -> None:
        if self.begun:
            raise UnavailableError("the server is shutting down")

    @contextmanager
    def write(self) -> Iterator[None]:
        """Around a request that changes the store, up to and including its answer."""
        with self._changed:
            self.check()
            self._writes += 1
        try:
            yield
        finally:
            with self._changed:
                self._writes -= 1
                self._changed.notify_all()

    def run(self, seconds: float) -> bool:
        """Begin, and wait for the writes. Gives whether they all finished."""
        with self._changed:
            self.begun = True
            return self._changed.wait_for(lambda: not self._writes, seconds)
