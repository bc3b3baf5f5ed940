"""The data directory: one file for each name, which is replaced by a rename, or added to."""

import errno
import hashlib
import logging
import os
import secrets
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import orjson
from filelock import FileLock, Timeout

from fartensor_protos.errors import (
    DamagedError,
    DiskError,
    Error,
    FormatError,
    UnavailableError,
    UnsupportedError,
    quote,
)
from fartensor_server.store import file_format, places, row_log
from fartensor_server.store.file_format import Record

_log = logging.getLogger(__name__)

_Key = TypeVar("_Key", bound=tuple[str, str])

_TENSORS, _DRAFTS, _SHARES = "tensors", "drafts", "shares"
_WAYS_OUT = (
    "start this server with --data-dir to choose another directory, or with --no-persist to keep "
    "its store in memory (for the embedded server, set FARTENSOR_DATA_DIR or "
    "FARTENSOR_NO_PERSIST=1)"
)


class Census(NamedTuple):
    """What is stored, by user."""

    tensors: Counter[str]
    nbytes: Counter[str]


class Directory:
    """The one that was chosen, or else the user's own. To change it, a process must `claim` it."""

    def __init__(self, chosen: Path | None = None) -> None:
        self._chosen = chosen
        self._held: object = None
        self._counted: tuple[int, Census] | None = None

    @cached_property
    def root(self) -> Path:
        return self._chosen or places.data_directory()

    def claim(self) -> None:
        """Make it if need be, and have it until the process ends. A failure holds nothing."""
        if self._held:
            return
        called = "--data-dir" if self._chosen else "the data directory"
        try:
            called += f" {str(self.root)!r}"
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The system lets go of the lock when the process ends, however it ends.
            lock = FileLock(self.root / "lock", timeout=0, thread_local=False)
            with lock:
                self._prepare()
                self._held = lock.acquire()
        except Timeout:
            raise UnavailableError(
                f"another server is using {called}; end that one, or {_WAYS_OUT}"
            ) from None
        except OSError as error:
            raise UnavailableError(f"cannot use {called}: {error.strerror}; {_WAYS_OUT}") from None

    def _prepare(self) -> None:
        for folder in (_TENSORS, _DRAFTS, _SHARES):
            (self.root / folder).mkdir(mode=0o700, exist_ok=True)
        for commit in (self.root / _DRAFTS).glob("*.commit"):
            for line in commit.read_text().splitlines():
                draft, target = line.split()
                with suppress(FileNotFoundError):  # It was installed before the crash.
                    (self.root / _DRAFTS / draft).replace(self.root / _TENSORS / target)
            _sync_folder(self.root / _TENSORS)
            commit.unlink()
        for abandoned in (self.root / _DRAFTS).glob("*.draft"):
            abandoned.unlink()
        _sync_folder(self.root)
        with suppress(PermissionError):  # Then it was not this process that made `root`.
            _sync_folder(self.root.absolute().parent)

    def census(self) -> Census:
        """This needs no claim, and reads the headers again only if a file has changed."""
        census = Census(Counter(), Counter())
        with suppress(OSError):
            changed = (self.root / _TENSORS).stat().st_mtime_ns
            if self._counted and self._counted[0] == changed:
                return self._counted[1]
            for record in self.records():
                census.tensors[record.user] += 1
                census.nbytes[record.user] += record.spec.nbytes
            self._counted = changed, census
        return census

    def records(self) -> Iterator[Record]:
        """What the files' headers say. One that cannot be read is logged, and left where it is."""
        for path in (self.root / _TENSORS).glob("*.safetensors"):
            try:
                with path.open("rb") as file:
                    record, _ = self._read(file, path)
                yield record
            except (Error, OSError) as error:
                _log.warning("cannot read %s: %s", path, error)

    def shares(self) -> Iterator[tuple[str, str, dict[str, str]]]:
        """Each shared name's owner, the name, and its readers, with when each was added.

        A damaged file lets nobody read.
        """
        for path in (self.root / _SHARES).glob("*.json"):
            try:
                match orjson.loads(path.read_bytes()):
                    case {
                        "version": 1,
                        "user": str(user),
                        "name": str(name),
                        "readers": [*readers],
                    } as document if isinstance(added := document.get("added", {}), dict):
                        if self._path(user, name).stem == path.stem and self.holds(user, name):
                            yield user, name, {x: str(added.get(x, "")) for x in map(str, readers)}
                            continue
                raise ValueError("it does not describe a stored tensor's readers")
            except (OSError, ValueError) as error:
                _log.warning("cannot read %s: %s", path, error)

    def set_readers(self, user: str, name: str, readers: Mapping[str, str]) -> None:
        """Return once the change will last."""
        path = self.root / _SHARES / f"{self._path(user, name).stem}.json"
        document = {"version": 1, "user": user, "name": name, "readers": sorted(readers)}
        if added := {reader: when for reader, when in readers.items() if when}:
            document["added"] = added
        action = f"change who may read {quote(name)}"
        with _writing(action):
            if readers:
                text = orjson.dumps(document)
                with self._drafting(action, lambda file: file.write(text)) as draft:
                    draft.replace(path)
            else:
                path.unlink(missing_ok=True)
            _sync_folder(self.root / _SHARES)

    def holds(self, user: str, name: str) -> bool:
        return os.path.lexists(self._path(user, name))

    @contextmanager
    def reading(self, user: str, name: str) -> Iterator[tuple[Record, Iterator[bytes]]]:
        """A name's record and data. A later write does not change what this gives."""
        path = self._path(user, name)

        def guarded(chunks: Iterator[bytes]) -> Iterator[bytes]:
            with _blaming(path, name):
                yield from chunks

        with _blaming(path, name):
            file = path.open("rb")
        with file:
            with _blaming(path, name):
                record, chunks = self._read(file, path)
            yield record, guarded(chunks)

    def draft(
        self, record: Record, chunks: Iterable[bytes | memoryview]
    ) -> AbstractContextManager[Path]:
        """A complete file on the disk, which is removed afterwards unless it was installed."""
        action = f"store {quote(record.name)}"
        return self._drafting(action, lambda file: file_format.write(file, record, chunks))

    @contextmanager
    def _drafting(self, action: str, write: Callable[[IO[bytes]], object]) -> Iterator[Path]:
        path = self.root / _DRAFTS / f"{secrets.token_hex(16)}.draft"
        try:
            with _writing(action), path.open("xb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            yield path
        finally:
            with suppress(OSError):
                path.unlink()

    @contextmanager
    def committing(self, drafts: Mapping[_Key, Path]) -> Iterator[None]:
        """The block that installs these. If a crash cuts it short, the next claim finishes it."""
        if len(drafts) < 2:
            yield
            return
        action, folder = "store the names", self.root / _DRAFTS
        text = "".join(f"{x.name} {self._path(*key).name}\n" for key, x in drafts.items())
        with self._drafting(action, lambda file: file.write(text.encode())) as draft:
            commit = draft.with_suffix(".commit")
            try:
                with _writing(action):
                    _sync_folder(folder)
                    draft.replace(commit)
                    _sync_folder(folder)
                yield
            finally:
                with suppress(OSError):
                    commit.unlink()

    def change_rows(
        self, record: Record, runs: row_log.Runs, chunks: Iterable[bytes | memoryview]
    ) -> row_log.Tail:
        """Add a change to a file's log. The record has the old tail, and the new spec."""
        assert record.tail is not None
        path = self._path(record.user, record.name)
        with _writing(f"change {quote(record.name)}"), path.open("r+b") as file:
            return row_log.append(file, record.tail, record.spec.shape[0], runs, chunks)

    def compact(self, user: str, name: str) -> None:
        """Write a file anew, with its log applied."""
        with ExitStack() as stack:
            with self.reading(user, name) as (record, chunks):
                draft = stack.enter_context(self.draft(record, chunks))
            self.install(draft, user, name)
        self.sync()

    def install(self, draft: Path, user: str, name: str) -> None:
        """Make a draft the name's file. That lasts once `sync` has returned."""
        with _writing(f"store {quote(name)}"):
            draft.replace(self._path(user, name))

    def remove(self, user: str, name: str) -> None:
        """Remove the name's file. That lasts once `sync` has returned."""
        with _writing(f"delete {quote(name)}"):
            self._path(user, name).unlink(missing_ok=True)

    def sync(self) -> None:
        with _writing("make the change last"):
            _sync_folder(self.root / _TENSORS)

    def _path(self, user: str, name: str) -> Path:
        digest = hashlib.sha256(f"{user}:{name}".encode(errors="replace")).hexdigest()
        return self.root / _TENSORS / f"{digest}.safetensors"

    def _read(self, file: IO[bytes], path: Path) -> tuple[Record, Iterator[bytes]]:
        record, chunks = file_format.read(file)
        if self._path(record.user, record.name) != path:
            raise FormatError("its header has another name")
        return record, chunks


def _sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _blaming(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except (Error, OSError) as error:
        reason = error if isinstance(error, Error) else error.strerror
        _log.error("cannot read %s: %s", path, reason)
        later = isinstance(error, UnsupportedError)
        raise DamagedError(
            f"the file of {quote(name)} is damaged or cannot be read: {reason}; "
            + ("upgrade the server" if later else "store the name again, or delete it")
        ) from None


@contextmanager
def _writing(action: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise  # Some of ours are also an `OSError`.
    except OSError as error:
        _log.error("cannot %s: %s", action, error)
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        state = "is full" if full else "has failed"
        raise DiskError(f"cannot {action}: the server's disk {state} ({error.strerror})") from None
