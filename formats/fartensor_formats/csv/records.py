"""Lines into cells. A record is one line, unless a quoted cell has line breaks in it."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from fartensor_formats.csv.cells import SPREADSHEET_ERROR
from fartensor_protos.errors import FormatError, LimitError
from fartensor_protos.limits import MAX_CSV_COLUMNS, MAX_CSV_ROW_CHARS


class Record(NamedTuple):
    row: int
    """The number of its first line."""
    text: str
    """That line."""
    cells: list[str]
    """Without their padding. A comment has none, nor has a line of only delimiters and spaces."""

    @property
    def filled(self) -> int:
        """The number of cells, but for empty ones at the end."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count


def is_comment(line: str) -> bool:
    """A Markdown fence, which comes along with pasted text, is one too."""
    line = line.lstrip()
    return line.startswith(("#", "```")) and not SPREADSHEET_ERROR.match(line)


def records(lines: Iterator[str], row: int, delimiter: str) -> Iterator[Record]:
    """It takes a line only when it needs one. A space as the delimiter means any run of blanks."""
    for line in lines:
        taken = [line]
        if is_comment(line) or not line.replace(delimiter, "").strip():
            cells = []
        elif '"' in line:
            cells = _quoted(taken, lines, row, delimiter)
        else:
            cells = _split(line, delimiter)
        if len(cells) > MAX_CSV_COLUMNS:
            raise LimitError(f"row {row} has too many columns: the limit is {MAX_CSV_COLUMNS}")
        yield Record(row, line, list(map(str.strip, cells)))
        row += len(taken)


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return list(filter(None, line.replace("\t", " ").split(" ")))
    return line.split(delimiter, MAX_CSV_COLUMNS)


def _quoted(taken: list[str], lines: Iterator[str], row: int, delimiter: str) -> list[str]:
    """The cells of the record that `taken` starts. Any further lines of it are added there."""

    def feed() -> Iterator[str]:
        size = len(taken[0])
        yield _unpadded(taken[0], delimiter)
        for line in lines:
            taken.append(line)
            if (size := size + len(line) + 1) > MAX_CSV_ROW_CHARS:
                break
            yield _unpadded(line, delimiter)
        raise unclosed()

    def unclosed() -> FormatError:
        # Being lenient, this reader ends the first line with the cell that is still open.
        start = taken[0][: csv.field_size_limit()]
        column = len(next(csv.reader([start], delimiter=delimiter, skipinitialspace=True)))
        return FormatError(f"row {row}, column {column} opens a quote that is not closed")

    try:
        return next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        if len(taken) > 1:
            raise unclosed() from None
        # The quotes are part of the text, as in a title. They stay, so "1"2 is not read as 12.
        return _split(taken[0], delimiter)


def _unpadded(line: str, delimiter: str) -> str:
    """A strict reader takes no spaces after a closing quote."""
    if delimiter == " ":
        return line.replace("\t", " ").strip(" ") + "\n"
    if '" ' in line:
        line = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line)
    return line + "\n"
