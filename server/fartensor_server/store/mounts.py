"""The places that `--mount` offers, read-only. No path leads out of one."""

import errno
import logging
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple, cast
from urllib.parse import unquote

from fartensor_formats.parts.sources import Files, library
from fartensor_protos import limits
from fartensor_protos.errors import (
    ArgumentError,
    AuthError,
    Error,
    FormatError,
    LimitError,
    NotFoundError,
    quote,
)
from fartensor_protos.names import new_name, user_name

_log = logging.getLogger(__name__)

_READ_AHEAD_BYTES = 256 * limits.KIB


class Mount(NamedTuple):
    name: str
    users: frozenset[str]
    """With none, it is for all."""
    files: Files


class Mounts:
    def __init__(self, flags: Iterable[str] = ()) -> None:
        """Each flag is `NAME=PLACE`, or `NAME:USER,USER=PLACE`."""
        self._mounts: dict[str, Mount] = {}
        for mount in map(_parsed, flags):
            if self._mounts.setdefault(mount.name, mount) is not mount:
                raise ArgumentError(f"two mounts are named {quote(mount.name)}")

    def find(self, user: str, path: str) -> tuple[Files, str]:
        """A mount's files, and the path among them. One that is not for the user is not found."""
        name, *rest = _parts(path) or [""]
        if name not in (offered := self._offered(user)):
            raise NotFoundError(f"there is no mount {quote(name)}; there are {quote(offered)}")
        return self._mounts[name].files, "/".join(rest)

    def listdir(self, user: str, path: str) -> list[str]:
        """With no path, the mounts."""
        if not _parts(path):
            return [f"{name}/" for name in self._offered(user)]
        files, inner = self.find(user, path)
        with translating():
            entries = files.listdir(inner)
        if sum(len(x.encode()) + 8 for x in entries) > limits.MAX_LISTING_BYTES:
            raise LimitError(f"its names take more than {limits.MAX_LISTING_BYTES} bytes")
        return entries

    def _offered(self, user: str) -> list[str]:
        return sorted(x.name for x in self._mounts.values() if user in x.users or not x.users)


@contextmanager
def translating() -> Iterator[None]:
    """The system's errors, without the server's own paths."""
    try:
        yield
    except Error:
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError("there is no such file or folder") from None
    except OSError as error:
        raise FormatError(f"the server cannot read it: {error.strerror or 'see its log'}") from None


class _Place:
    def shard(self, index: str, name: str) -> str:
        if name.startswith("/"):
            raise _outside()
        return posixpath.join(posixpath.dirname(index), name)


class _Folder(_Place):
    """A symbolic link is followed only if it ends within the folder."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    def open(self, path: str) -> IO[bytes]:
        with self._descriptor(path) as descriptor:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise FormatError("it is not a regular file")
            return os.fdopen(os.dup(descriptor), "rb")

    def is_folder(self, path: str) -> bool:
        with self._descriptor(path) as descriptor:
            return stat.S_ISDIR(os.fstat(descriptor).st_mode)

    def listdir(self, path: str) -> list[str]:
        def is_folder(entry: os.DirEntry[str]) -> bool:
            try:
                return (
                    self.is_folder(f"{path}/{entry.name}") if entry.is_symlink() else entry.is_dir()
                )
            except (Error, OSError):
                return False

        with self._descriptor(path) as descriptor, os.scandir(descriptor) as entries:
            return _listing(x.name + "/" * is_folder(x) for x in entries)

    @contextmanager
    def _descriptor(self, path: str) -> Iterator[int]:
        real = Path(os.path.realpath(self._root.joinpath(*_parts(path))))
        if not real.is_relative_to(self._root):
            raise _outside()
        descriptor = os.open(self._root, os.O_RDONLY)
        try:
            # Part by part, so that a link which is made after that check is not followed. Without
            # O_NONBLOCK, a named pipe would wait for a writer.
            for part in real.relative_to(self._root).parts:
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                parent, descriptor = descriptor, os.open(part, flags, dir_fd=descriptor)
                os.close(parent)
            yield descriptor
        finally:
            os.close(descriptor)


class _Remote(_Place):
    """What an fsspec URL names."""

    def __init__(self, system: Any, root: str) -> None:
        self._system, self._root = system, root.rstrip("/")

    def open(self, path: str) -> IO[bytes]:
        with self._asking(path) as place:
            return cast(IO[bytes], self._system.open(place, "rb", block_size=_READ_AHEAD_BYTES))

    def is_folder(self, path: str) -> bool:
        with self._asking(path) as place:
            return bool(self._system.info(place)["type"] == "directory")

    def listdir(self, path: str) -> list[str]:
        if not self.is_folder(path):
            raise NotADirectoryError
        with self._asking(path) as place:
            found = {x["name"].rstrip("/"): x["type"] for x in self._system.ls(place, detail=True)}
            found.pop(place, None)
        return _listing(posixpath.basename(x) + "/" * (found[x] == "directory") for x in found)

    @contextmanager
    def _asking(self, path: str) -> Iterator[str]:
        _parts(unquote(path))  # A web server would decode it.
        if "?" in path:
            raise ArgumentError("a path in this mount cannot have '?'")
        try:
            yield "/".join([self._root, *_parts(path)])
        except (Error, FileNotFoundError):
            raise
        except Exception as error:  # Its text may have addresses and the names of keys.
            _log.warning("cannot read %s in %s: %r", quote(path), self._root, error)
            raise OSError(errno.EIO, f"{type(error).__name__}; its log has the details") from None


def _parsed(flag: str) -> Mount:
    left, _, place = flag.partition("=")
    name, is_limited, users = left.partition(":")
    if not place:
        raise ArgumentError(f"{quote(flag)} is not NAME=PLACE, or NAME:USER,USER=PLACE")
    allowed = frozenset(map(user_name, users.split(",") if is_limited else ()))
    return Mount(new_name(name), allowed, _files_at(place))


def _files_at(place: str) -> Files:
    if "://" in place:
        fsspec = library("fsspec", "a URL")
        try:
            system, root = fsspec.url_to_fs(place, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise ArgumentError(f"cannot mount a {place.partition(':')[0]} URL: {error}") from None
        if not getattr(system, "local_file", False):
            return _Remote(system, root)
        place = root
    if not (folder := Path(place).expanduser()).is_dir():
        raise ArgumentError(f"cannot mount {quote(place)}: it is not a folder")
    return _Folder(folder)


def _parts(path: str) -> Sequence[str]:
    if len(path) > limits.MAX_PATH_LENGTH:
        raise LimitError(f"a path has at most {limits.MAX_PATH_LENGTH} characters")
    if ".." in path.replace("\\", "/").split("/") or "\0" in path:
        raise _outside()
    return [part for part in path.split("/") if part not in ("", ".")]


def _listing(entries: Iterable[str]) -> list[str]:
    found = list(islice(entries, limits.MAX_FOLDER_ENTRIES + 1))
    if len(found) > limits.MAX_FOLDER_ENTRIES:
        raise LimitError(f"it has more than {limits.MAX_FOLDER_ENTRIES} entries")
    return sorted(x.encode(errors="replace").decode() for x in found)


def _outside() -> AuthError:
    return AuthError("it leads outside its mount, or has '..' in it")
