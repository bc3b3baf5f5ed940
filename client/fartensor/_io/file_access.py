"""Paths and file objects, as streams."""

import errno
import io
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import IO, TypeAlias

from fartensor_protos.errors import ArgumentError

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
File: TypeAlias = Path | IO[bytes]

PATH_TYPES = (str, bytes, os.PathLike)


def name_of(file: File) -> str:
    """A path, or the one that a file object was opened with, or else its type in brackets."""
    name = file if isinstance(file, PATH_TYPES) else getattr(file, "name", None)
    return os.fsdecode(name) if isinstance(name, PATH_TYPES) else f"<{type(file).__name__}>"


def reading(file: File) -> AbstractContextManager[IO[bytes]]:
    """A stream, which is closed afterwards only if it was opened here."""
    if isinstance(file, PATH_TYPES):
        return open(file, "rb")
    _check_binary(file, "read")
    return nullcontext(file)


def size_left(stream: IO[bytes]) -> int | None:
    """The bytes after the stream's position, if that is cheap to learn. For gzip it is not."""
    if not (isinstance(stream, io.BufferedReader | io.FileIO | io.BytesIO) and stream.seekable()):
        return None
    position = stream.tell()
    end = stream.seek(0, os.SEEK_END)
    stream.seek(position)
    return max(end - position, 0)


def writing(file: File) -> AbstractContextManager[IO[bytes]]:
    """A stream that takes each write whole, and has raised any I/O error by the block's end."""
    if not isinstance(file, PATH_TYPES):
        _check_binary(file, "write")
        return _flushing(file)
    if os.path.exists(file) and not os.path.isfile(file):
        return open(file, "wb")  # A pipe or a device must stay one.
    return _replacing(os.fsdecode(file))


def _check_binary(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise ArgumentError("file must be a path, or a file object in binary mode")


@contextmanager
def _flushing(file: IO[bytes]) -> Iterator[IO[bytes]]:
    if isinstance(file, io.RawIOBase):  # Its `write` may take only a part.
        buffered = io.BufferedWriter(file)
        try:
            yield buffered
        finally:
            buffered.detach()
    else:
        yield file
        if hasattr(file, "flush"):
            file.flush()


@contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once it is complete and on disk."""
    target = os.path.realpath(path)  # A symbolic link stays one.
    exists = os.path.exists(target)
    if exists and not os.access(target, os.W_OK):  # A rename would not ask.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    draft = os.path.join(os.path.dirname(target), f".fartensor-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as stream:
            if exists:
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, path) from None  # Not the draft's name.
        raise
