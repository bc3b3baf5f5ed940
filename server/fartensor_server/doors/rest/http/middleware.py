"""What stands between a connection and the routes."""

from contextlib import suppress
from urllib.parse import urlsplit

import anyio
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fartensor_protos.errors import AuthError, quote
from fartensor_protos.rpc import is_loopback
from fartensor_server import metrics
from fartensor_server.doors.rest.http.problems import problem

_LINGER_SECONDS = 10.0


class LocalOnly:
    """With no token, any web page could have the user's browser call the server. This refuses it.

    A foreign `Origin` is a page's own request. A foreign `Host` is a name rebound to loopback.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if not _is_local(host):
            foreign = f"Host {quote(host)}"
        elif origin is not None and origin.lower() != f"{scope['scheme']}://{host.lower()}":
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


class Metered:
    """Counts bytes and time."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._received, self._sent = metrics.RECEIVED.labels("http"), metrics.SENT.labels("http")
        self._latency = metrics.LATENCY.labels("http")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receiving() -> Message:
            message = await receive()
            self._received.inc(len(message.get("body", b"")))
            return message

        async def sending(message: Message) -> None:
            self._sent.inc(len(message.get("body", b"")))
            await send(message)

        with self._latency.time():
            await self._app(scope, receiving, sending)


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
