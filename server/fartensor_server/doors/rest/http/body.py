"""A request's body as a blocking stream, for a worker thread."""

import asyncio
import re
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from http import HTTPStatus
from typing import IO

import anyio
from starlette.requests import Request

from fartensor_formats import csv, gzipped
from fartensor_formats.reader import Reader, stream_of
from fartensor_protos import limits
from fartensor_protos.errors import Error, FormatError, LimitError, ProtocolError, about, quote
from fartensor_protos.sizes import format_size
from fartensor_server.doors.rest.http.problems import with_status

TRIP_BYTES = 4 * limits.MIB
"""How much data passes between a thread and the event loop at once."""

_GZIP_TYPES = ("application/gzip", "application/x-gzip")
_CHARSET = re.compile(r';\s*charset="?([^\s";]+)', re.IGNORECASE)


class Body:
    """What the headers say of a body, and the way to its bytes."""

    def __init__(self, request: Request, check_caller: Callable[[], None]) -> None:
        headers = request.headers
        self.media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        stated_charset = _CHARSET.search(headers.get("content-type", ""))
        self._charset = stated_charset and stated_charset[1]
        self.from_curl = headers.get("user-agent", "").startswith("curl/")
        stated = None if "transfer-encoding" in headers else headers.get("content-length")
        self.length = None if stated is None else int(stated or 0)
        """As it is sent, which may be compressed."""
        self._encoding = headers.get("content-encoding", "identity").strip().lower()
        self._received = _Received(request, check_caller)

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
        sent = Reader(_capped(self._received.read, limit), self.length)
        stated = self._encoding != "identity" or self.media_type in _GZIP_TYPES
        if stated or (not may_look_compressed and gzipped.is_gzipped(sent)):
            return Reader(_capped(gzipped.inflated(sent).read_some, limit))
        return sent

    def close(self) -> None:
        self._received.close()


def read_whole(reader: Reader) -> bytes:
    """All that is left of a body whose format has to be in memory to be read."""
    limit = limits.MAX_TEXT_BYTES
    if (reader.left or 0) > limit or len(text := reader.peek(limit + 1)) > limit:
        raise too_large(limit)
    return text


def too_large(limit: int) -> Error:
    hint = "; send large data as .npy" if limit == limits.MAX_TEXT_BYTES else ""
    error = LimitError(f"the body, decompressed, passes its limit of {format_size(limit)}{hint}")
    return with_status(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, error)


class _Received:
    """The bytes on the connection. The event loop gathers the next while these are being read."""

    def __init__(self, request: Request, check_caller: Callable[[], None]) -> None:
        self._receive = request.receive
        self._check_caller = check_caller
        self._loop = asyncio.get_running_loop()
        self._pieces: deque[bytes] = deque()
        self._coming: Future[list[bytes]] | None = None
        self._more = True

    def read(self, size: int) -> bytes:
        if not self._pieces and (self._coming or self._more):
            self._pieces += (self._coming or self._ask()).result()
            self._check_caller()
            self._coming = self._ask() if self._more else None
        if not self._pieces:
            return b""
        piece = self._pieces.popleft()
        if len(piece) > size:
            self._pieces.appendleft(piece[size:])
        return piece[:size]

    def close(self) -> None:
        if self._coming:
            self._coming.cancel()

    def _ask(self) -> Future[list[bytes]]:
        return asyncio.run_coroutine_threadsafe(self._gather(), self._loop)

    async def _gather(self) -> list[bytes]:
        pieces, size = [], 0
        with anyio.move_on_after(limits.MAX_SILENCE_SECONDS):
            while size < TRIP_BYTES and self._more:
                message = await self._receive()
                if message["type"] != "http.request":
                    break
                self._more = message.get("more_body", False)
                if piece := message.get("body"):
                    pieces.append(piece)
                    size += len(piece)
        if self._more and not pieces:
            error = ProtocolError("the body stopped coming before its end")
            raise with_status(HTTPStatus.REQUEST_TIMEOUT, error)
        return pieces


def _capped(read: Callable[[int], bytes], limit: int) -> IO[bytes]:
    total = 0

    def counted(size: int) -> bytes:
        nonlocal total
        piece = read(size)
        if (total := total + len(piece)) > limit:
            raise too_large(limit)
        return piece

    return stream_of(counted)
