"""A request's body as a blocking stream, for a worker thread."""

import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from http import HTTPStatus
from typing import IO

from starlette.requests import Request

from fartensor_formats import csv, gzipped
from fartensor_formats.reader import Reader, stream_of
from fartensor_protos import limits
from fartensor_protos.errors import Error, FormatError, LimitError, about, quote
from fartensor_protos.sizes import format_size
from fartensor_server.doors.rest.http.connection import Connection
from fartensor_server.doors.rest.http.problems import with_status
from fartensor_server.sessions.fairness import SHORT_TEXT_BYTES

_GZIP_TYPES = ("application/gzip", "application/x-gzip")
_CHARSET = re.compile(r';\s*charset="?([^\s";]+)', re.IGNORECASE)


class Body:
    """What the headers say of a body, and the way to its bytes."""

    def __init__(self, request: Request, check: Callable[[], None]) -> None:
        headers = request.headers
        self.media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        stated_charset = _CHARSET.search(headers.get("content-type", ""))
        self._charset = stated_charset and stated_charset[1]
        self.from_curl = headers.get("user-agent", "").startswith("curl/")
        stated = None if "transfer-encoding" in headers else headers.get("content-length")
        self.length = None if stated is None else int(stated or 0)
        """As it is sent, which may be compressed."""
        self._encoding = headers.get("content-encoding", "identity").strip().lower()
        is_sent = "transfer-encoding" in headers or bool(self.length)
        has_body = is_sent and request.method in ("PUT", "POST")
        self.connection = Connection(request.receive, has_body, check)

    @property
    def charset(self) -> str | None:
        """The encoding that Content-Type names."""
        with about("the charset in Content-Type"):
            return csv.Options(encoding=self._charset).encoding

    def open(self, limit: int, *, may_look_compressed: bool = False) -> Reader:
        """The content, decompressed. It is refused as soon as it is seen to pass `limit`."""
        if self._encoding not in ("identity", "gzip", "x-gzip"):
            error = FormatError(f"Content-Encoding {quote(self._encoding)} is not read; use gzip")
            raise with_status(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, error)
        if (self.length or 0) > limit:
            raise too_large(limit)
        sent = Reader(_capped(self.connection.read, limit), self.length)
        stated = self._encoding != "identity" or self.media_type in _GZIP_TYPES
        if stated or (not may_look_compressed and gzipped.is_gzipped(sent)):
            return Reader(_capped(gzipped.inflated(sent).read_some, limit))
        return sent

    def parsing(self, reader: Reader, turn: threading.Lock) -> AbstractContextManager[None]:
        """Around the parsing of its text. A user's long texts go one at a time."""
        is_long = len(reader.peek(SHORT_TEXT_BYTES + 1)) > SHORT_TEXT_BYTES
        return self.connection.in_turn(turn) if is_long else nullcontext()


def bounded(reader: Reader) -> Reader:
    """What is left of a body whose values have to be in memory before their shape is known."""
    if (reader.left or 0) > limits.MAX_TEXT_BYTES:
        raise too_large(limits.MAX_TEXT_BYTES)
    return Reader(_capped(reader.read_some, limits.MAX_TEXT_BYTES), reader.left)


def too_large(limit: int) -> Error:
    hint = "; send large data as .npy" if limit == limits.MAX_TEXT_BYTES else ""
    error = LimitError(f"the body, decompressed, passes its limit of {format_size(limit)}{hint}")
    return with_status(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, error)


def _capped(read: Callable[[int], bytes], limit: int) -> IO[bytes]:
    total = 0

    def counted(size: int) -> bytes:
        nonlocal total
        piece = read(size)
        if (total := total + len(piece)) > limit:
            raise too_large(limit)
        return piece

    return stream_of(counted)
