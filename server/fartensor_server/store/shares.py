"""Who besides its owner may read a name."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from fartensor_protos.names import SEPARATOR
from fartensor_server.store.directory import Directory

Readers: TypeAlias = Mapping[str, str]
"""Users, each with when they were added."""


class Key(NamedTuple):
    user: str
    name: str

    @property
    def in_full(self) -> str:
        """What other users call it."""
        return f"{self.user}{SEPARATOR}{self.name}"


class Shares:
    """One thread at a time may change a name's readers."""

    def __init__(self) -> None:
        self._directory: Directory | None = None
        self._readers: dict[Key, Readers] = {}
        self._readable: defaultdict[str, set[Key]] = defaultdict(set)

    def load(self, directory: Directory) -> None:
        self._directory = directory
        for user, name, readers in directory.shares():
            self._note(Key(user, name), readers)

    def all(self) -> dict[Key, Readers]:
        return self._readers.copy()

    def readers(self, key: Key) -> Readers:
        return self._readers.get(key, {})

    def readable_by(self, user: str) -> set[Key]:
        return self._readable[user].copy()

    def set(self, key: Key, readers: Readers, *, lasting: bool) -> None:
        if readers != self.readers(key):
            if self._directory and lasting:
                self._directory.set_readers(*key, readers)
            self._note(key, readers)

    def _note(self, key: Key, readers: Readers) -> None:
        for reader in self._readers.pop(key, ()):
            self._readable[reader].discard(key)
        if readers:
            self._readers[key] = readers
        for reader in readers:
            self._readable[reader].add(key)
