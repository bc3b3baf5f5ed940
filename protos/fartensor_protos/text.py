"""Bytes into text. chardet names the encoding, and Python's codecs do the rest."""

import codecs
from collections.abc import Iterable, Iterator

from fartensor_protos.errors import FormatError

_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # What chardet calls text with a byte-order mark.
# No two of these read the same bytes as different numbers, so a wrong guess only garbles names.
_CANDIDATES = (*_MARKED, "ascii", "utf-8", "utf-16-le", "utf-16-be", "cp1252")


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text, without its byte-order mark, which outranks `encoding`. Bad bytes are U+FFFD."""
    return "".join(decode_pieces([data], encoding))


def decode_pieces(pieces: Iterable[bytes], encoding: str | None = None) -> Iterator[str]:
    """`decode` for a stream. ASCII settles nothing: the first piece that is not ASCII decides."""
    name, decoder = None, codecs.getincrementaldecoder("ascii")()
    try:
        for piece in pieces:
            if name is None or (name == "ascii" and not encoding and not piece.isascii()):
                name = _encoding_of(piece, encoding)
                decoder = codecs.getincrementaldecoder(name)("replace")
            yield decoder.decode(piece)
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:  # Such as for UTF-16 whose byte order does not show.
        raise FormatError(f"it is not {name} text: {error}") from None


def _encoding_of(data: bytes, stated: str | None) -> str:
    import chardet  # It is slow to import, and most programs read no text.

    guess = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_CANDIDATES, compat_names=False
    )
    found = guess["encoding"] or "ascii"
    return found if not stated or found in _MARKED or found.startswith(f"{stated}-") else stated
