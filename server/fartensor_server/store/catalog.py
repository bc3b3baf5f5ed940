"""Which names there are, and which of their tensors are in memory.

A stored tensor shares a copy-on-write buffer with the sessions that put or got it. With a data
directory, that buffer is only a cache of the file. The directory is opened when a name first needs
it, which a generated name never does.
"""

import heapq
import secrets
import threading
import time
import unicodedata
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from fartensor_protos import limits
from fartensor_protos.errors import DamagedError, LimitError, NotFoundError, OutOfMemoryError, quote
from fartensor_protos.names import SEPARATOR, Stored, own_name, space_of, user_name
from fartensor_protos.sizes import format_size
from fartensor_protos.spec import Spec
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.memory.accounts import Account
from fartensor_server.memory.buffers import Buffer
from fartensor_server.memory.devices import Device, Devices
from fartensor_server.store import row_log, rows
from fartensor_server.store.directory import Census, Directory
from fartensor_server.store.file_format import Record
from fartensor_server.store.shares import Key, Shares
from fartensor_server.store.succession import Holding, Succession
from fartensor_server.store.turns import Turns
from fartensor_server.users.registry import OWNER, Users


class Value(NamedTuple):
    """One owner's share of a published buffer, which holds a whole tensor."""

    spec: Spec
    device: Device
    buffer: Buffer


@dataclass(slots=True, eq=False)
class _Entry:
    spec: Spec
    device: Device
    added: str
    """When its user was added."""
    buffer: Buffer | None = None
    temporary: bool = False
    version: str = field(default_factory=partial(secrets.token_hex, 8))
    loading: threading.Lock = field(default_factory=threading.Lock)
    """Held by whoever loads it, takes a share of its buffer, or changes its rows."""
    tail: row_log.Tail | None = None
    """Of its file, once rows have been written."""

    @property
    def disk_bytes(self) -> int:
        return 0 if self.temporary else self.spec.nbytes

    def described(self, name: str) -> Stored:
        return Stored(name, self.spec, self.device.name, self.temporary)


class Store:
    """Every user's names. Nothing is allocated, and no data is read or written, under its lock."""

    def __init__(
        self, devices: Devices, users: Users, lease: float, directory: Directory | None = None
    ) -> None:
        self._users = users
        self._devices = devices
        self._shares = Shares()
        self._disk_used: Counter[str] = Counter()
        """With what the writes in progress will add."""
        self._lease = lease
        self._unopened = directory
        self._directory: Directory | None = None
        self._lock = threading.Lock()
        # For opening, and for changing shares. It is taken after any turn, and before `_lock`.
        self._upkeep = threading.RLock()
        self._succession = Succession(users, self._holdings, self._upkeep)
        self._turns = Turns()
        self._names: defaultdict[str, dict[str, _Entry]] = defaultdict(dict)
        # Both have the least recently used first.
        self._cached: OrderedDict[Key, _Entry] = OrderedDict()
        self._deadlines: OrderedDict[Key, float] = OrderedDict()
        for present in devices.present:
            present.reclaim = self._evict

    def open(self) -> None:
        """Claim the directory and read its headers. After a refusal, the next call tries again."""
        if self._unopened is None:
            return
        with self._upkeep:
            if (directory := self._unopened) is None:
                return
            directory.claim()
            self._succession.expect_more()
            self._shares.load(directory)
            records = list(directory.records())
            by_name = {device.name: device for device in self._devices.present}
            with self._lock:
                for user, name, spec, device, added, _ in records:
                    place = by_name.get(device, self._devices.default)
                    self._names[user][name] = _Entry(spec, place, added)
                    self._disk_used[user] += spec.nbytes
                self._directory, self._unopened = directory, None

    def has_any(self, space: str) -> bool:
        """Whether any user has a name in this space. It does not open the directory."""
        with self._lock:
            names, unopened = [name for x in self._names.values() for name in x], self._unopened
        names += [record.name for record in unopened.records()] if unopened else []
        return any(space_of(name) == space for name in names)

    def watch(self, user: str) -> Callable[[], None]:
        """A check that raises once the user has been removed, even if the name is given again."""
        return partial(self._users.check_holder, user, self._users.get(user).added)

    def describe(self, key: Key) -> Stored:
        return self._find(key)[1].described(key.name)

    def version(self, key: Key) -> str:
        """It changes whenever the name gets a value, and with a restart."""
        return self._find(key)[1].version

    def page(
        self,
        user: str,
        after: str,
        prefix: str,
        limit: int,
        *,
        shared: bool = False,
        contains: str = "",
        space: str = "",
        most: int = limits.MAX_PAGE_NAMES,
    ) -> tuple[list[Stored], int]:
        """The first names past `after`, and how many more there are. This is no use of them."""
        self._admit(user, lasting=True)
        inherits = shared and user != OWNER and self._users.is_admin(user)
        with self._lock:
            entries = self._names[user].copy()
            if shared:
                keys = self._shares.readable_by(user)
                keys.update(Key(OWNER, name) for name in (self._names[OWNER] if inherits else ()))
                entries = {k.in_full: x for k in keys if (x := self._names[k.user].get(k.name))}
        entries = {
            name.replace(space, "", 1): x for name, x in entries.items() if space_of(name) == space
        }
        names = [name for name in entries if name > after and name.startswith(prefix)]
        if part := unicodedata.normalize("NFC", contains).casefold():
            names = [name for name in names if part in name.casefold()]
        first = heapq.nsmallest(min(limit, most), names)
        return [entries[name].described(name) for name in first], len(names) - len(first)

    def owners(self) -> set[str]:
        with self._lock:
            known, unopened = {user for user, x in self._names.items() if x}, self._unopened
        return known | _census(unopened).tensors.keys()

    def disk_used(self, user: str) -> int:
        with self._lock:
            used, unopened = self._disk_used[user], self._unopened
        return used + _census(unopened).nbytes[user]

    def readers(self, key: Key) -> list[str]:
        own_name(key.name)
        self._find(key)
        return sorted(self._shares.readers(key))

    def share(self, key: Key, reader: str, *, allowed: bool) -> None:
        """Let another user read one of the caller's names, or no longer."""
        reader = user_name(reader)
        own_name(key.name)
        with self.changing([key]), self._upkeep:
            entry = self._find(key)[1]
            readers, other = self._shares.readers(key), self._users.all.get(reader)
            if reader not in readers and (other is None or reader == key.user):
                raise NotFoundError(f"there is no other user named {quote(reader)}")
            if not allowed:
                self._unshare(key, reader)
            elif other:
                self._shares.set(key, {**readers, reader: other.added}, lasting=not entry.temporary)

    def totals(self, user: str) -> pb.Status.Store:
        """Like `owners` and `disk_used`, this is right without opening the directory."""
        with self._lock:
            entries, unopened = list(self._names[user].values()), self._unopened
            durable = bool(unopened or self._directory)
        unread = _census(unopened)
        return pb.Status.Store(
            durable=durable,
            tensors=len(entries) + unread.tensors[user],
            nbytes=sum(entry.spec.nbytes for entry in entries) + unread.nbytes[user],
            nbytes_loaded=sum(entry.spec.nbytes for entry in entries if entry.buffer),
        )

    def get(self, asked: Key, load: Callable[[Spec, Device, Iterator[bytes]], Buffer]) -> Value:
        """The name's value. If that is not in memory, `load` makes a buffer of its file's data."""
        while True:
            key, entry = self._find(asked)
            with entry.loading:
                with self._lock:
                    cached = entry.buffer if self._cached.get(key) is entry else None
                    if cached and not entry.device.backend.is_intact(cached.array):
                        self._unload(key, entry)
                    if entry.buffer:
                        return Value(entry.spec, entry.device, entry.buffer.share())
                if buffer := self._load(key, entry, load, keep=key.user == asked.user):
                    return Value(entry.spec, entry.device, buffer)

    def changing(self, keys: Iterable[Key]) -> AbstractContextManager[None]:
        """Keep other threads from changing these names, as from a read to the write after it."""
        return self._turns.at(keys)

    def put(self, values: Mapping[Key, Value], temporary: Iterable[Key] = ()) -> list[Stored]:
        """Store all of a user's values, and return once that lasts. The caller keeps its shares."""
        if not values:
            return []
        temporary = set(temporary)
        (user,) = {key.user for key in values}
        added = self._users.get(user).added
        self._admit(user, lasting=not temporary.issuperset(values))
        directory = self._directory
        with self.changing(values), ExitStack() as drafting:
            specs = {key: value.spec for key, value in values.items()}
            self._reserve(user, specs, temporary, drafting)
            drafts = {
                key: drafting.enter_context(
                    directory.draft(
                        Record(*key, spec, device.name, added),
                        device.backend.copy_out(buffer.array) if spec.size else (),
                    )
                )
                for key, (spec, device, buffer) in values.items()
                if directory and key not in temporary
            }
            self._users.check_holder(user, added)
            stored = []
            with directory.committing(drafts) if directory else nullcontext():
                for key, (spec, device, buffer) in values.items():
                    entry = _Entry(spec, device, added, temporary=key in temporary)
                    with self._lock:
                        if directory and key in drafts:
                            directory.install(drafts[key], *key)
                        self._enter(key, entry, buffer)
                    stored.append(entry.described(key.name))
                if directory and drafts:
                    directory.sync()
            return stored

    def change_rows(
        self,
        key: Key,
        values: Value,
        words: Sequence[int] | None,
        make: Callable[[Spec, Device, Iterable[bytes | memoryview]], Buffer],
        wait: Callable[[Device], None],
    ) -> Stored:
        """Write rows, as `rows.planned` takes them, and return once that lasts.

        The tensor need not be in memory. If only memory has it, `make` gives a buffer for a copy.
        `wait` returns once what this thread has copied to a device is there.
        """
        own_name(key.name)
        self._find(key)

        def data() -> Iterable[bytes | memoryview]:
            return values.device.backend.copy_out(values.buffer.array) if values.spec.size else ()

        with self.changing([key]), ExitStack() as held:
            _, old = self._find(key)
            spec, runs = rows.planned(old.spec, values.spec, words)
            self._reserve(key.user, {key: spec}, {key} if old.temporary else set(), held)
            held.enter_context(old.loading)
            entry = _Entry(spec, old.device, old.added, temporary=old.temporary)
            if directory := None if old.temporary else self._directory:
                record = Record(*key, spec, "", tail=self._tail(directory, key, old))
                entry.tail = directory.change_rows(record, runs, data())
            with self._lock:
                buffer = old.buffer and old.buffer.share()
                has_readers = bool(buffer and buffer.owners > 2)
            if buffer:
                held.callback(buffer.release)
            backend = old.device.backend
            if buffer and (has_readers or spec != old.spec):
                if directory:
                    buffer = None
                else:
                    before = backend.copy_out(buffer.array) if old.spec.size else ()
                    buffer = make(spec, old.device, before)
                    held.callback(buffer.release)
            patched = None
            try:
                if buffer:
                    for offset, piece in row_log.placed(runs, data()):
                        backend.copy_in(buffer.array, offset, piece)
                    wait(old.device)
                patched = buffer
            finally:
                if directory or patched:
                    with self._lock:
                        if self._names[key.user].get(key.name) is old:
                            self._enter(key, entry, patched)
            return entry.described(key.name)

    def delete(self, key: Key) -> None:
        own_name(key.name)
        self._admit(key.user, lasting=not self._is_temporary(key))
        directory = self._directory
        with self.changing([key]):
            # First, or a crash could leave readers for a later tensor of this name.
            with self._upkeep:
                self._shares.set(key, {}, lasting=True)
            with self._lock:
                on_disk = directory is not None and directory.holds(*key)
                if directory and on_disk:
                    directory.remove(*key)
                if not (self._forget(key) or on_disk):
                    raise _not_found(key)
            if directory and on_disk:
                directory.sync()

    def expire(self) -> None:
        """Delete the temporary names that have been unused for the lease, and what admins ask."""
        self._succession.review()
        now = time.monotonic()
        with self._lock:
            while self._deadlines and next(iter(self._deadlines.values())) < now:
                key = next(iter(self._deadlines))
                self._forget(key)
                self._shares.set(key, {}, lasting=False)

    def _tail(self, directory: Directory, key: Key, entry: _Entry) -> row_log.Tail | None:
        """Where the next change goes. A log that has grown too long is applied first."""
        if entry.tail and not entry.tail.is_too_long(entry.spec):
            return entry.tail
        entry.tail = None
        with directory.reading(*key) as (record, _):
            if record.spec != entry.spec:
                raise _changed(key)
        if record.tail and record.tail.is_too_long(entry.spec):
            directory.compact(*key)
            return self._tail(directory, key, entry)
        return record.tail

    def _enter(self, key: Key, entry: _Entry, buffer: Buffer | None) -> None:
        self._forget(key)
        self._names[key.user][key.name] = entry
        self._disk_used[key.user] += entry.disk_bytes
        if buffer:
            self._keep(key, entry, buffer)

    def _admit(self, user: str, *, lasting: bool) -> None:
        """Every use of a name begins here."""
        if lasting:
            self.open()
        self._succession.admit(user)

    def _is_temporary(self, key: Key) -> bool:
        return key in self._deadlines

    def _holdings(self) -> Iterator[Holding]:
        with self._lock:
            names = {user: entries.copy() for user, entries in self._names.items()}
        for user, entries in names.items():
            for name, entry in entries.items():
                yield Holding(user, entry.added, partial(self._discard, Key(user, name), entry))
        for key, readers in self._shares.all().items():
            for reader, added in readers.items():
                yield Holding(reader, added, partial(self._unshare, key, reader))

    def _discard(self, key: Key, entry: _Entry) -> None:
        """Nothing is synced: if a crash brings the file back, it is discarded again."""
        self._shares.set(key, {}, lasting=True)
        with self._lock:
            if self._names[key.user].get(key.name) is entry:
                if self._directory:
                    self._directory.remove(*key)
                self._forget(key)

    def _unshare(self, key: Key, reader: str) -> None:
        others = {x: added for x, added in self._shares.readers(key).items() if x != reader}
        self._shares.set(key, others, lasting=not self._is_temporary(key))

    def _find(self, asked: Key) -> tuple[Key, _Entry]:
        """What a user's name stands for. One that is not shared with them is simply not found."""
        owner, _, name = asked.name.rpartition(SEPARATOR)
        key = Key(owner or asked.user, name)
        self._admit(asked.user, lasting=not self._is_temporary(key))
        inherited = key.user == OWNER and self._users.is_admin(asked.user)
        if key.user == asked.user or asked.user in self._shares.readers(key) or inherited:
            with self._lock:
                if entry := self._names[key.user].get(key.name):
                    self._touch(key, entry)
                    return key, entry
                if self._directory and self._directory.holds(*key):
                    with self._directory.reading(*key):  # It raises, with what is wrong.
                        raise DamagedError(f"the file of {quote(name)} is new; restart the server")
        raise _not_found(asked)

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
            self._disk_used[key.user] -= entry.disk_bytes
            self._unload(key, entry)
        return entry is not None

    def _unload(self, key: Key, entry: _Entry) -> None:
        self._cached.pop(key, None)
        buffer, entry.buffer = entry.buffer, None
        if buffer:
            buffer.release()

    def _load(
        self,
        key: Key,
        entry: _Entry,
        load: Callable[[Spec, Device, Iterator[bytes]], Buffer],
        *,
        keep: bool,
    ) -> Buffer | None:
        """A share of the entry's data, or None if the name has changed since it was looked up."""
        with ExitStack() as opened:
            with self._lock:
                if self._names[key.user].get(key.name) is not entry:
                    return None
                assert self._directory is not None
                record, chunks = opened.enter_context(self._directory.reading(*key))
            if record.spec != entry.spec:
                raise _changed(key)
            buffer = load(entry.spec, entry.device, chunks)
        with self._lock:
            if keep and self._names[key.user].get(key.name) is entry:
                self._keep(key, entry, buffer)
        return buffer

    def _reserve(
        self, user: str, values: Mapping[Key, Spec], temporary: set[Key], undo: ExitStack
    ) -> None:
        """Hold the room that the values will add, against writes of the user's other names."""
        quota = self._users.get(user).disk
        with self._lock:
            names, used = self._names[user], self._disk_used[user]
            old = [names[key.name] for key in values if key.name in names]
            if len(names) + len(values) - len(old) > limits.MAX_NAMES:
                raise LimitError(f"{user} is at the limit of {limits.MAX_NAMES} stored names")
            asked = sum(x.nbytes for key, x in values.items() if key not in temporary)
            more = max(asked - sum(entry.disk_bytes for entry in old), 0)
            if more and quota is not None and used + more > quota:
                raise OutOfMemoryError(
                    f"storing {quote(next(iter(values)).name)} needs {format_size(more)}, but "
                    f"{user} has {format_size(used)} stored of a quota of {format_size(quota)}"
                )
            self._disk_used[user] += more
        undo.callback(self._unreserve, user, more)

    def _unreserve(self, user: str, nbytes: int) -> None:
        with self._lock:
            self._disk_used[user] -= nbytes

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


def _census(unopened: Directory | None) -> Census:
    return unopened.census() if unopened else Census(Counter(), Counter())


def _not_found(key: Key) -> NotFoundError:
    if space := space_of(key.name):
        return NotFoundError(f"there is no {space[:-1]} named {quote(key.name.replace(space, ''))}")
    return NotFoundError(f"there is no tensor named {quote(key.name)} in the store")


def _changed(key: Key) -> DamagedError:
    return DamagedError(f"the file of {quote(key.name)} has changed; restart the server")
