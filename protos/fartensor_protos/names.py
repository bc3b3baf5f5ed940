"""The names under which tensors are stored, and what is known of a stored tensor."""

import unicodedata
from typing import NamedTuple

from fartensor_protos.errors import ArgumentError, Error, NotFoundError, quote
from fartensor_protos.limits import MAX_NAME_LENGTH
from fartensor_protos.spec import Spec

_RULE = f"1 to {MAX_NAME_LENGTH} letters, marks, digits, '_', '-' and '.', and not dots alone"

# No character decomposes into more code points than this, so longer text need not be normalised.
_MOST_PARTS = 4


class Stored(NamedTuple):
    """A stored tensor, less its values."""

    name: str
    spec: Spec
    device: str
    temporary: bool = False
    """It is in memory only, and goes when it has been unused for the lease."""


def new_name(text: object) -> str:
    """The normal form of a name to store under."""
    return _normalised(text, ArgumentError)


def existing_name(text: object) -> str:
    """The normal form of a name to look up. What cannot be a name is not found."""
    return _normalised(text, NotFoundError)


def _normalised(text: object, refusal: type[Error]) -> str:
    if isinstance(text, str) and len(text) <= _MOST_PARTS * MAX_NAME_LENGTH:
        name = unicodedata.normalize("NFC", text)
        if len(name) <= MAX_NAME_LENGTH and name.strip(".") and all(map(_allowed, name)):
            return name
    raise refusal(f"{quote(text)} is not a name; a name is {_RULE}")


def _allowed(character: str) -> bool:
    return character in "_-." or unicodedata.category(character).startswith(("L", "M", "Nd"))
