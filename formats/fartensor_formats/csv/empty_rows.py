"""Rows with a place for every cell, and nothing in any.

pandas writes one for a row of missing values, and a spreadsheet for a row that is merely idle.
Within a table they are missing values. At its top or foot they could be either, unless the rest of
the file shows which. So could a blank line anywhere in a table of one column.
"""

from collections import deque
from collections.abc import Iterator

from fartensor_formats.advice import refusal, way
from fartensor_formats.csv.layout import Layout
from fartensor_formats.csv.records import Record
from fartensor_formats.csv.report import Report
from fartensor_formats.csv.values import SKIPPING_EMPTY_ROWS
from fartensor_protos.errors import FormatError


class EmptyRows:
    """Holds them until what follows shows what they are."""

    def __init__(self, layout: Layout, stated: str | None, report: Report) -> None:
        self.waiting: deque[range] = deque()
        self.kept = 0
        """How many have become rows of missing values."""
        self.is_under_data = False
        self._layout = layout
        self._stated = stated
        self._report = report
        self._are_lines = layout.span.stop == 1  # Editors leave these at either end of any file.
        self._are_blank = self._are_lines or layout.delimiter == " "
        self._in_doubt: int | None = None
        self._seen_within = False

    def add(self, row: int) -> None:
        if self._stated == "skip":
            self._report.skip(row, "blank", "")
        elif self.waiting and self.waiting[-1].stop == row:
            self.waiting[-1] = range(self.waiting[-1].start, row + 1)
        else:
            self.waiting.append(range(row, row + 1))

    def note_comment(self) -> None:
        """Blank lines above a comment only set it off."""
        if self._are_blank and not self._stated:
            self._skip()

    def above(self, row: int) -> Iterator[Record]:
        """The rows of missing values among those that wait above a row of data."""
        if self._stated or self.waiting[0].start > row:
            pass
        elif self.is_under_data or self._layout.header:
            if self._are_blank:
                raise _ambiguous(self.waiting[0].start)
            self._seen_within = True
        elif self._are_lines or self._layout.is_sheet:
            self._skip(row)
        else:
            self._in_doubt = self.waiting[0].start
        return self._keep(row)

    def at_end(self, footer: int | None) -> Iterator[Record]:
        """The rows of missing values that end the table, above the row of its first footer."""
        if not self._stated and (footer or self._are_lines or self._layout.is_sheet):
            self._skip()
        doubt = self._in_doubt or (self.waiting[0].start if self.waiting else None)
        if doubt and not (self._stated or self._seen_within):
            raise _ambiguous(doubt)
        yield from self._keep(footer)
        self._skip()

    def _taken(self, stop: int | None) -> Iterator[range]:
        while self.waiting and (stop is None or self.waiting[0].start < stop):
            yield self.waiting.popleft()

    def _skip(self, stop: int | None = None) -> None:
        for rows in self._taken(stop):
            self._report.skip_run(rows, "blank")

    def _keep(self, stop: int | None) -> Iterator[Record]:
        cells = [""] * self._layout.span.stop
        for rows in self._taken(stop):
            self.kept += len(rows)
            yield from (Record(row, "", cells) for row in rows)


def _ambiguous(row: int) -> FormatError:
    return refusal(
        FormatError(f"row {row} is empty, which may stand for missing values or for nothing"),
        way("empty rows are missing values", empty_rows="missing"),
        SKIPPING_EMPTY_ROWS,
    )
