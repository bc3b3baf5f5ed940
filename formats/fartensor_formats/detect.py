"""Telling a format by its first bytes."""

import re
from typing import Literal, TypeAlias

from numpy.lib.format import MAGIC_PREFIX

from fartensor_formats import json
from fartensor_formats.reader import Reader
from fartensor_formats.text import decode
from fartensor_protos.errors import EmptyFileError, FormatError, quote
from fartensor_protos.limits import CSV_BLOCK_BYTES

Format: TypeAlias = Literal["npy", "npz", "safetensors"]

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")  # A member, or the end of an archive that has none.
_PICKLE = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")

_JUDGED_CHARS = 4096  # A stray control character further down is for the reader to point out.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0e-\x19\x1b-\x1f\x7f]")
# Almost any bytes are text in some encoding, so beyond ASCII it takes a sign of numbers or prose.
_WRITTEN = re.compile(r'[0-9][\t\r\n ,;|\]}]|[\t\r\n ,;|][0-9]|[a-z]{3}[\r\n ,;"]')


def signed_format(head: bytes) -> Format | None:
    """The binary format that data which starts like this is in, if any."""
    if head.startswith(MAGIC_PREFIX):
        return "npy"
    # safetensors has no magic. It starts with the 64-bit length of its header, which is JSON.
    if head[4:9] == b"\0\0\0\0{" and head[9:10] in b'" \n}':
        return "safetensors"
    return "npz" if head.startswith(_ZIP) else None


def opening_text(reader: Reader, encoding: str | None = None) -> str | None:
    """How what comes next starts, if it is text and not raw numbers. None of it is consumed."""
    # Another array may follow .npy or safetensors in the stream, so do not look far into those.
    if signed_format(reader.peek(10)):
        return None
    text = decode(reader.peek(CSV_BLOCK_BYTES), encoding)
    is_text = not _CONTROL.search(text, 0, _JUDGED_CHARS) and (
        text.isascii() or _WRITTEN.search(text)
    )
    return text if text and is_text else None


def text_format(opening: str) -> Literal["csv", "json"]:
    return "json" if json.is_json(opening) else "csv"


def detect(reader: Reader, encoding: str | None = None) -> Format | Literal["csv", "json"]:
    """The format of what comes next, none of which is consumed."""
    if opening := opening_text(reader, encoding):
        return text_format(opening)
    head = reader.peek(9)
    if not head:
        raise EmptyFileError("it is empty, or has been read to its end")
    if signed := signed_format(head):
        return signed
    if head.startswith(_PICKLE):
        raise pickled("it is a pickle")
    if head[8:] == b"{":
        return "safetensors"  # With a length that its reader will refuse.
    raise FormatError(f"it is not .npy, .npz, safetensors or text: it starts with {quote(head)}")


def pickled(finding: str) -> FormatError:
    return FormatError(
        f"{finding}; pickled content is never loaded, since it can run code. "
        "Have its numbers saved as .npy, .npz or safetensors"
    )
