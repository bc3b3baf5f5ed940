"""Memory that is kept only for speed. It is in no user's quota, and gives way to any tensor."""

import threading
from typing import Any, Generic, TypeVar

from fartensor_server.memory.accounts import Account

_Contents = TypeVar("_Contents")


class Caches:
    """A device's. Together they stay within `room`, and the least recently used goes first."""

    def __init__(self, account: Account, room: int) -> None:
        self.account, self.room = account, room
        self.lock = threading.RLock()
        self.charges: dict[Cache[Any], int] = {}

    def drop_all(self) -> None:
        with self.lock:
            for cache in list(self.charges):
                cache.drop()


class Cache(Generic[_Contents]):
    """Any thread may drop it. Its contents free their own memory, once their last user is done."""

    def __init__(self, caches: Caches) -> None:
        self.is_dropped = False
        self._caches = caches
        self._contents: _Contents | None = None

    def charge(self, nbytes: int) -> bool:
        """Make room for more contents, at the cost of other caches only."""
        caches = self._caches
        with caches.lock:
            if self.is_dropped or caches.charges.get(self, 0) + nbytes > caches.room:
                return False
            try:
                caches.account.charge(nbytes)
            except MemoryError:
                return False
            caches.charges[self] = caches.charges.pop(self, 0) + nbytes
            while sum(caches.charges.values()) > caches.room:
                next(iter(caches.charges)).drop()
            return True

    def keep(self, contents: _Contents) -> None:
        with self._caches.lock:
            self._contents = None if self.is_dropped else contents

    def use(self) -> _Contents | None:
        charges = self._caches.charges
        with self._caches.lock:
            if self in charges:
                charges[self] = charges.pop(self)
            return self._contents

    def drop(self) -> None:
        with self._caches.lock:
            self.is_dropped, self._contents = True, None
            self._caches.account.refund(self._caches.charges.pop(self, 0))
