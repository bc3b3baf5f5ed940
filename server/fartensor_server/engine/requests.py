"""Answers one `Request` of the protocol for an executor, whatever link it came by."""

from fartensor_protos import command_codec
from fartensor_protos.commands import Operand
from fartensor_protos.dtypes import name_of
from fartensor_protos.errors import Error, ProtocolError
from fartensor_protos.limits import MAX_LISTED_FAILURES
from fartensor_protos.names import Stored, existing_name, new_name
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server import metrics
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.snapshots import Snapshot
from fartensor_server.store.shares import Key

STORE_WRITES = frozenset({"put", "delete", "share", "unshare"})


def answer(executor: Executor, request: pb.Request, reply: pb.Reply) -> Snapshot | Failure | None:
    """Put what a request gives into `reply`, or give a read's values, which the caller closes.

    A failure of earlier work is given, and an error in the request itself is raised.
    """
    reads = executor.reads
    match kind := request.WhichOneof("kind"):
        case "read":
            return reads.read(operand_in(request.read), peek=request.read.peek)
        case "check":
            return reads.check(request.check)
        case "sync":
            return reads.sync()
        case "untold":
            # A loop fails in the same way many times.
            failures = reads.untold()
            distinct = {(x.site, x.kind): x for x in reversed(failures)}.values()
            listed = sorted(distinct, key=lambda x: x.order)[:MAX_LISTED_FAILURES]
            reply.untold.extend(map(encoded, listed))
            reply.remaining = len(failures) - len(listed)
        case "begin_writes":
            return executor.state.guard(request.begin_writes.operands, request.begin_writes.targets)
        case "stats":
            reply.stats.CopyFrom(executor.meter.counts())
        case "profile":
            reply.timings.extend(executor.meter.profile(request.profile))
        case "status" | "end_session":
            raise ProtocolError(f"only a session can answer the request {kind}")
        case _:
            return _answer_of_store(executor, request, reply)
    return None


def operand_in(request: pb.Request.Read | pb.Request.Named) -> Operand:
    return command_codec.operand(request.handle, request.view)


def failure_of(error: Exception) -> Failure:
    """What to tell the client of an error that a request raised."""
    if not isinstance(error, Error):
        return Failure.of(error, "request")
    metrics.ERRORS.labels(type(error).__name__).inc()
    return Failure(type(error), str(error))


def encoded(failure: Failure) -> pb.Error:
    return pb.Error(
        kind=failure.kind.__name__, message=failure.message, site=failure.site, op=failure.op
    )


def _answer_of_store(executor: Executor, request: pb.Request, reply: pb.Reply) -> Failure | None:
    store, user = executor.store, executor.user
    stored: list[Stored] = []
    match kind := request.WhichOneof("kind"):
        case "put":
            outcome = executor.stored.keep({new_name(request.put.name): operand_in(request.put)})
            if isinstance(outcome, Failure):
                return outcome
            stored = outcome
        case "get":
            stored = [executor.stored.fetch(existing_name(request.get.name), request.get.handle)]
        case "describe":
            stored = [store.describe(Key(user, existing_name(request.describe)))]
        case "delete":
            store.delete(Key(user, existing_name(request.delete)))
        case "list":
            page = request.list
            stored, reply.remaining = store.page(
                user, page.after, page.prefix, page.limit, shared=page.shared
            )
        case "share" | "unshare":
            grant = request.share if kind == "share" else request.unshare
            store.share(Key(user, existing_name(grant.name)), grant.user, allowed=kind == "share")
        case "readers":
            reply.readers.extend(store.readers(Key(user, existing_name(request.readers))))
    for name, (shape, dtype, _), device, temporary in stored:
        reply.stored.add(
            name=name, shape=shape, dtype=name_of(dtype), device=device, temporary=temporary
        )
    return None


def described(device: Device) -> pb.Device:
    return pb.Device(
        name=device.name,
        description=device.backend.description,
        memory_total=device.backend.memory,
        memory_limit=device.limit,
        dtypes=sorted(dtype.name for dtype in device.dtypes),
        ops=sorted(device.ops),
    )
