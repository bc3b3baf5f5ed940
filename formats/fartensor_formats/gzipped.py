"""Reading through gzip compression."""

import gzip
import zlib

from fartensor_formats.reader import Reader, stream_of
from fartensor_protos.errors import FormatError


def is_gzipped(reader: Reader) -> bool:
    # A safetensors file may start with the same three bytes, as the length of its header.
    head = reader.peek(9)
    return head.startswith(b"\x1f\x8b\x08") and head[8:] != b"{"


def inflated(reader: Reader) -> Reader:
    """A reader of what is compressed in the rest of `reader`."""
    file = gzip.GzipFile(fileobj=stream_of(reader.read_some), mode="rb")

    def read(size: int) -> bytes:
        try:
            data = file.read(size)
            file.peek(1)  # The checksum is tested only by a read past the last byte.
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(f"its gzip compression is damaged or truncated: {error}") from None
        return data

    return Reader(stream_of(read))
