"""The rows of a table, a block at a time."""

import re
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from fartensor_protos.errors import FormatError, LimitError, quote
from fartensor_protos.formats.csv.cells import MISSING, Cell, Kind, is_number, kind_of
from fartensor_protos.formats.csv.layout import Layout
from fartensor_protos.formats.csv.lines import Lines
from fartensor_protos.formats.csv.options import WORDS, Spell
from fartensor_protos.formats.csv.records import Record, is_comment, records
from fartensor_protos.formats.csv.report import Report
from fartensor_protos.formats.csv.selection import written
from fartensor_protos.formats.csv.values import NotANumberError, Values
from fartensor_protos.limits import MAX_CSV_EMPTY_ROWS, MAX_CSV_FOOTER_ROWS

_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum):?", re.IGNORECASE)
_TWO_WORDS = re.compile(r"[^\W\d]:? [^\W\d]")
_BETWEEN_NUMBERS = re.compile(r"(?<=\d)[;|\t ,](?=[-\d])")
_LONGEST_ADVICE = 60


class Body:
    def __init__(
        self, lines: Lines, layout: Layout, values: Values, report: Report, spell: Spell
    ) -> None:
        self.missing = self._passed_over = 0
        self._lines = lines
        self._first_row = lines.row
        self._layout = layout
        self._values = values
        self._report = report
        self._spell = spell
        # A row of data can equal a header of numbers, but not one of names.
        has_names = layout.header and not any(map(is_number, layout.header))
        self._names = layout.header if has_names else None
        # What these are depends on whether more data follows.
        self._footers: list[Record] = []
        self._blanks: list[range] = []

    def blocks(self) -> Iterator[NDArray[Any]]:
        """Arrays of whole rows, which may be flat."""
        lines, layout = self._lines, self._layout
        is_whole = layout.kept == list(range(layout.span.stop))
        while block := lines.block():
            is_clear = not (self._footers or layout.span.start)
            array = self._values.at_once(block, layout.delimiter) if is_clear else None
            if array is not None and array.shape[1] == layout.span.stop:
                self._end_blanks("gap")
                lines.drop(len(block))
                yield array if is_whole else array[:, layout.kept]
            elif rows := list(self._rows(lines.row + len(block))):
                yield self._array(rows)
        self._end_blanks("blank")
        for record in self._footers:
            self._report.skip(record.row, "footer", record.text)

    def _rows(self, stop: int) -> Iterator[Record]:
        """The rows of data that start before line `stop`."""
        for record in records(self._lines, self._lines.row, self._layout.delimiter):
            if not record.cells:
                self._pass_over(record)
            elif record.cells == self._names:
                self._report.skip(record.row, "header", record.text)
            elif len(self._footers) < MAX_CSV_FOOTER_ROWS and self._may_be_footer(record):
                self._footers.append(record)
            else:
                if self._footers:
                    yield from map(self._checked, self._footers)
                    self._footers.clear()
                if self._blanks:
                    self._end_blanks("gap")
                yield self._checked(record)
            if self._lines.row >= stop:
                return

    def _pass_over(self, record: Record) -> None:
        """A row that has an empty cell for each column may stand for missing values."""
        row, layout, blanks = record.row, self._layout, self._blanks
        self._passed_over += 1
        if self._passed_over > MAX_CSV_EMPTY_ROWS:
            raise LimitError(f"it has too many empty rows; the limit is {MAX_CSV_EMPTY_ROWS}")
        if is_comment(record.text):
            self._end_blanks("blank")
            self._report.skip(row, "comment", record.text)
        elif layout.span.stop > 1 and (
            layout.delimiter == " " or layout.delimiter not in record.text
        ):
            self._report.skip(row, "blank", "")
        elif blanks and blanks[-1].stop == row:
            blanks[-1] = range(blanks[-1].start, row + 1)
        else:
            if len(blanks) > MAX_CSV_FOOTER_ROWS:
                self._end_blanks("gap")
            blanks.append(range(row, row + 1))

    def _end_blanks(self, reason: str) -> None:
        for rows in self._blanks:
            self._report.skip_run(rows, reason)
        self._blanks.clear()

    def _may_be_footer(self, record: Record) -> bool:
        span, cells = self._layout.span, record.cells
        first = cells[min(span.start, len(cells) - 1)]
        if first[:1].isdigit() and len(cells) >= span.stop:  # The usual case, decided cheaply.
            return False
        if _TOTAL.fullmatch(first):
            return True
        if len(span) == 1:  # Where a single word is as likely a typo.
            return bool(_TWO_WORDS.search(record.text)) and kind_of(first) is Kind.TEXT
        if span.start in self._layout.labels and len(cells) >= span.stop:
            return False
        is_prose = record.filled <= span.start + 1 or (
            len(cells) != span.stop and not any(map(is_number, cells))
        )
        return is_prose and kind_of(first) is Kind.TEXT

    def _checked(self, record: Record) -> Record:
        span, cells = self._layout.span, record.cells
        if len(cells) >= span.stop and not any(cells[span.stop :]) and not any(cells[: span.start]):
            return record
        if len(cells) < span.stop:
            problem = f"row {record.row}, {quote(record.text)}, ends before column {len(cells) + 1}"
            advice = "write NA for a missing value"
        else:
            at = next(i for i, cell in enumerate(cells) if cell and i not in span)
            problem = str(Cell(record.row, at + 1, cells[at]))
            wider = written(list(range(min(at, span.start), max(at + 1, span.stop))))
            advice = f"if they have empty cells there, use {self._spell('columns', wider)}"
        if self._layout.delimiter == "," and is_number(record.text.strip()) and len(cells) > 1:
            advice += f", or if the comma is a decimal mark, {self._spell('decimal', 'comma')}"
        raise FormatError(
            f"{problem}, but the other rows have column{'s' * (len(span) > 1)} "
            f"{written(list(span))}; {advice}"
        )

    def _array(self, rows: list[Record]) -> NDArray[Any]:
        kept = self._layout.kept
        texts = [row.cells[i] for row in rows for i in kept]
        filled = ["nan" if text.lower() in MISSING else text for text in texts]
        self.missing += filled.count("nan") - texts.count("nan")
        array = self._values.at_once([";".join(filled)], ";")
        if array is not None and array.size == len(texts):
            return array
        try:
            return self._values.one_by_one(
                [Cell(row.row, i + 1, row.cells[i]) for row in rows for i in kept]
            )
        except NotANumberError as error:
            raise FormatError(f"{error}; {self._advice(error.cell, rows[0])}") from None

    def _advice(self, cell: Cell, first: Record) -> str:
        layout = self._layout
        if "\ufffd" in cell.text:
            return f"name the file's encoding, as in {self._spell('encoding', 'cp1252')}"
        if len(layout.span) == 1 and (mark := _BETWEEN_NUMBERS.search(cell.text)):
            return f"if it is several, use {self._spell('delimiter', WORDS[mark[0]])}"
        is_under_header = layout.header and cell.row == self._first_row
        if is_under_header and not any(map(is_number, first.cells)) and not layout.labels:
            skip = self._spell("skip_rows", str(cell.row))
            return f"correct it, or if the row is part of the header, use {skip}"
        rest = written([i for i in layout.kept if i not in layout.labels and i != cell.column - 1])
        if not rest:
            return "correct it, or write NA for a missing value"
        if len(rest) > _LONGEST_ADVICE:
            return f"list the columns to keep, as in {self._spell('columns', rest.split(',')[0])}"
        leave_out = f"keep the other columns with {self._spell('columns', rest)}"
        return leave_out if cell.column - 1 in layout.labels else f"correct it, or {leave_out}"
