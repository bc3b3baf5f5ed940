"""Reads a token from a file, such as a container's secret."""

import codecs
from pathlib import Path

from fartensor_protos.errors import AuthError
from fartensor_protos.rpc import clean_token

_MAX_BYTES = 4096


def read_token(path: Path) -> str:
    """The token in a file, whatever byte order mark, encoding and line end an editor gave it."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise AuthError(f"it is longer than {_MAX_BYTES} bytes")
        utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return clean_token(data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace"))
    except OSError as error:  # AuthError is one.
        reason = error.strerror or error
        raise AuthError(f"cannot read a token from {str(path)!r}: {reason}") from None
