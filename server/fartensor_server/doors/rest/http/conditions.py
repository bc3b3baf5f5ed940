"""Headers that make a write conditional or partial. Each is obeyed or refused, never ignored."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, NamedTuple

from fastapi import Depends, Header, Request

from fartensor_protos.errors import ArgumentError, Error, ProtocolError, quote
from fartensor_server.doors.rest.http.problems import with_status

SAFE_METHODS = ("GET", "HEAD")

_IN_PART = "a value is written or deleted whole, so it cannot be resumed or changed in part"
_NO_DATES = "names have no dates; If-Match: * and If-None-Match: * ask whether one exists"
_NEVER = {
    **dict.fromkeys(("Content-Range", "Range", "If-Range"), _IN_PART),
    **dict.fromkeys(("Upload-Offset", "X-Update-Range"), _IN_PART),
    **dict.fromkeys(("If-Modified-Since", "If-Unmodified-Since"), _NO_DATES),
}
_MATCHING = dict.fromkeys(
    ("If-Match", "If-None-Match"), "only the making and deleting of a name can have a condition"
)

_Tags = list[str] | None


class Condition(NamedTuple):
    """RFC 9110's, for a resource with no entity tags: only `*` ever matches."""

    if_match: _Tags = None
    if_none_match: _Tags = None

    def check(self, name: str, is_there: Callable[[], bool]) -> None:
        """To be of use, this and the write have to be within one turn at the name."""
        exists = self != Condition() and is_there()
        if self.if_match is not None and not (exists and "*" in self.if_match):
            fact = "has no entity tag" if exists else "does not exist"
            raise _failed(f"{quote(name)} {fact}, so If-Match fails")
        if exists and "*" in (self.if_none_match or ()):
            raise _failed(f"{quote(name)} exists, so If-None-Match fails")

    def check_deletion(self, name: str, is_there: Callable[[], bool]) -> None:
        """A name that is not there gets its 404, whatever the condition."""
        if self != Condition() and is_there():
            self.check(name, is_there)


async def _condition(
    if_match: Annotated[_Tags, Header(description="`*`: only if the name exists.")] = None,
    if_none_match: Annotated[_Tags, Header(description="`*`: only if it does not.")] = None,
) -> Condition:
    tags = (
        x and [tag.strip() for tag in ",".join(x).split(",")] for x in (if_match, if_none_match)
    )
    return Condition(*tags)


Conditional = Annotated[Condition, Depends(_condition)]
"""The parameter of a route that checks the condition. Any other route refuses one."""


def refuse_unheeded(request: Request) -> None:
    if request.method in SAFE_METHODS:  # The whole present value is a right answer to any of them.
        return
    checks = any(x.call is _condition for x in request.scope["route"].dependant.dependencies)
    for header, reason in (_NEVER if checks else _NEVER | _MATCHING).items():
        if header in request.headers:
            error = ProtocolError(f"{header} is refused: {reason}")
            raise with_status(HTTPStatus.BAD_REQUEST, error)


def _failed(problem: str) -> Error:
    error = ArgumentError(f"{problem}; nothing was changed")
    return with_status(HTTPStatus.PRECONDITION_FAILED, error)
