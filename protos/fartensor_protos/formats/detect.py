"""Telling a format by its first bytes."""

from typing import Literal, TypeAlias

from numpy.lib.format import MAGIC_PREFIX

from fartensor_protos.errors import EmptyFileError, FormatError, quote
from fartensor_protos.formats import csv, json
from fartensor_protos.formats.reader import Reader

Format: TypeAlias = Literal["npy", "npz", "safetensors"]

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")  # A member, or the end of an archive that has none.
_PICKLE = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def signed_format(head: bytes) -> Format | None:
    """The binary format that data which starts like this is in, if any."""
    if head.startswith(MAGIC_PREFIX):
        return "npy"
    # safetensors has no magic. It starts with the 64-bit length of its header, which is JSON.
    if head[4:9] == b"\0\0\0\0{" and head[9:10] in b'" \n}':
        return "safetensors"
    return "npz" if head.startswith(_ZIP) else None


def text_format(reader: Reader) -> Literal["csv", "json"] | None:
    """The text format of what comes next, if it is text. None of it is consumed."""
    # Another array may follow .npy or safetensors in the stream, so do not look far into those.
    if signed_format(reader.peek(10)):
        return None
    head = reader.peek(csv.TEXT_HEAD_BYTES)
    return ("json" if json.is_json(head) else "csv") if csv.is_text(head) else None


def detect(reader: Reader) -> Format:
    """The format of what comes next, none of which is consumed."""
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
