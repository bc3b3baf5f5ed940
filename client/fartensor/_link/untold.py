"""Failures that no read and no `sync` has raised, by the end of a block or of a session."""

import sys

from fartensor._link import sites
from fartensor_protos import errors
from fartensor_protos.v1 import service_pb2 as pb


def as_exception(error: pb.Error) -> errors.Error:
    """With the function that the user called, and where, if it is the failure of an op."""
    place = sites.describe(error.site)
    exception = errors.error_class(error.kind)(
        error.message + (f" (called at {place})" if place else "")
    )
    if error.op:
        exception.subject = sites.function_at(error.site) or error.op
    return exception


def raise_first(reply: pb.Reply) -> None:
    """Raise the earliest of those in the answer to `untold`, with the others as its notes."""
    if reply.untold:
        error = as_exception(reply.untold[0])
        for line in _lines(reply)[1:]:
            error.add_note(f"Also: {line}")
        raise error


def show(reply: pb.Reply) -> None:
    """Where there is no call to raise them from."""
    if reply.untold:
        heading = "fartensor: these failures were never raised, as nothing read what they spoiled:"
        print(heading, *_lines(reply), sep="\n  ", file=sys.stderr)


def _lines(reply: pb.Reply) -> list[str]:
    lines = [f"{error.kind}: {as_exception(error)}" for error in reply.untold]
    return lines + [f"{reply.remaining:,} more"] * bool(reply.remaining)


def raise_failure(reply: pb.Reply) -> None:
    """Raise the error in a reply, with the place in the user's code of the op that failed."""
    if reply.HasField("error"):
        raise as_exception(reply.error)
