"""A stream's lines, decoded a block at a time, whatever ends them."""

import codecs
import io
from collections.abc import Iterator

from fartensor_protos.errors import FormatError, LimitError
from fartensor_protos.formats.csv.encoding import encoding_of
from fartensor_protos.formats.csv.options import Spell
from fartensor_protos.formats.reader import Reader
from fartensor_protos.limits import CSV_BLOCK_BYTES, CSV_ENCODING_BYTES, MAX_CSV_ROW_CHARS

# Byte-order marks, which joined files have in their middle too; the zero-width space and marks of
# direction that come with pasted text; and DOS's end of file.
_INVISIBLE = "\ufeff\u200b\u200e\u200f\x1a"


class Lines:
    """An iterator that can also look ahead, and hand over many lines at once."""

    def __init__(self, reader: Reader, encoding: str | None, spell: Spell) -> None:
        self.row = 1
        """The number of the next line."""
        self._blocks = _blocks(reader, encoding, spell)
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


def _blocks(reader: Reader, encoding: str | None, spell: Spell) -> Iterator[list[str]]:
    """Lists of whole lines, none empty."""
    encoding = encoding_of(reader.peek(CSV_ENCODING_BYTES), encoding)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
    row, unfinished, ended = 1, "", False
    while not ended:
        data = reader.read(len(reader.peek(CSV_BLOCK_BYTES)), "the text")
        ended = not data
        text = unfinished + decoder.decode(data, ended)
        for character in _INVISIBLE:
            text = text.replace(character, "")
        if "\0" in text:
            row += text.count("\n", 0, text.index("\0"))
            raise FormatError(
                f"row {row} has a NUL character, so the file is binary or damaged; "
                f"if it is text in another encoding, name that, as in {spell('encoding', 'utf-16')}"
            )
        lines = text.split("\n")
        if len(lines[0]) > MAX_CSV_ROW_CHARS:  # The others began in this block, which is shorter.
            raise LimitError(f"row {row} is too long: the limit is {MAX_CSV_ROW_CHARS} characters")
        unfinished = "" if ended and lines[-1] else lines.pop()
        row += len(lines)
        if lines:
            yield lines
