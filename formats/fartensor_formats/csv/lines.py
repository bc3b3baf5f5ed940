"""A stream's lines, decoded a block at a time, whatever ends them."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain

from fartensor_formats.advice import refusal, way
from fartensor_formats.text import decode_pieces
from fartensor_protos.errors import FormatError, LimitError
from fartensor_protos.limits import CSV_ENCODING_BYTES, MAX_CSV_ROW_CHARS

# Byte-order marks, which joined files have in their middle too; the zero-width space and marks of
# direction that come with pasted text; and DOS's end of file.
_INVISIBLE = "\ufeff\u200b\u200e\u200f\x1a"

# `csv.writer` ends lines so on Windows, unless its file was opened with newline="". The form feed
# keeps the blank line that results from passing for a missing value in a table of one column.
_DOUBLED_RETURN = ("\r\r\n", "\n\f\n")


class Lines:
    """An iterator that can also look ahead, and hand over many lines at once."""

    def __init__(self, pieces: Iterable[bytes], encoding: str | None) -> None:
        self.row = 1
        """The number of the next line."""
        self._blocks = _blocks(pieces, encoding)
        self._waiting: list[str] = []
        self._at = 0

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        if self._at == len(self._waiting):
            self._waiting, self._at = next(self._blocks), 0
        self._at += 1
        self.row += 1
        return self._waiting[self._at - 1]

    def ahead(self) -> Iterator[str]:
        """The lines to come. They stay to be read, and so stay in memory."""
        yield from self._waiting[self._at :]
        for block in self._blocks:
            self._waiting += block
            yield from block

    def block(self) -> list[str]:
        """Some of the lines to come, or none at the end. They stay to be read."""
        self._waiting, self._at = self._waiting[self._at :] or next(self._blocks, []), 0
        return self._waiting

    def drop(self, count: int) -> None:
        while count and (waiting := len(self.block())):
            self._at = min(count, waiting)
            self.row += self._at
            count -= self._at


def _blocks(pieces: Iterable[bytes], encoding: str | None) -> Iterator[list[str]]:
    """Lists of whole lines, none empty."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    row, unfinished = 1, ""
    head, rest = b"", iter(pieces)
    while len(head) < CSV_ENCODING_BYTES and (piece := next(rest, b"")):
        head += piece
    for decoded in chain(decode_pieces(head, rest, encoding), [None]):
        ended = decoded is None
        text = unfinished + newlines.decode((decoded or "").replace(*_DOUBLED_RETURN), ended)
        for character in _INVISIBLE:
            text = text.replace(character, "")
        if "\0" in text:
            row += text.count("\n", 0, text.index("\0"))
            raise refusal(
                FormatError(f"row {row} has a NUL character, so the file is binary or damaged"),
                way("it is UTF-16", encoding="utf-16-le"),
                way("it is UTF-16", encoding="utf-16-be"),
                remedy="save it again as UTF-8",
            )
        lines = text.split("\n")
        if len(lines[0]) > MAX_CSV_ROW_CHARS:  # The others began in this block, which is shorter.
            raise LimitError(f"row {row} is too long: the limit is {MAX_CSV_ROW_CHARS} characters")
        unfinished = "" if ended and lines[-1] else lines.pop()
        row += len(lines)
        if lines:
            yield lines
