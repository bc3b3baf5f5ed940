"""The `fartensor.v1.Tensors` service: messages in, commands to the executor, messages out."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import unquote

import grpc

from fartensor_protos import codec, errors, rpc
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_protos.version import PROTOCOL, VERSION
from fartensor_server.auth import Authenticator
from fartensor_server.devices import Device
from fartensor_server.failures import Failure
from fartensor_server.grpc import store_requests
from fartensor_server.sessions import Session, Sessions
from fartensor_server.snapshots import Snapshot
from fartensor_server.status import status

_STATUS: dict[type[errors.Error], grpc.StatusCode] = {
    errors.AuthError: grpc.StatusCode.UNAUTHENTICATED,
    errors.LimitError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.SessionLostError: grpc.StatusCode.NOT_FOUND,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
}


class TensorsService:
    """Handlers take and give bytes, so that a message that does not parse gets a typed error."""

    def __init__(self, sessions: Sessions, authenticator: Authenticator) -> None:
        self._sessions = sessions
        self._authenticator = authenticator

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Open": grpc.unary_unary_rpc_method_handler(self._open),
            "Run": grpc.stream_stream_rpc_method_handler(self._run),
            "Close": grpc.unary_unary_rpc_method_handler(self._close),
        }
        return grpc.method_handlers_generic_handler(rpc.SERVICE, methods)

    def _open(self, wire: bytes, context: grpc.ServicerContext) -> bytes:
        with self._caller(context) as user:
            request = codec.parse(pb.OpenRequest, wire)
            if not 1 <= request.protocol <= PROTOCOL:
                raise errors.ProtocolError(
                    f"the client (fartensor {errors.quote(request.version)}) speaks protocol "
                    f"{request.protocol}, but the server (fartensor {VERSION}) speaks up to "
                    f"{PROTOCOL}; upgrade the server"
                )
            session = self._sessions.open(user, unquote(context.peer()).partition(":")[2])
        return pb.OpenReply(
            session=session.id,
            version=VERSION,
            devices=map(_describe, self._sessions.devices.present),
            missing=self._sessions.devices.missing,
        ).SerializeToString()

    def _close(self, wire: bytes, context: grpc.ServicerContext) -> bytes:
        with self._caller(context) as user:
            self._sessions.close(codec.parse(pb.CloseRequest, wire).session, user)
        return pb.CloseReply().SerializeToString()

    def _run(self, batches: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        with self._caller(context) as user:
            session_id = _metadata(context, rpc.SESSION)
            if not session_id:
                raise errors.ProtocolError(f"Run needs the metadata {rpc.SESSION!r}")
            end_stream = context.cancel
            session = self._sessions.attach(session_id, user, end_stream)

            def detach() -> None:
                self._sessions.detach(session, end_stream)

            if not context.add_callback(detach):
                detach()
            for wire in batches:
                yield from _answer(self._sessions, session, wire)

    @contextmanager
    def _caller(self, context: grpc.ServicerContext) -> Iterator[str]:
        """Authenticate a call, and end it with the right status if it raises."""
        try:
            yield self._authenticator.user(_metadata(context, rpc.AUTHORIZATION))
        except errors.Error as error:
            context.set_trailing_metadata(((rpc.ERROR_CLASS, type(error).__name__),))
            context.abort(_STATUS.get(type(error), grpc.StatusCode.INVALID_ARGUMENT), str(error))


def _answer(sessions: Sessions, session: Session, wire: bytes) -> Iterator[bytes]:
    """Run one batch, and give the replies that it calls for."""
    reply = pb.Reply()
    outcome: Snapshot | Failure | None = None
    try:
        batch, data = codec.unframe(pb.Batch, wire)
        request = batch.request
        reply.request = request.id
        commands = codec.decode_commands(batch, data)
        with session as executor:
            session.run_batch(batch.sequence, commands)
            if not request.id:
                return
            match request.WhichOneof("kind"):
                case "read":
                    outcome = executor.read(request.read.handle, peek=request.read.peek)
                case "check":
                    outcome = executor.check(request.check)
                case "sync":
                    outcome = executor.sync()
                case "stats":
                    reply.stats.CopyFrom(pb.Stats(**executor.counts()._asdict()))
                case "status":
                    reply.status.CopyFrom(status(sessions, session.owner, session))
                case _:
                    outcome = store_requests.answer(request, executor, reply)
    except errors.SessionLostError:
        raise
    except errors.Error as error:
        outcome = Failure(type(error), str(error))
    except Exception as error:
        outcome = Failure.of(error, "request")

    reply.acknowledged = session.acknowledged
    if isinstance(outcome, Snapshot):
        try:
            yield from _download(outcome, reply)
            return
        except Exception as error:
            reply.more = False
            outcome = Failure.of(error, "download")
    if outcome:
        reply.error.CopyFrom(
            pb.Error(kind=outcome.kind.__name__, message=outcome.message, site=outcome.site)
        )
    yield codec.frame(reply)


def _download(snapshot: Snapshot, reply: pb.Reply) -> Iterator[bytes]:
    with closing(snapshot):
        left = snapshot.nbytes
        for chunk in snapshot.chunks if left else [memoryview(b"")]:
            left -= len(chunk)
            reply.more = left > 0
            yield codec.frame(reply, [chunk])


def _describe(device: Device) -> pb.Device:
    return pb.Device(
        name=device.name,
        description=device.backend.description,
        memory_total=device.backend.memory,
        memory_limit=device.limit,
        dtypes=sorted(dtype.name for dtype in device.dtypes),
        ops=sorted(device.ops),
    )


def _metadata(context: grpc.ServicerContext, key: str) -> str | None:
    return next((str(value) for name, value in context.invocation_metadata() if name == key), None)
