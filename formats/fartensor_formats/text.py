"""Bytes into text. chardet names the encoding, and Python's codecs do the rest."""

import codecs
import threading
from collections.abc import Iterable, Iterator
from itertools import chain

from fartensor_protos.errors import FormatError

# These show in the bytes beyond doubt, so they outrank a stated encoding.
_EVIDENT = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# No two of these read the same bytes as different numbers, so a wrong guess only garbles names.
_CANDIDATES = (*_EVIDENT, "ascii", "utf-8", "cp1252")
# chardet loads 30 MiB of models on first use, and does so in every thread that comes meanwhile.
_detecting = threading.Lock()


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text, without its byte-order mark. Bad bytes are U+FFFD."""
    return "".join(decode_pieces(data, (), encoding))


def decode_pieces(head: bytes, rest: Iterable[bytes], encoding: str | None) -> Iterator[str]:
    """`decode` for a stream, whose `head` tells the encoding."""
    import chardet  # It is slow to import, and most programs read no text.

    with _detecting:
        found = chardet.detect(
            head,
            include_encodings=_EVIDENT if encoding else _CANDIDATES,
            compat_names=False,
            no_match_encoding=None,
            empty_input_encoding=None,
        )["encoding"]
    name = found if found and found != "ascii" else encoding or "utf-8"
    try:
        yield from codecs.iterdecode(chain([head], rest), name, "replace")
    except UnicodeError as error:  # Such as for UTF-16 whose byte order does not show.
        raise FormatError(f"it is not {name} text: {error}") from None
