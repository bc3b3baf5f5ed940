"""A request that touches tensors. It is worked on, and answered, on a thread of its own."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import cached_property, partial
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

import anyio
import orjson
from fastapi import Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ValidationError
from starlette.types import Message, Receive, Scope, Send

from fartensor._hosting import pinned
from fartensor_formats import json
from fartensor_protos import limits
from fartensor_protos.errors import (
    ArgumentError,
    AuthError,
    Error,
    OutOfMemoryError,
    SessionLostError,
    about,
    quote,
)
from fartensor_server.doors.rest.http.body import Body
from fartensor_server.doors.rest.http.conditions import SAFE_METHODS, refuse_unheeded
from fartensor_server.doors.rest.http.connection import TRIP_BYTES
from fartensor_server.doors.rest.http.middleware import peer_of
from fartensor_server.doors.rest.http.problems import invalid, with_status
from fartensor_server.doors.rest.jobs.job import Job
from fartensor_server.doors.rest.jobs.named_lists import NamedLists, Shelf
from fartensor_server.sessions.registry import Sessions
from fartensor_server.sessions.work import Work
from fartensor_server.store.catalog import Store
from fartensor_server.store.shares import Key
from fartensor_server.users.registry import Credential
from fartensor_server.users.token_file import Scope as TokenScope

_Model = TypeVar("_Model", bound=BaseModel)
_Sender: TypeAlias = Callable[[list[Message]], Future[bool]]

JSON = "application/json"

_BODY = "http.response.body"
_GONE = "the caller has gone"


class Reply(NamedTuple):
    """An answer, whose body is produced as it is sent."""

    chunks: Iterable[bytes | memoryview] = ()
    status: HTTPStatus = HTTPStatus.OK
    media_type: str = JSON
    length: int | None = None
    headers: Mapping[str, str] = {}


def json_reply(document: object, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return Reply([orjson.dumps(document)], status)


class Exchange:
    """Who is asking, what they sent, and a job that lasts until the answer has gone."""

    def __init__(self, request: Request, credential: Credential) -> None:
        self.request = request
        self.user = credential.user
        self.credential = credential
        self.sessions: Sessions = request.app.state.sessions
        self.store: Store = self.sessions.store
        self.lists: NamedLists = request.app.state.lists
        self.turnstile = self.sessions.turnstile_of(self.user)
        self.body = Body(request, self.check)
        self.is_abandoned = False
        self._work: Work | None = None
        self._open = ExitStack()

    @cached_property
    def job(self) -> Job:
        scope, enter = self.request.scope, self._open.enter_context
        asked = f"{scope['method']} {scope['route'].path}"
        work = self._work = enter(self.sessions.working(self.credential, peer_of(scope), asked))
        self.check()
        job = enter(closing(Job(self.sessions, enter(work), work.check_open)))
        enter(pinned(job.session))
        return job

    def check(self) -> None:
        """Raise if the token is no longer good, the caller has gone, or someone has ended it."""
        if objection := self.sessions.users.objection(self.credential):
            raise with_status(HTTPStatus.UNAUTHORIZED, objection)
        if self.is_abandoned:
            raise SessionLostError(_GONE)
        if self._work:
            self._work.check_open()

    async def watch(self) -> None:
        """Stop the work as soon as nobody waits for it."""
        await self.body.connection.until_gone()
        self.is_abandoned = True
        if self._work:
            self.sessions.stop([self._work], SessionLostError(_GONE))

    def key(self, name: str) -> Key:
        return Key(self.user, name)

    def shelf(self) -> AbstractContextManager[Shelf]:
        return self.lists.using(self.user)

    def document(self, model: type[_Model]) -> _Model:
        """The body as JSON, whatever type it claims: curl's default says that it is a form."""
        with about("the body"):
            reader = self.body.open(limits.MAX_TEXT_BYTES)
            is_empty = not reader.peek(1)
            turn = self.body.parsing(reader, self.turnstile.parsing)
        with turn:
            with about("the body"):
                given = reader, self.body.charset, lambda nbytes: self.job.hold(nbytes)
                document = {} if is_empty else json.parse_from(*given, is_data=False)
            try:
                return model.model_validate(document)
            except ValidationError as error:
                raise invalid(error.errors(include_input=False)) from None

    def close(self) -> None:
        self.body.connection.close()
        self._open.close()


async def _identified(
    request: Request,
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Exchange:
    sessions: Sessions = request.app.state.sessions
    try:
        credential = sessions.users.authenticate(f"Bearer {given.credentials}" if given else None)
    except AuthError as error:
        raise with_status(HTTPStatus.UNAUTHORIZED, error) from None
    request.scope["auth"] = credential
    sessions.draining.check()
    refuse_unheeded(request)
    # A route that takes a query refuses what it does not know by its model.
    takes_query = request.scope["route"].dependant.query_params
    for name in request.query_params:
        if not takes_query or len(request.query_params.getlist(name)) > 1:
            fault = "is given twice" if takes_query else "is unknown: this route takes none"
            raise ArgumentError(f"the query parameter {quote(name)} {fault}")
    return Exchange(request, credential)


Anyone = Annotated[Exchange, Depends(_identified)]
"""One with a valid token of any scope."""


async def _allowed(exchange: Anyone) -> Exchange:
    only_reads = exchange.request.method in SAFE_METHODS
    exchange.credential.require(TokenScope.read if only_reads else TokenScope.full)
    return exchange


async def _may_read(exchange: Anyone) -> Exchange:
    exchange.credential.require(TokenScope.read)
    return exchange


Caller = Annotated[Exchange, Depends(_allowed)]
Reader = Annotated[Exchange, Depends(_may_read)]
"""For a `POST` that changes nothing."""


def on_a_thread(work: Callable[..., Reply]) -> Callable[..., Awaitable[Response]]:
    """Make an endpoint of a blocking function that has the parameter `exchange: Caller`.

    FastAPI's own threads would not do: a device's stream belongs to one thread, and the job has to
    stay open there until the last byte of a download has been sent.
    """

    async def endpoint(**arguments: Any) -> Response:
        return _Answer(partial(work, **arguments), arguments["exchange"])

    signature = inspect.signature(work).replace(return_annotation=Response)
    vars(endpoint)["__signature__"] = signature
    endpoint.__name__, endpoint.__doc__ = work.__name__, work.__doc__
    return endpoint


class _Answer(Response):
    def __init__(self, work: Callable[[], Reply], exchange: Exchange) -> None:
        super().__init__()
        self._work = work
        self._exchange = exchange

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        threads: dict[object, anyio.CapacityLimiter] = self._exchange.request.app.state.threads
        limiter = threads[self._exchange.user, scope["method"] in ("PUT", "POST")]
        loop = asyncio.get_running_loop()

        def begin_sending(messages: list[Message]) -> Future[bool]:
            return asyncio.run_coroutine_threadsafe(self._send(send, messages), loop)

        is_safe, draining = scope["method"] in SAFE_METHODS, self._exchange.sessions.draining
        with nullcontext() if is_safe else draining.write():
            watching = asyncio.create_task(self._exchange.watch())
            try:
                ending = await anyio.to_thread.run_sync(
                    self._answer, begin_sending, limiter=limiter
                )
            finally:
                watching.cancel()
            if isinstance(ending, Error):
                raise ending
            # Only now that the job is closed, so that its memory is back when the caller hears.
            await self._send(send, ending)

    def _answer(self, begin_sending: _Sender) -> list[Message] | Error:
        """Send all but the end of the answer, and give that; or else the refusal."""
        try:
            try:
                return self._stream(self._work(), begin_sending)
            except Exception:
                self._exchange.check()  # Work that was stopped fails in any number of ways.
                raise
        except Error as error:
            # Its frames have the body's values, which are about to leave their account.
            error.__context__ = error.__traceback__ = None
            return error
        except MemoryError:
            return OutOfMemoryError("the server has no room left for this request")
        finally:
            self._exchange.close()

    def _stream(self, reply: Reply, begin_sending: _Sender) -> list[Message]:
        exchange = self._exchange
        if exchange.request.method == "HEAD":
            return [_start(reply, reply.length), {"type": _BODY}]

        def is_sent(sending: Future[bool]) -> bool:
            with suppress(Error):  # The status has been sent, so the answer can only be cut short.
                return exchange.body.connection.awaited(sending)
            sending.cancel()
            return False

        messages, size, sending = [_start(reply, reply.length)], 0, None
        chunks = exchange.turnstile.printing(reply.chunks) if reply.length is None else reply.chunks
        for chunk in filter(len, chunks):
            if size >= TRIP_BYTES:
                if sending and not is_sent(sending):
                    return []
                messages, size, sending = [], 0, begin_sending(messages)
            messages.append({"type": _BODY, "body": chunk, "more_body": True})
            size += len(chunk)
        # A copy, since the views that it is made of are not good once the job is closed.
        last = {"type": _BODY, "body": b"".join([x.get("body", b"") for x in messages])}
        if sending is None:
            return [_start(reply, size), last]
        return [last] if is_sent(sending) else []

    async def _send(self, send: Send, messages: list[Message]) -> bool:
        """Gives whether the caller is still listening."""
        with anyio.move_on_after(limits.MAX_SILENCE_SECONDS):
            for message in messages:
                # A view is copied only here, so that it is still in this core's cache to be sent.
                await send({**message, "body": bytes(message.get("body", b""))})
            return not self._exchange.is_abandoned
        return False


def _start(reply: Reply, length: int | None) -> Message:
    headers = {**reply.headers, "x-content-type-options": "nosniff", "cache-control": "no-store"}
    if reply.status not in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED):
        headers |= {"content-type": reply.media_type}
        headers |= {} if length is None else {"content-length": str(length)}
    encoded = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    return {"type": "http.response.start", "status": int(reply.status), "headers": encoded}
