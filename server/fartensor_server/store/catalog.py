"""Which names there are, and which of their tensors are in memory.

A stored tensor shares a copy-on-write buffer with the sessions that put or got it. With a data
directory, that buffer is only a cache of the file.
"""

import heapq
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from fartensor_protos import limits
from fartensor_protos.errors import DamagedError, LimitError, NotFoundError, about, quote
from fartensor_protos.names import Stored
from fartensor_protos.spec import Spec
from fartensor_server.accounts import Account
from fartensor_server.buffers import Buffer
from fartensor_server.devices import Device, Devices
from fartensor_server.store.directory import Directory
from fartensor_server.store.file_format import Record
from fartensor_server.store.turns import Turns


class Key(NamedTuple):
    user: str
    name: str


class Value(NamedTuple):
    """One owner's share of a published buffer, which holds a whole tensor."""

    spec: Spec
    device: Device
    buffer: Buffer


class Totals(NamedTuple):
    durable: bool
    tensors: int
    nbytes: int
    nbytes_loaded: int


@dataclass(slots=True, eq=False)
class _Entry:
    spec: Spec
    device: Device
    buffer: Buffer | None = None
    temporary: bool = False
    loading: threading.Lock = field(default_factory=threading.Lock)

    def described(self, name: str) -> Stored:
        return Stored(name, self.spec, self.device.name, self.temporary)


class Store:
    """Every user's names. Nothing is allocated, and no data is read or written, under its lock."""

    def __init__(self, devices: Devices, lease: float, directory: Directory | None = None) -> None:
        self._lease = lease
        self._directory = directory
        self._lock = threading.Lock()
        self._turns = Turns()
        self._names: defaultdict[str, dict[str, _Entry]] = defaultdict(dict)
        # Both have the least recently used first.
        self._cached: OrderedDict[Key, _Entry] = OrderedDict()
        self._deadlines: OrderedDict[Key, float] = OrderedDict()
        by_name = {device.name: device for device in devices.present}
        for user, name, spec, device in directory.records() if directory else ():
            self._names[user][name] = _Entry(spec, by_name.get(device, devices.default))
        for present in devices.present:
            present.reclaim = self._evict

    def describe(self, key: Key) -> Stored:
        with self._lock:
            return self._use(key).described(key.name)

    def page(self, user: str, after: str, prefix: str, limit: int) -> tuple[list[Stored], int]:
        """The first names past `after`, and how many more there are. This is no use of them."""
        with self._lock:
            entries = self._names[user].copy()
        names = [name for name in entries if name > after and name.startswith(prefix)]
        first = heapq.nsmallest(min(limit, limits.MAX_PAGE_NAMES), names)
        return [entries[name].described(name) for name in first], len(names) - len(first)

    def totals(self, user: str) -> Totals:
        with self._lock:
            entries = list(self._names[user].values())
        nbytes = sum(entry.spec.nbytes for entry in entries)
        loaded = sum(entry.spec.nbytes for entry in entries if entry.buffer)
        return Totals(self._directory is not None, len(entries), nbytes, loaded)

    def get(self, key: Key, load: Callable[[Spec, Device, Iterator[bytes]], Buffer]) -> Value:
        """The name's value. If that is not in memory, `load` makes a buffer of its file's data."""
        while True:
            with self._lock:
                entry = self._use(key)
            with entry.loading:
                with self._lock:
                    if entry.buffer:
                        return Value(entry.spec, entry.device, entry.buffer.share())
                if buffer := self._load(key, entry, load):
                    return Value(entry.spec, entry.device, buffer)

    def changing(self, keys: Iterable[Key]) -> AbstractContextManager[None]:
        """Keep other threads from changing these names, as from a read to the write after it."""
        return self._turns.at(keys)

    def put(self, values: Mapping[Key, Value], temporary: Iterable[Key] = ()) -> list[Stored]:
        """Store all of the values, and return once that will last. The caller keeps its shares."""
        temporary = set(temporary)
        directory = self._directory
        with self.changing(values), ExitStack() as drafting:
            self._check_room(values)
            drafts = {
                key: drafting.enter_context(
                    directory.draft(
                        Record(*key, spec, device.name),
                        device.backend.copy_out(buffer.array) if spec.size else (),
                    )
                )
                for key, (spec, device, buffer) in values.items()
                if directory and key not in temporary
            }
            stored = []
            for key, (spec, device, buffer) in values.items():
                entry = _Entry(spec, device, temporary=key in temporary)
                with self._lock:
                    if directory and key in drafts:
                        directory.install(drafts[key], *key)
                    self._forget(key)
                    self._names[key.user][key.name] = entry
                    self._keep(key, entry, buffer)
                stored.append(entry.described(key.name))
            if directory and drafts:
                directory.sync()
            return stored

    def delete(self, key: Key) -> None:
        directory = self._directory
        with self.changing([key]):
            with self._lock:
                on_disk = directory is not None and directory.holds(*key)
                if directory and on_disk:
                    directory.remove(*key)
                if not (self._forget(key) or on_disk):
                    raise _not_found(key)
            if directory and on_disk:
                directory.sync()

    def expire(self) -> None:
        """Delete the temporary names that have been unused for the length of the lease."""
        now = time.monotonic()
        with self._lock:
            while self._deadlines and next(iter(self._deadlines.values())) < now:
                self._forget(next(iter(self._deadlines)))

    def _use(self, key: Key) -> _Entry:
        entry = self._names[key.user].get(key.name)
        if entry is None:
            if self._directory and self._directory.holds(*key):
                with self._directory.reading(*key):  # It raises, with what is wrong.
                    raise DamagedError(f"the file of {quote(key.name)} is new; restart the server")
            raise _not_found(key)
        self._touch(key, entry)
        return entry

    def _touch(self, key: Key, entry: _Entry) -> None:
        if entry.temporary:
            self._deadlines[key] = time.monotonic() + self._lease
            self._deadlines.move_to_end(key)
        elif entry.buffer and self._directory:
            self._cached[key] = entry
            self._cached.move_to_end(key)

    def _keep(self, key: Key, entry: _Entry, buffer: Buffer) -> None:
        entry.buffer = buffer.share()
        self._touch(key, entry)

    def _forget(self, key: Key) -> bool:
        entry = self._names[key.user].pop(key.name, None)
        self._deadlines.pop(key, None)
        if entry:
            self._unload(key, entry)
        return entry is not None

    def _unload(self, key: Key, entry: _Entry) -> None:
        self._cached.pop(key, None)
        buffer, entry.buffer = entry.buffer, None
        if buffer:
            buffer.release()

    def _load(
        self, key: Key, entry: _Entry, load: Callable[[Spec, Device, Iterator[bytes]], Buffer]
    ) -> Buffer | None:
        """A share of the entry's data, or None if the name has changed since it was looked up."""
        with ExitStack() as opened:
            with self._lock:
                if self._names[key.user].get(key.name) is not entry:
                    return None
                assert self._directory is not None
                record, chunks = opened.enter_context(self._directory.reading(*key))
            if record.spec != entry.spec:
                raise DamagedError(f"the file of {quote(key.name)} has changed; restart the server")
            buffer = load(entry.spec, entry.device, chunks)
        with self._lock:
            if self._names[key.user].get(key.name) is entry:
                self._keep(key, entry, buffer)
        return buffer

    def _check_room(self, keys: Iterable[Key]) -> None:
        with self._lock:
            new = [key for key in keys if key.name not in self._names[key.user]]
            if new and len(self._names[new[0].user]) + len(new) > limits.MAX_NAMES:
                with about(quote(new[0].name)):
                    raise LimitError(f"the store is at its limit of {limits.MAX_NAMES} names")

    def _evict(self, account: Account, nbytes: int | None) -> None:
        """Unload tensors until `account` has room for `nbytes`; with None, all on its device."""
        with self._lock:
            # One that a session shares gives nothing back yet, but may spare it a copy on write.
            for shared in (False, True):
                for key, entry in list(self._cached.items()):
                    if nbytes is not None and account.has_room(nbytes):
                        return
                    assert entry.buffer is not None
                    helps = account.gains_from(entry.buffer.account, nbytes)
                    if helps and (shared or entry.buffer.owners == 1):
                        self._unload(key, entry)


def _not_found(key: Key) -> NotFoundError:
    return NotFoundError(f"there is no tensor named {quote(key.name)} in the store")
