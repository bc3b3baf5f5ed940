"""What stands between a connection and the routes."""

import time
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

import anyio
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fartensor_protos.errors import AuthError, quote
from fartensor_protos.rpc import is_loopback, join_address
from fartensor_server import metrics
from fartensor_server.doors.rest.http.problems import problem
from fartensor_server.users import access_log

_LINGER_SECONDS = 10.0


class LocalOnly:
    """With no token, any web page could have the user's browser call the server. This refuses it.

    A foreign `Origin` is a page's own request. A foreign `Host` is a name rebound to loopback.
    """

    def __init__(self, app: ASGIApp, origins: Collection[str]) -> None:
        self._app, self._origins = app, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        allowed = f"{scope['scheme']}://{host.lower()}", *self._origins
        if not _is_local(host):
            foreign = f"Host {quote(host)}"
        elif origin is not None and origin.lower() not in allowed:
            foreign = f"Origin {quote(origin)}"
        else:
            return await self._app(scope, receive, send)
        error = AuthError(f"under --no-auth, a request with the foreign {foreign} is refused")
        return await problem(error)(scope, receive, send)


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(f"//{host}")
        return parts.netloc == host and "@" not in host and is_loopback(parts.hostname or "")
    return False


def peer_of(scope: Scope) -> str:
    """Behind a proxy on loopback, uvicorn takes it from X-Forwarded-For, which has no port."""
    host, port = scope.get("client") or ("", 0)
    return join_address(host, port) if port else str(host)


class Metered:
    """Counts bytes and time, for the metrics and the access log."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._received, self._sent = metrics.RECEIVED.labels("http"), metrics.SENT.labels("http")
        self._latency = metrics.LATENCY.labels("http")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status, received, sent = time.perf_counter(), 500, 0, 0

        async def receiving() -> Message:
            nonlocal received
            message = await receive()
            received += (size := len(message.get("body", b"")))
            self._received.inc(size)
            return message

        async def sending(message: Message) -> None:
            nonlocal status, sent
            status = message.get("status", status)
            sent += (size := len(message.get("body", b"")))
            self._sent.inc(size)
            await send(message)

        try:
            await self._app(scope, receiving, sending)
        finally:
            self._latency.observe(seconds := time.perf_counter() - began)
            # Only a caller who is known has their path logged. A stranger's could be anything.
            credential, route = scope.get("auth"), scope.get("route")
            path = scope["path"] if credential else getattr(route, "path", "-")
            answer = {"status": status, "received": received, "sent": sent}
            asked = {"method": scope["method"], "path": path}
            details = {**asked, **answer, "seconds": round(seconds, 3)}
            access_log.note("http", peer_of(scope), credential, **details)


class Lingering:
    """After an early answer, drop the rest of the request's body before the connection may close.

    Many clients read nothing until they have sent everything. To them a close is a broken pipe.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        unread = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"

        async def receiving() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def sending(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with anyio.move_on_after(_LINGER_SECONDS):
                    while unread:
                        await receiving()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receiving, sending)
