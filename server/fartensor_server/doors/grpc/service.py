"""The `fartensor.v1.Tensors` service: who is calling, and which session they mean."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc

from fartensor_protos import codec, errors, rpc
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_protos.version import PROTOCOL, VERSION
from fartensor_server import metrics
from fartensor_server.doors.grpc.local_socket import LocalSocket
from fartensor_server.doors.grpc.streams import Streams
from fartensor_server.engine.requests import described
from fartensor_server.sessions.registry import Sessions
from fartensor_server.users import access_log
from fartensor_server.users.registry import Credential
from fartensor_server.users.token_file import Scope

_STATUS: dict[type[errors.Error], grpc.StatusCode] = {
    errors.AuthError: grpc.StatusCode.UNAUTHENTICATED,
    errors.LimitError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.SessionLostError: grpc.StatusCode.NOT_FOUND,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
}


class TensorsService:
    """Handlers take and give bytes, so that a message that does not parse gets a typed error."""

    def __init__(self, sessions: Sessions, streams: Streams, local: LocalSocket) -> None:
        self._sessions, self._streams, self._local = sessions, streams, local

    def handler(self) -> grpc.GenericRpcHandler:
        # For a unary handler, gRPC would hold a thread for a stranger who never sends the message.
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Open": grpc.stream_unary_rpc_method_handler(self._open),
            "Run": grpc.stream_stream_rpc_method_handler(self._run),
            "Cancel": grpc.stream_unary_rpc_method_handler(self._cancel),
            "Close": grpc.stream_unary_rpc_method_handler(self._close),
        }
        return grpc.method_handlers_generic_handler(rpc.SERVICE, methods)

    def _open(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        sessions = self._sessions
        with self._caller(context, "Open") as credential:
            request = codec.parse(pb.OpenRequest, next(messages, b""))
            if request.protocol != PROTOCOL:
                raise errors.ProtocolError(
                    f"the client (fartensor {errors.quote(request.version)}) speaks protocol "
                    f"{request.protocol}, but the server (fartensor {VERSION}) speaks {PROTOCOL}; "
                    f"upgrade the {'client' if request.protocol < PROTOCOL else 'server'}"
                )
            sessions.draining.check()
            if request.session:
                session = sessions.find(request.session, credential)
            else:
                spare = _metadata(context, rpc.SPARE) is not None
                session = sessions.open(credential, _peer(context), spare)
        return pb.OpenReply(
            session=session.id,
            version=VERSION,
            user=session.owner,
            acknowledged=session.acknowledged,
            cancels_ended=session.cancels_ended,
            busy=not session.is_free_within(0),
            devices=map(described, sessions.devices.present),
            missing=sessions.devices.missing,
            local=self._local.offer(request.place, session),
        ).SerializeToString()

    def _cancel(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        with self._caller(context, "Cancel") as credential:
            request = codec.parse(pb.CancelRequest, next(messages, b""))
            session = self._sessions.find(request.session, credential)
            session.cancel(request.number, frozenset(request.requests[-4096:]))
        return pb.CancelReply().SerializeToString()

    def _close(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        with self._caller(context, "Close") as credential:
            request = codec.parse(pb.CloseRequest, next(messages, b""))
            self._sessions.close(request.session, credential)
        return pb.CloseReply().SerializeToString()

    def _run(self, batches: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        sessions = self._sessions
        with self._caller(context, "Run") as credential:
            session_id = _metadata(context, rpc.SESSION)
            if not session_id:
                raise errors.ProtocolError(f"Run needs the metadata {rpc.SESSION!r}")
            end_stream = context.cancel
            session = sessions.attach(session_id, credential, end_stream)
            detach = partial(sessions.detach, session, end_stream)
            if not context.add_callback(detach):
                detach()
            # A proxy that has had no headers takes a long first op for a server that is stuck.
            context.send_initial_metadata(())
            yield from self._streams.run(session, batches, context.is_active)

    @contextmanager
    def _caller(self, context: grpc.ServicerContext, method: str) -> Iterator[Credential]:
        """Authenticate a call, and end it with the right status if it raises."""
        began, credential, outcome = time.monotonic(), None, "OK"
        peer = _peer(context) if access_log.is_on() else ""
        try:
            credential = self._sessions.users.authenticate(_metadata(context, rpc.AUTHORIZATION))
            credential.require(Scope.read)
            with self._streams.counting(credential.user):
                yield credential
        except errors.Error as error:
            outcome = type(error).__name__
            metrics.ERRORS.labels(outcome).inc()
            context.set_trailing_metadata(((rpc.ERROR_CLASS, outcome),))
            context.abort(_STATUS.get(type(error), grpc.StatusCode.INVALID_ARGUMENT), str(error))
        finally:
            seconds = round(time.monotonic() - began, 3)
            access_log.note(
                "grpc", peer, credential, method=method, status=outcome, seconds=seconds
            )


def _metadata(context: grpc.ServicerContext, key: str) -> str | None:
    return next((str(value) for name, value in context.invocation_metadata() if name == key), None)


def _peer(context: grpc.ServicerContext) -> str:
    return unquote(context.peer()).partition(":")[2]
