"""Runs one batch, and gives the replies that it calls for."""

import time
from collections.abc import Iterator
from contextlib import closing, nullcontext

from fartensor_protos import codec, errors
from fartensor_protos.commands import UNSKIPPABLE
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server import metrics
from fartensor_server.engine import requests
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.snapshots import Snapshot
from fartensor_server.sessions.kept_answers import Answer
from fartensor_server.sessions.pieces import Pieces
from fartensor_server.sessions.registry import Sessions
from fartensor_server.sessions.session import Session
from fartensor_server.sessions.status import status
from fartensor_server.users import access_log
from fartensor_server.users.token_file import Scope

_NO_REQUEST = pb.Request()
_NO_WRITE = nullcontext()
_CHANGES = requests.STORE_WRITES | {"end_session", "record"}
_LOGGED = requests.STORE_WRITES | {"get", "load", "call", "open", "read_part", "listdir"}
_LATENCY = metrics.LATENCY.labels("grpc")


def replies(sessions: Sessions, session: Session, wire: bytes, pieces: Pieces) -> Iterator[bytes]:
    """It raises only what ends the stream."""
    began, request = time.perf_counter(), _NO_REQUEST
    try:
        batch, data = codec.unframe(pb.Batch, wire)
        if batch.HasField("piece"):
            if (whole := pieces.add(batch.piece, data)) is None:
                return
            batch, data = codec.unframe(pb.Batch, whole)
        request = batch.request
        kind = request.WhichOneof("kind")
        code = codec.code_in(batch, data)
        commands = session.decode(code, more=not kind)
        sessions.draining.check()
        with sessions.draining.write() if kind in requests.STORE_WRITES else _NO_WRITE:
            with session as executor:
                kept = session.answers
                kept.confirm(batch.confirmed)
                is_new = session.run_batch(batch.sequence, commands, len(code.words))
                if not request.id:
                    return
                if is_new or not kind:
                    answer = _answer(sessions, session, executor, request, kind)
                    if is_new and kind:
                        kept.keep(batch.sequence, answer)
                else:
                    answer = kept.again(batch.sequence)
            if isinstance(answer, bytes):
                yield answer
            else:
                yield from _download(session, request, answer)
        _LATENCY.observe(time.perf_counter() - began)
    except (errors.ProtocolError, errors.LimitError, errors.DTypeError) as error:
        yield _refusal(session, request, requests.failure_of(error))


def _answer(
    sessions: Sessions, session: Session, executor: Executor, request: pb.Request, kind: str | None
) -> Answer:
    reply = pb.Reply(request=request.id, acknowledged=session.acknowledged)
    try:
        if kind in _CHANGES:
            session.credential.require(Scope.full)
        requests.admit(executor, kind)
        _settle(executor, request, kind)
        session.check_open()  # Or the answer would be that of work which was dropped.
        if request.id in session.abandoned and kind not in UNSKIPPABLE:
            return codec.frame(reply)  # A failure in it would count as reported, and be lost.
        # Small values are kept as bytes, so that the next write need not copy their tensor.
        whole = kind == "read" and not (read := request.read).offset
        if whole and (values := executor.reads.read_small(requests.operand_in(read))):
            reply.granted.extend(executor.reads.grant(read.wishes))
            return codec.frame(reply, values)
        outcome = _carry_out(sessions, session, executor, request, reply)
    except Exception as error:
        session.check_open()
        outcome = requests.failure_of(error)
    if access_log.is_on():
        _log_access(session, request, outcome)
    if isinstance(outcome, Failure):
        return _refusal(session, request, outcome)
    return outcome or codec.frame(reply)


def _log_access(session: Session, request: pb.Request, outcome: object) -> None:
    """Only what touches the store or a mount. The rest concerns nobody but the session."""
    kind = request.WhichOneof("kind")
    if not kind or kind not in _LOGGED:
        return
    match getattr(request, kind):
        case pb.Request.Several(items=items):
            names = [x.name for x in items]
        case pb.Request.Rows(values=pb.Request.Named(name=name)):
            names = [name]
        case pb.Request.Load(prefix=name) | pb.Request.Mounted(path=name) | str(name):
            names = [name]
        case named:
            names = [named.name]
    status = outcome.kind.__name__ if isinstance(outcome, Failure) else "OK"
    for name in names:
        caller = session.peer, session.credential
        access_log.note("grpc", *caller, method=kind, name=name, status=status)


def _settle(executor: Executor, request: pb.Request, kind: str | None) -> None:
    """Do the computing that a request needs, during which it may come to be cancelled."""
    match kind:
        case "read":
            executor.reads.settle(request.read.handle)
        case "check":
            executor.reads.settle(request.check)
        case "sync" | "untold" | "put" | "update" | "rows" | "define" | "submit":
            executor.state.flush()


def _carry_out(
    sessions: Sessions, session: Session, executor: Executor, request: pb.Request, reply: pb.Reply
) -> Snapshot | Failure | None:
    """These requests concern the session. The engine answers the rest."""
    match request.WhichOneof("kind"):
        case "begin_writes":
            return session.begin_writes(request.begin_writes.operands, request.begin_writes.targets)
        case "end_writes":
            session.end_writes()
        case "end_cancel":
            session.end_cancel(request.end_cancel)
        case "status":
            reply.status.CopyFrom(status(sessions, session.owner, session))
        case "end_session":
            if request.end_session == session.number:
                raise errors.ArgumentError("a session ends itself by Close")
            sessions.end(request.end_session, session.owner)
        case "submit":
            return sessions.jobs.submit(executor, session.credential, request.submit)
        case "jobs" if not request.jobs:
            reply.jobs.extend(sessions.jobs.all_of(session.owner))
        case "jobs":
            reply.jobs.append(sessions.jobs.describe(session.owner, request.jobs))
        case "cancel_job":
            reply.jobs.append(sessions.jobs.cancel(session.owner, request.cancel_job))
        case "delete_job":
            sessions.jobs.delete(session.owner, request.delete_job)
        case _:
            return requests.answer(executor, request, reply)
    return None


def _download(session: Session, request: pb.Request, snapshot: Snapshot) -> Iterator[bytes]:
    reply = pb.Reply(request=request.id, acknowledged=session.acknowledged)
    left = snapshot.nbytes - request.read.offset
    try:
        with closing(snapshot), closing(snapshot.chunks(request.read.offset)) as chunks:
            last = codec.frame(reply)
            for chunk in chunks:
                left -= len(chunk)
                reply.more = left > 0 and request.id not in session.abandoned
                last = codec.frame(reply, [chunk])
                if not reply.more:
                    break
                yield last
    except Exception as error:
        last = _refusal(session, request, Failure.of(error, "download"))
    yield last  # Only once the snapshot is closed, since the client may then write to the tensor.


def _refusal(session: Session, request: pb.Request, failure: Failure) -> bytes:
    error = requests.encoded(failure)
    return codec.frame(pb.Reply(request=request.id, acknowledged=session.acknowledged, error=error))
