"""Telling the rows above a table, its header and its first row of data apart."""

import re
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

from fartensor_formats.advice import refusal, way
from fartensor_formats.csv.cells import Cell, Kind, is_number, kind_of
from fartensor_formats.csv.records import Record, records
from fartensor_formats.missing import Markers
from fartensor_protos.errors import FormatError, quote

_YEAR = re.compile("(?:18|19|20|21)[0-9]{2}")
_INTEGER = re.compile("-?[0-9]{1,20}")


class Heading(NamedTuple):
    """The records of a sample that have cells, in three parts."""

    titles: list[Record]
    """With any rows of units under the header."""
    header: Record | None
    rows: list[Record]
    may_lack_a_name: bool = False
    """The header is a name short, and nothing shows that the first column is meant to have none."""


class _Outline(NamedTuple):
    """What the rows of the table are like, to hold the rows above them against."""

    delimiter: str
    width: int
    """Without the empty cells of trailing delimiters."""
    numeric: set[int]
    """The columns with numbers in them."""

    def is_data(self, record: Record) -> bool:
        """Whether the search for a header ends here."""
        kinds = [kind_of(cell) for cell in record.cells]
        if not record.filled:  # Quoted empty cells, which is how some write a blank row.
            return False
        if kinds[0] is not Kind.TEXT:
            return Kind.NUMBER in kinds or not self._has_words(record)
        is_setting = record.filled == 2 < self.width  # Such as "Samples,100".
        return Kind.NUMBER in kinds and not (is_setting or self._is_prose(record))

    def has_names(self, record: Record) -> bool:
        if record.filled == 1 < self.width or self._is_prose(record):
            return False
        is_short = len(record.cells) < self.width
        return (is_short or self._has_words(record)) and not any(map(is_number, record.cells))

    def is_title(self, record: Record) -> bool:
        """With no header below to show it, a row is a title only if it cannot be data."""
        is_label = len(record.cells) > 1 and 0 not in self.numeric
        return self._is_prose(record) or (record.filled == 1 < self.width and not is_label)

    def _has_words(self, record: Record) -> bool:
        cells = (cell for i, cell in enumerate(record.cells) if i in self.numeric)
        return Kind.TEXT in map(kind_of, cells)

    def _is_prose(self, record: Record) -> bool:
        return self.delimiter == " " and record.filled != self.width


def divide(sample: list[Record], delimiter: str, header: bool | None) -> Heading:
    """Only a row with no number in it is taken for a header, unless `header` says there is one."""
    filled = [record for record in sample if record.cells]
    if not filled:
        return Heading([], None, [])
    table = typical(filled)
    numeric = {i for row in table for i, cell in enumerate(row.cells) if is_number(cell)}
    width = max(row.filled for row in table)
    outline = _Outline(delimiter, width, numeric or set(range(width)))

    start = next((i for i, x in enumerate(filled) if outline.is_data(x)), len(filled))
    if header is not False and start and (short := _with_row_names(filled, start, delimiter)):
        return short
    named = [i for i in range(start) if outline.has_names(filled[i])]
    if named and header is not False:
        if not numeric or len(numeric) == 1 < width:
            named = named[:1]  # Beside labels, a word in the one column of numbers is a typo.
        elif named[1:] and _may_be_faulty_data(filled[named[-1]]):
            named.pop()
        at = named[-1]
        # Names may have units under them. With few columns, a title is as likely to fit.
        while width > 2 and at - 1 in named and _is_stacked(filled[at - 1], filled[at]):
            at -= 1
        end = named[-1] + 1 + _names_the_index(filled[named[-1] : named[-1] + 3])
        return Heading(filled[:at] + filled[at + 1 : end], filled[at], filled[end:])

    start = next((i for i in range(start) if not outline.is_title(filled[i])), start)
    titles, rows = filled[:start], filled[start:]
    if header is False or not rows:
        return Heading(titles, None, rows)
    if commented := _commented_header(sample, rows[0], delimiter):
        return Heading(titles, commented, rows)
    if header or _is_pandas_default(rows):
        return Heading(titles, rows[0], rows[1:])
    return Heading(titles, None, rows)


def typical(rows: list[Record]) -> list[Record]:
    """The rows of the commonest length. Titles and footers, having no numbers, have no say."""
    rows = [row for row in rows if any(map(is_number, row.cells))] or rows
    length = mode(len(row.cells) for row in rows)
    return [row for row in rows if len(row.cells) == length]


def check_is_data(rows: list[Record], kept: list[int], markers: Markers) -> None:
    """Refuse a first row that may be a header with numbers in it."""
    first, needed = rows[0], max(kept) + 1
    below = [row for row in rows[1:] if len(row.cells) >= needed]
    if not below or len(first.cells) < needed:
        return
    as_header = way(f"row {first.row} is a header", header="true")
    for i in kept:
        is_word = kind_of(first.cells[i]) in (Kind.TEXT, Kind.GARBLED)
        if is_word and any(is_number(row.cells[i]) for row in below):
            headers = (x for x in below if all(kind_of(x.cells[j]) is Kind.TEXT for j in kept))
            word, ways = first.cells[i], [as_header]
            if kind_of(word) is Kind.GARBLED or any(word in row.cells for row in below):
                ways = [*markers.ways_with(word), as_header]
            if later := next(headers, None):
                ways = [way(f"the table starts at row {later.row}", skip_rows=str(later.row - 1))]
            error = FormatError(f"{Cell(first.row, i + 1, word)}, not a number")
            raise refusal(error, *ways, remedy="correct it")

    kept = [i for i in kept if is_number(first.cells[i])]
    names = [first.cells[i] for i in kept]
    if _stand_apart(names, [row.cells[i] for row in below for i in kept]):
        cell = Cell(first.row, kept[0] + 1, names[0])
        raise refusal(
            FormatError(f"{cell}, and the row, {quote(first.text)}, may be a header or data"),
            as_header,
            way(f"row {first.row} is data", header="false"),
        )


def counts_from(start: int, cells: list[str]) -> bool:
    return all(cell == str(n) for n, cell in enumerate(cells, start))


def _with_row_names(filled: list[Record], start: int, delimiter: str) -> Heading | None:
    """R's `write.table` and pandas' `to_string` give the column of row names no cell above it."""
    above, rows = filled[start - 1], filled[start:]
    if not rows or above.row + 1 != rows[0].row or len(above.cells) + 1 != len(rows[0].cells):
        return None
    if not (all(above.cells) and rows[0].cells[-1]) or any(map(is_number, above.cells)):
        return None
    is_from_r = above.text[0] == rows[0].text[0] == '"' and rows[0].text.rstrip()[-1] != '"'
    index = [row.cells[0] for row in typical(rows)]
    is_count = len(index) > 1 and (counts_from(0, index) or counts_from(1, index))
    is_printed = delimiter == above.text[0] == " " and counts_from(0, index) and is_count
    if not (is_from_r or is_printed or (is_count and len(above.cells) > 1)):
        return None
    header = above._replace(cells=["", *above.cells])
    return Heading(filled[: start - 1], header, rows, not (is_from_r or is_printed))


def _names_the_index(rows: list[Record]) -> bool:
    """Under several rows of names, pandas gives the index's name a row to itself."""
    if len(rows) < 3 or rows[0].cells[0] or rows[1].filled != 1:
        return False
    return kind_of(rows[1].cells[0]) is Kind.TEXT and is_number(rows[2].cells[0])


def _may_be_faulty_data(record: Record) -> bool:
    """Such as `about 5` or `NA,oops`, which under a row of names is no second header."""
    if record.filled == 1:
        return any(map(is_number, record.cells[0].split()))
    return Kind.MISSING in map(kind_of, filter(None, record.cells))


def _is_stacked(upper: Record, lower: Record) -> bool:
    return upper.row + 1 == lower.row and all(upper.cells[1:]) and upper.filled >= lower.filled


def _commented_header(sample: list[Record], first: Record, delimiter: str) -> Record | None:
    """The header as `numpy.savetxt` writes it."""
    above = next((x for x in sample if x.row == first.row - 1 and x.text.startswith("#")), None)
    if above is None or above.cells or '"' in above.text:
        return None
    (names,) = records(iter([above.text.lstrip("# \t")]), above.row, delimiter)
    if len(names.cells) != len(first.cells) or any(map(is_number, names.cells)):
        return None
    return above._replace(cells=names.cells)


def _is_pandas_default(rows: list[Record]) -> bool:
    """Columns and rows both numbered from 0, around an empty corner."""
    (corner, *names), index = rows[0].cells, [row.cells[0] for row in rows[1:]]
    return bool(names and index) and not corner and counts_from(0, names) and counts_from(0, index)


def _stand_apart(names: list[str], cells: list[str]) -> bool:
    """Whether `names` are pandas' 0, 1, 2 or a run of years, over `cells` of another sort."""
    numbers = list(filter(is_number, cells))
    fractions = sum("." in cell or "," in cell for cell in numbers)
    if len(names) < 2:  # pandas writes a point in every float, which a first 0 among them lacks.
        return names == ["0"] and fractions == len(numbers) > 0
    are_fractions = 2 * fractions >= max(len(numbers), 1)
    if counts_from(0, names):
        return are_fractions or (len(names) > 2 and not _goes_on(names, cells[: len(names)]))
    if not all(map(_YEAR.fullmatch, names)) or all(map(_YEAR.fullmatch, cells)):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(names)}
    is_run = steps <= set(range(1, 11)) or steps <= set(range(-10, 0))
    return is_run and (are_fractions or len(names) > 2)


def _goes_on(count: list[str], row: list[str]) -> bool:
    """Whether a row is of one sort with the 0, 1, 2 above it: in even steps, or a permutation."""
    if not all(map(_INTEGER.fullmatch, row)):
        return False
    return sorted(row) == sorted(count) or len({int(b) - int(a) for a, b in pairwise(row)}) == 1
