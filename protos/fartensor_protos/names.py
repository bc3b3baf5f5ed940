"""The names under which tensors are stored, and what is known of a stored tensor."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from fartensor_protos.dtypes import dtype_named, name_of
from fartensor_protos.errors import ArgumentError, AuthError, Error, NotFoundError, quote
from fartensor_protos.limits import MAX_NAME_LENGTH, MAX_USER_NAME_LENGTH
from fartensor_protos.spec import Spec
from fartensor_protos.v1 import service_pb2 as pb

SEPARATOR = ":"

# What the store keeps besides tensors. No user's name has a "/", so none can stand for these.
FUNCTION, JOB, STEP = "function/", "job/", "step/"

_RULE = "letters, marks, digits, '_', '-' and '.', and not dots alone"

# No character decomposes into more code points than this, so longer text need not be normalised.
_MOST_PARTS = 4


class Stored(NamedTuple):
    """A stored tensor, less its values."""

    name: str
    spec: Spec
    device: str
    temporary: bool = False
    """It is in memory only, and goes when it has been unused for the lease."""

    def encoded(self) -> pb.Stored:
        name, (shape, dtype, _), device, temporary = self
        return pb.Stored(
            name=name, shape=shape, dtype=name_of(dtype), device=device, temporary=temporary
        )


def spec_in(stored: pb.Stored) -> Spec:
    return Spec(tuple(stored.shape), dtype_named(stored.dtype))


def new_name(text: object) -> str:
    """The normal form of a name to store under."""
    return own_name(_qualified(text, ArgumentError))


def existing_name(text: object) -> str:
    """The normal form of a name to look up, such as `w` or `alice:w`. What is none is not found."""
    return _qualified(text, NotFoundError)


def within(space: str, name: str) -> str:
    """What the store calls a function or a job: `alice:f` is `alice:function/f`."""
    owner, separator, own = name.rpartition(SEPARATOR)
    return f"{owner}{separator}{space}{own}"


def space_of(name: str) -> str:
    return name[name.find(SEPARATOR) + 1 : name.find("/") + 1]


def own_name(name: str) -> str:
    """Refuse to change a name that says whose it is."""
    if SEPARATOR in name:
        raise AuthError(f"{quote(name)} is read-only: USER:NAME is a tensor that USER has shared")
    return name


def user_name(text: object) -> str:
    return _normalised(text, ArgumentError, "user's name", MAX_USER_NAME_LENGTH)


def _qualified(text: object, refusal: type[Error]) -> str:
    parts: Sequence[object] = text.split(SEPARATOR, 1) if isinstance(text, str) else [text]
    return SEPARATOR.join([_normalised(part, refusal, "name", MAX_NAME_LENGTH) for part in parts])


def _normalised(text: object, refusal: type[Error], what: str, most: int) -> str:
    if isinstance(text, str) and len(text) <= _MOST_PARTS * most:
        name = unicodedata.normalize("NFC", text)
        if len(name) <= most and name.strip(".") and all(map(_allowed, name)):
            return name
    raise refusal(f"{quote(text)} is not a {what}; a {what} is 1 to {most} {_RULE}")


def _allowed(character: str) -> bool:
    return character in "_-." or unicodedata.category(character).startswith(("L", "M", "Nd"))
