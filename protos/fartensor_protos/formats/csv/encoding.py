"""Telling text from binary data, and its encoding, by the first bytes."""

import codecs
import re

TEXT_HEAD_BYTES = 4096

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0e-\x19\x1b-\x1f\x7f]")


def is_text(head: bytes) -> bool:
    """Whether the first bytes of a file look like text, as against raw binary numbers."""
    head = head[:TEXT_HEAD_BYTES]
    encoding = encoding_of(head)
    text = codecs.getincrementaldecoder(encoding)("replace").decode(head)
    if not text or _CONTROL.search(text):
        return False
    # Any bytes are text in a code page, so there it takes the look of a table too.
    mostly_ascii = 2 * len(text.encode("ascii", "ignore")) > len(text)
    return encoding != "cp1252" or (mostly_ascii and ("\n" in text or "\r" in text))


def encoding_of(head: bytes, stated: str | None = None) -> str:
    """A byte-order mark outranks `stated`. A wrong code page garbles names, but no digit."""
    for encoding in _MARKED:
        if head.startswith("\ufeff".encode(encoding)):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    order = "be" if even > odd else "le"
    if stated:
        return f"{stated}-{order}" if stated in ("utf-16", "utf-32") else stated
    if 4 * abs(even - odd) > len(head):  # Most characters have a zero byte, on the same side.
        return f"utf-16-{order}"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
