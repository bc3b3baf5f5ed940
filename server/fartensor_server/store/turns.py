"""Taking turns at names."""

import threading
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager


class Turns:
    """A reentrant lock for each key. Several are taken at once, so there is no order to keep."""

    def __init__(self) -> None:
        self._holders: dict[Hashable, int] = {}
        self._changed = threading.Condition()

    @contextmanager
    def at(self, keys: Iterable[Hashable]) -> Iterator[None]:
        me, wanted = threading.get_ident(), set(keys)
        with self._changed:
            self._changed.wait_for(lambda: all(self._holders.get(k, me) == me for k in wanted))
            taken = [key for key in wanted if key not in self._holders]
            self._holders.update(dict.fromkeys(taken, me))
        try:
            yield
        finally:
            with self._changed:
                for key in taken:
                    del self._holders[key]
                self._changed.notify_all()
