"""Who besides its owner may read a name."""

from collections import defaultdict
from typing import NamedTuple

from fartensor_protos.names import SEPARATOR
from fartensor_server.store.directory import Directory


class Key(NamedTuple):
    user: str
    name: str

    @property
    def in_full(self) -> str:
        """What other users call it."""
        return f"{self.user}{SEPARATOR}{self.name}"


class Shares:
    """Only a thread that has a name's turn may change its readers."""

    def __init__(self, directory: Directory | None) -> None:
        self._directory = directory
        self._readers: dict[Key, frozenset[str]] = {}
        self._readable: defaultdict[str, set[Key]] = defaultdict(set)
        for user, name, readers in directory.shares() if directory else ():
            self._note(Key(user, name), frozenset(readers))

    def readers(self, key: Key) -> frozenset[str]:
        return self._readers.get(key, frozenset())

    def readable_by(self, user: str) -> set[Key]:
        return self._readable[user].copy()

    def set(self, key: Key, readers: frozenset[str], *, lasting: bool) -> None:
        if readers != self.readers(key):
            if self._directory and lasting:
                self._directory.set_readers(*key, sorted(readers))
            self._note(key, readers)

    def _note(self, key: Key, readers: frozenset[str]) -> None:
        for reader in self._readers.pop(key, ()):
            self._readable[reader].discard(key)
        if readers:
            self._readers[key] = readers
        for reader in readers:
            self._readable[reader].add(key)
