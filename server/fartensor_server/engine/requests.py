"""Answers one `Request` of the protocol for an executor, whatever link it came by."""

import orjson

from fartensor_protos import command_codec
from fartensor_protos.commands import Operand
from fartensor_protos.errors import Error, ProtocolError
from fartensor_protos.limits import MAX_LISTED_FAILURES
from fartensor_protos.names import FUNCTION, Stored, existing_name, new_name, within
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server import metrics
from fartensor_server.engine.executor import Executor
from fartensor_server.engine.saved.functions import Functions
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.snapshots import Snapshot
from fartensor_server.store.shares import Key

STORE_WRITES = frozenset(
    {
        "put",
        "update",
        "rows",
        "delete",
        "share",
        "unshare",
        "define",
        "submit",
        "cancel_job",
        "delete_job",
    }
)
_UNRECORDABLE: dict[str | None, str] = {
    **dict.fromkeys(STORE_WRITES - {"define", "submit"}, "changes the store"),
    "read": "reads a value, or a length that depends on one",
    "call": "calls a saved function",
    "record": "records another function",
}


def admit(executor: Executor, kind: str | None) -> None:
    """Every request begins here."""
    if executor.commands.noting and kind in _UNRECORDABLE:
        executor.functions.refuse_while_recording(_UNRECORDABLE[kind])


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
        case "open":
            stored, report = executor.mounted.describe(request.open)
            reply.stored.append(stored.encoded())
            reply.report = orjson.dumps(report).decode()
        case "read_part":
            executor.mounted.read(request.read_part)
        case "listdir":
            reply.entries.extend(executor.mounted.listdir(request.listdir))
        case "record":
            executor.functions.begin_recording(request.record.items)
        case "end_recording":
            executor.functions.end_recording()
        case "define" | "signature" | "call":
            outcome = _answer_of_functions(executor.functions, request)
            if isinstance(outcome, Failure):
                return outcome
            reply.signature.CopyFrom(outcome)
        case "status" | "end_session" | "submit" | "jobs" | "cancel_job" | "delete_job":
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


def _answer_of_functions(functions: Functions, request: pb.Request) -> pb.Signature | Failure:
    if request.HasField("define"):
        return functions.define(new_name(request.define.name), request.define)
    if request.HasField("call"):
        call = request.call
        arguments = list(map(operand_in, call.arguments))
        return functions.call(existing_name(call.name), arguments, call.results)
    return functions.signature(existing_name(request.signature))


def _answer_of_store(executor: Executor, request: pb.Request, reply: pb.Reply) -> Failure | None:
    store, user = executor.store, executor.user
    stored: list[Stored] = []
    space = FUNCTION if request.of_functions else ""

    def key(name: str) -> Key:
        return Key(user, within(space, existing_name(name)))

    match kind := request.WhichOneof("kind"):
        case "put" | "update":
            items = [request.put] if kind == "put" else request.update.items
            outcome = executor.stored.keep({new_name(x.name): operand_in(x) for x in items})
            if isinstance(outcome, Failure):
                return outcome
            stored = outcome if kind == "put" else []
        case "load":
            loaded = executor.stored.fetch_all(request.load.prefix, request.load.handles)
            stored, reply.remaining = ([], loaded) if isinstance(loaded, int) else (loaded, 0)
        case "rows":
            values, words = request.rows.values, None if request.rows.append else request.rows.runs
            name = existing_name(values.name)
            changed = executor.stored.change_rows(name, operand_in(values), words)
            if isinstance(changed, Failure):
                return changed
            stored = [changed]
        case "get":
            stored = [executor.stored.fetch(existing_name(request.get.name), request.get.handle)]
        case "describe":
            stored = [store.describe(Key(user, existing_name(request.describe)))]
        case "delete":
            store.delete(key(request.delete))
        case "list":
            page = request.list
            stored, reply.remaining = store.page(
                user, page.after, page.prefix, page.limit, shared=page.shared, space=space
            )
        case "share" | "unshare":
            grant = request.share if kind == "share" else request.unshare
            store.share(key(grant.name), grant.user, allowed=kind == "share")
        case "readers":
            reply.readers.extend(store.readers(key(request.readers)))
    reply.stored.extend(x.encoded() for x in stored)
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
