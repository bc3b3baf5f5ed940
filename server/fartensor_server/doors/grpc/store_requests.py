"""The requests of a batch that concern the store."""

from fartensor_protos.dtypes import name_of
from fartensor_protos.names import Stored, existing_name, new_name
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.failures import Failure
from fartensor_server.store.shares import Key

WRITES = frozenset({"put", "delete", "share", "unshare"})


def answer(request: pb.Request, executor: Executor, reply: pb.Reply) -> Failure | None:
    """Carry out a request, and put what it gives into `reply`."""
    store, user = executor.store, executor.user
    stored: list[Stored] = []
    match kind := request.WhichOneof("kind"):
        case "put":
            outcome = executor.keep({new_name(request.put.name): request.put.handle})
            if isinstance(outcome, Failure):
                return outcome
            stored = outcome
        case "get":
            stored = [executor.fetch(existing_name(request.get.name), request.get.handle)]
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
