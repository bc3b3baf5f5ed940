"""Telling a format by its first bytes."""

from typing import Literal, TypeAlias

from numpy.lib.format import MAGIC_PREFIX

from fartensor_protos.errors import EmptyFileError, FormatError, quote
from fartensor_protos.formats.reader import Reader

Format: TypeAlias = Literal["npy", "npz", "safetensors"]

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")  # A member, or the end of an archive that has none.
_PICKLE = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def detect(reader: Reader) -> Format:
    """The format of what comes next, none of which is consumed."""
    head = reader.peek(9)
    if not head:
        raise EmptyFileError("it is empty, or has been read to its end")
    if head.startswith(MAGIC_PREFIX):
        return "npy"
    # safetensors has no magic. It starts with a 64-bit length, which may look like a pickle's.
    if head.startswith(_PICKLE) and head[4:] != b"\0\0\0\0{":
        raise pickled("it is a pickle")
    if head[8:] == b"{":
        return "safetensors"
    if head.startswith(_ZIP):
        return "npz"
    raise FormatError(f"it is not .npy, .npz or safetensors: it starts with {quote(head)}")


def pickled(finding: str) -> FormatError:
    return FormatError(
        f"{finding}; pickled content is never loaded, since it can run code. "
        "Have its numbers saved as .npy, .npz or safetensors"
    )
