"""A request that touches tensors. It is worked on, and answered, on a thread of its own."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cached_property, partial
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, TypeVar

import anyio
import orjson
from fastapi import Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ValidationError
from starlette.types import Message, Receive, Scope, Send

from fartensor._hosting import pinned
from fartensor_formats import json
from fartensor_protos import limits
from fartensor_protos.errors import ArgumentError, AuthError, OutOfMemoryError, about, quote
from fartensor_server.doors.rest.http.body import TRIP_BYTES, Body, read_whole
from fartensor_server.doors.rest.http.conditions import refuse_unheeded
from fartensor_server.doors.rest.http.problems import invalid, with_status
from fartensor_server.doors.rest.jobs.job import Job
from fartensor_server.doors.rest.jobs.named_lists import NamedLists, Shelf
from fartensor_server.sessions.registry import Sessions
from fartensor_server.store.catalog import Store
from fartensor_server.store.shares import Key
from fartensor_server.users.registry import Credential

_Model = TypeVar("_Model", bound=BaseModel)

JSON = "application/json"

_BODY = "http.response.body"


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
        self._credential = credential
        self.sessions: Sessions = request.app.state.sessions
        self.store: Store = self.sessions.store
        self.lists: NamedLists = request.app.state.lists
        self.turnstile = self.sessions.turnstile_of(self.user)
        self.body = Body(request, self._check_caller)
        self._open = ExitStack()

    @cached_property
    def job(self) -> Job:
        job = self._open.enter_context(closing(Job(self.sessions, self.user)))
        self._open.enter_context(pinned(job.session))
        return job

    @property
    def revoked(self) -> bool:
        """Whether the token has been revoked since the request began."""
        return not self.sessions.users.is_valid(self._credential)

    def key(self, name: str) -> Key:
        return Key(self.user, name)

    def shelf(self) -> AbstractContextManager[Shelf]:
        return self.lists.using(self.user)

    def document(self, model: type[_Model]) -> _Model:
        """The body as JSON, whatever type it claims: curl's default says that it is a form."""
        with about("the body"):
            text = read_whole(self.body.open(limits.MAX_TEXT_BYTES))
        with self.turnstile.parsing(text):
            with about("the body"):
                document = json.parse(text, self.body.charset) if text else {}
            try:
                return model.model_validate(document)
            except ValidationError as error:
                raise invalid(error.errors(include_input=False)) from None

    def close(self) -> None:
        self.body.close()
        self._open.close()

    def _check_caller(self) -> None:
        if self.revoked:
            raise with_status(HTTPStatus.UNAUTHORIZED, AuthError("the token has been revoked"))


async def _authenticated(
    request: Request,
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Exchange:
    sessions: Sessions = request.app.state.sessions
    try:
        credential = sessions.users.authenticate(f"Bearer {given.credentials}" if given else None)
    except AuthError as error:
        raise with_status(HTTPStatus.UNAUTHORIZED, error) from None
    sessions.draining.check()
    refuse_unheeded(request)
    # A route that takes a query refuses what it does not know by its model.
    takes_query = request.scope["route"].dependant.query_params
    for name in request.query_params:
        if not takes_query or len(request.query_params.getlist(name)) > 1:
            fault = "is given twice" if takes_query else "is unknown: this route takes none"
            raise ArgumentError(f"the query parameter {quote(name)} {fault}")
    return Exchange(request, credential)


Caller = Annotated[Exchange, Depends(_authenticated)]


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

        with (
            nullcontext() if scope["method"] == "GET" else self._exchange.sessions.draining.write()
        ):
            ending = await anyio.to_thread.run_sync(self._answer, begin_sending, limiter=limiter)
            # Only now that the job is closed, so that its memory is back when the caller hears.
            await self._send(send, ending)

    def _answer(self, begin_sending: Callable[[list[Message]], Future[bool]]) -> list[Message]:
        """Send all but the end of the answer, and give that."""
        try:
            reply = self._work()
            messages, size, sending = [_start(reply, reply.length)], 0, None
            is_text = reply.length is None
            chunks = self._exchange.turnstile.printing(reply.chunks) if is_text else reply.chunks
            for chunk in filter(len, chunks):
                if size >= TRIP_BYTES:
                    if sending and (not sending.result() or self._exchange.revoked):
                        return []
                    messages, size, sending = [], 0, begin_sending(messages)
                messages.append({"type": _BODY, "body": chunk, "more_body": True})
                size += len(chunk)
            # A copy, since the views that it is made of are not good once the job is closed.
            last = {"type": _BODY, "body": b"".join([x.get("body", b"") for x in messages])}
            if sending is None:
                return [_start(reply, size), last]
            return [last] if sending.result() else []
        except MemoryError as error:
            if isinstance(error, OutOfMemoryError):
                raise
            raise OutOfMemoryError("the server has no room left for this request") from None
        finally:
            self._exchange.close()

    async def _send(self, send: Send, messages: list[Message]) -> bool:
        """Gives whether the caller is still listening."""
        with anyio.move_on_after(limits.MAX_SILENCE_SECONDS):
            for message in messages:
                # A view is copied only here, so that it is still in this core's cache to be sent.
                await send({**message, "body": bytes(message.get("body", b""))})
            return not await self._exchange.request.is_disconnected()
        return False


def _start(reply: Reply, length: int | None) -> Message:
    headers = {**reply.headers, "x-content-type-options": "nosniff", "cache-control": "no-store"}
    if reply.status is not HTTPStatus.NO_CONTENT:
        headers |= {"content-type": reply.media_type}
        headers |= {} if length is None else {"content-length": str(length)}
    encoded = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    return {"type": "http.response.start", "status": int(reply.status), "headers": encoded}
