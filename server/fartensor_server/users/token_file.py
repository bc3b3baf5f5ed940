"""Reads a token from a file, such as a container's secret."""

from pathlib import Path

from fartensor_formats import text
from fartensor_protos.errors import AuthError, FormatError
from fartensor_protos.rpc import clean_token

_MAX_BYTES = 4096


def read_token(path: Path) -> str:
    """The token in a file, whatever byte order mark, encoding and line end an editor gave it."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise AuthError(f"it is longer than {_MAX_BYTES} bytes")
        return clean_token(text.decode(data))
    except (OSError, FormatError) as error:  # AuthError is an OSError.
        reason = getattr(error, "strerror", None) or error
        raise AuthError(f"cannot read a token from {str(path)!r}: {reason}") from None
