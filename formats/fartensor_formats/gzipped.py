"""Reading through gzip compression."""

import gzip
import io
import zlib
from typing import IO, cast

from fartensor_formats.reader import Reader
from fartensor_protos.errors import FormatError


def is_gzipped(reader: Reader) -> bool:
    # A safetensors file may start with the same three bytes, as the length of its header.
    head = reader.peek(9)
    return head.startswith(b"\x1f\x8b\x08") and head[8:] != b"{"


def inflated(reader: Reader) -> Reader:
    """A reader of what is compressed in the rest of `reader`."""
    return Reader(cast(IO[bytes], _Inflating(reader)))


class _Rest(io.RawIOBase):
    """A `Reader` as a stream again, with the bytes that it has peeked at."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def read(self, size: int = -1, /) -> bytes:
        return self._reader.read_some(size)


class _Inflating:
    def __init__(self, reader: Reader) -> None:
        self._file = gzip.GzipFile(fileobj=_Rest(reader), mode="rb")

    def read(self, size: int) -> bytes:
        try:
            data = self._file.read(size)
            self._file.peek(1)  # The checksum is tested only by a read past the last byte.
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(f"its gzip compression is damaged or truncated: {error}") from None
        return data
