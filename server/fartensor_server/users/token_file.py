"""Tokens: their scopes and digests, and reading one from a file, such as a container's secret."""

import hashlib
from enum import StrEnum
from pathlib import Path

from fartensor_formats import text
from fartensor_protos.errors import AuthError, FormatError
from fartensor_protos.rpc import clean_token
from fartensor_server.users import private_files

_MAX_BYTES = 4096


class Scope(StrEnum):
    """What a token is good for."""

    full = "full"
    read = "read"
    metrics = "metrics"


def digest(token: str) -> str:
    """A token is 192 random bits, so a salt or a slow hash would add nothing."""
    return "sha256:" + hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read_token(path: Path) -> str:
    """The token in a file, whatever byte order mark, encoding and line end an editor gave it."""
    try:
        return clean_token(text.decode(private_files.read(path, _MAX_BYTES)))
    except (OSError, FormatError) as error:  # AuthError is an OSError.
        reason = getattr(error, "strerror", None) or error
        raise AuthError(f"cannot read a token from {str(path)!r}: {reason}") from None
