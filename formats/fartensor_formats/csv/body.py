"""The rows of a table, a block at a time."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from fartensor_formats.advice import Way, refusal, way
from fartensor_formats.csv.cells import Cell, Kind, is_number, kind_of
from fartensor_formats.csv.empty_rows import EmptyRows
from fartensor_formats.csv.layout import Layout
from fartensor_formats.csv.lines import Lines
from fartensor_formats.csv.options import WORDS, Options
from fartensor_formats.csv.records import Record, is_comment, records
from fartensor_formats.csv.report import Report
from fartensor_formats.csv.selection import written
from fartensor_formats.csv.values import NotANumberError, Values
from fartensor_protos.errors import FormatError, LimitError, quote
from fartensor_protos.limits import MAX_CSV_EMPTY_ROWS, MAX_CSV_FOOTER_ROWS

_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum):?", re.IGNORECASE)
_TWO_WORDS = re.compile(r"[^\W\d]:? [^\W\d]")
_BETWEEN_NUMBERS = re.compile(r"(?<=\d)[;|\t ,](?=[-\d])")
_LONGEST_ADVICE = 200
_BATCH_CELLS = 1 << 15


class Body:
    def __init__(
        self, lines: Lines, layout: Layout, values: Values, options: Options, report: Report
    ) -> None:
        self._passed_over = 0
        self._lines = lines
        self._first_row = lines.row
        self._layout = layout
        self._values = values
        self._options = options
        self._markers = options.markers
        self._report = report
        # A row of data can equal a header of numbers, but not one of names.
        has_names = layout.header and not any(map(is_number, layout.header))
        self._names = layout.header if has_names else None
        # What these are depends on whether more data follows.
        self._footers: list[Record] = []
        self._empty = EmptyRows(layout, options.empty_rows, report)

    def blocks(self) -> Iterator[NDArray[Any]]:
        """Arrays of whole rows, which may be flat."""
        lines, layout, width = self._lines, self._layout, self._layout.span.stop
        kept = slice(None) if layout.kept == list(range(width)) else layout.kept
        while block := lines.block():
            is_clear = not (self._footers or self._empty.waiting or layout.span.start)
            array = self._values.at_once(block, layout.delimiter, width, kept) if is_clear else None
            if array is None:
                yield from self._arrays(self._rows(lines.row + len(block)))
            else:
                self._empty.is_under_data = True
                lines.drop(len(block))
                yield array
        yield from self._arrays(self._empty.at_end(self._footers[0].row if self._footers else None))
        for record in self._footers:
            self._report.skip(record.row, "footer", record.text)

    def _rows(self, stop: int) -> Iterator[Record]:
        """The rows of data that start before line `stop`."""
        empty = self._empty
        for record in records(self._lines, self._lines.row, self._layout.delimiter):
            if not record.cells:
                self._pass_over(record)
            elif record.cells == self._names:
                self._report.skip(record.row, "header", record.text)
            elif len(self._footers) < MAX_CSV_FOOTER_ROWS and self._may_be_footer(record):
                self._footers.append(record)
            else:
                for row in (*self._footers, record) if self._footers else (record,):
                    if empty.waiting:
                        yield from empty.above(row.row)
                    empty.is_under_data = True
                    yield self._checked(row)
                self._footers.clear()
            if self._lines.row >= stop:
                return

    def _pass_over(self, record: Record) -> None:
        self._passed_over += 1
        if self._passed_over - self._empty.kept > MAX_CSV_EMPTY_ROWS:
            raise LimitError(f"it has too many empty rows; the limit is {MAX_CSV_EMPTY_ROWS}")
        if is_comment(record.text):
            self._empty.note_comment()
            self._report.skip(record.row, "comment", record.text)
        elif self._layout.may_be_row(record.text):
            self._empty.add(record.row)
        else:
            self._report.skip(record.row, "blank", "")

    def _may_be_footer(self, record: Record) -> bool:
        span, cells = self._layout.span, record.cells
        first = cells[min(span.start, len(cells) - 1)]
        if first[:1].isdigit() and len(cells) >= span.stop:  # The usual case, decided cheaply.
            return False
        if first and first.lower() in self._markers.words:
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
        span, index, cells = self._layout.span, self._layout.index_column, record.cells
        if len(cells) < span.stop or any(cells[span.stop :]) or any(cells[: span.start]):
            raise self._misshapen(record)
        if index is not None and not is_number(cells[index]) and record.filled:
            raise refusal(
                FormatError(f"{Cell(record.row, index + 1, cells[index])}, in the rows' numbers"),
                way("the row is data all the same", columns=written(self._layout.kept)),
            )
        return record

    def _misshapen(self, record: Record) -> FormatError:
        span, cells, ways = self._layout.span, record.cells, []
        if len(cells) < span.stop:
            problem = f"row {record.row}, {quote(record.text)}, ends before column {len(cells) + 1}"
        else:
            at = next(i for i, cell in enumerate(cells) if cell and i not in span)
            problem = str(Cell(record.row, at + 1, cells[at]))
            wider = written(list(range(min(at, span.start), max(at + 1, span.stop))))
            ways.append(way("they have empty cells there", columns=wider))
        if self._layout.delimiter == "," and is_number(record.text.strip()) and len(cells) > 1:
            ways.append(way("the comma is the decimal mark", decimal="comma"))
        columns = f"column{'s' * (len(span) > 1)} {written(list(span))}"
        error = FormatError(f"{problem}, but the other rows have {columns}")
        return refusal(error, *ways, remedy="give every row as many cells")

    def _arrays(self, rows: Iterable[Record]) -> Iterator[NDArray[Any]]:
        kept, rest = self._layout.kept, iter(rows)
        while batch := list(islice(rest, _BATCH_CELLS // len(kept) + 1)):
            try:
                yield self._values.of(
                    [row.cells[i] for row in batch for i in kept],
                    (Cell(row.row, i + 1, row.cells[i]) for row in batch for i in kept),
                )
            except NotANumberError as error:
                ways = self._ways_past(error.cell, batch[0])
                raise refusal(FormatError(error), *ways, remedy="correct it") from None

    def _ways_past(self, cell: Cell, first: Record) -> Iterator[Way]:
        layout, is_label = self._layout, cell.column - 1 in self._layout.labels
        if "\ufffd" in cell.text:
            yield way("it is in Windows-1252", encoding="cp1252")
        if self._options.encoding and not cell.text.isascii():
            yield way("it is in UTF-8", encoding="utf-8")
        if len(layout.span) == 1 and (mark := _BETWEEN_NUMBERS.search(cell.text)):
            yield way("it is several numbers", delimiter=WORDS[mark[0]])
        if not is_label or kind_of(cell.text) is Kind.GARBLED:
            yield from self._markers.ways_with(cell.text)
        is_under_header = layout.header and cell.row == self._first_row
        if is_under_header and not any(map(is_number, first.cells)) and not layout.labels:
            yield Way("the row is part of the header", self._options.starting_at(cell.row + 1))
        rest = [i for i in layout.kept if i not in layout.labels and i != cell.column - 1]
        if len(written(rest)) > _LONGEST_ADVICE:
            yield way(f"only column {rest[0] + 1} is wanted", columns=written(rest[:1]))
        elif rest:
            others = [i for i in layout.kept if i not in rest]
            unwanted = (
                f"columns {written(others)} are" if others[1:] else f"column {cell.column} is"
            )
            yield way(f"{unwanted} not wanted", columns=written(rest))
