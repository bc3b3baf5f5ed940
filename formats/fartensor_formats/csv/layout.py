"""Which columns a table has, and which of them are read."""

from typing import NamedTuple

from fartensor_formats.advice import Way, refusal, way
from fartensor_formats.csv.cells import Cell, Kind, is_number, kind_of
from fartensor_formats.csv.heading import Heading, counts_from, typical
from fartensor_formats.csv.options import Options
from fartensor_formats.csv.records import Record
from fartensor_formats.csv.report import Report
from fartensor_formats.csv.selection import select, written
from fartensor_protos.errors import FormatError

_INDEX_NAMES = ("", "Unnamed: 0")  # The second is the first, once pandas has read and saved it.


class Layout(NamedTuple):
    delimiter: str
    header: list[str] | None
    span: range
    """The columns of the table, from 0. Every row has them, and only empty cells outside them."""
    kept: list[int]
    labels: set[int]
    """The columns that have text and no number in the sample."""
    index_column: int | None = None
    """The column that only numbers the rows."""
    is_sheet: bool = False
    """It has margins or titles as only a spreadsheet writes them, and so may have idle rows too."""

    def may_be_row(self, line: str) -> bool:
        """Whether a line with no cell filled has a place for each."""
        if self.delimiter == " " or self.delimiter not in line:
            return line == self.delimiter * (self.span.stop - 1)
        return line.count(self.delimiter) + 1 >= self.span.stop


def lay_out(heading: Heading, delimiter: str, options: Options, report: Report) -> Layout:
    header = heading.header
    table = typical(heading.rows or ([header] if header else []))
    top, width = table[0].row, len(table[0].cells)
    if header:
        _check_width(header, table, options)
    names = (header.cells + [""] * width)[:width] if header else None

    cells = [[row.cells[i] for row in table] for i in range(width)]
    used = [i for i in range(width) if any(cells[i]) or (names and names[i])] or range(width)
    span = range(used[0], used[-1] + 1)
    labels = {i for i in span if _are_labels(cells[i])}
    margins = [i for i in range(width) if i not in span]
    is_sheet = bool(header and margins) or any(
        x.filled < len(x.cells) == width and (not header or x.row < header.row)
        for x in heading.titles
    )
    if options.columns:
        kept = select(options.columns, names or [], width)
        span = range(max(span.stop, max(kept) + 1))
        return Layout(delimiter, names, span, kept, labels, None, is_sheet)

    kept, index = list(span), None
    is_ruled = delimiter == "|" and span == range(1, width - 1)
    # One empty cell at the end of each row is what a loop that prints "%g," leaves.
    doubtful = [i for i in margins if i != span.stop or width > span.stop + 1]
    if doubtful and not (header or is_sheet or is_ruled):
        cell = Cell(top, doubtful[0] + 1, "")
        raise refusal(
            FormatError(f"{cell}, as are those below, so it may be a margin or data"),
            way("its values are missing", columns=written(list(range(width)))),
            way("it is a margin", columns=written(kept)),
        )
    if margins:
        report.skip(top, "margin", f"column {written(margins)}")
    if names and len(kept) > 1 and names[kept[0]] in _INDEX_NAMES and kept[0] not in labels:
        index = kept.pop(0)
        is_count = counts_from(0, cells[index]) or counts_from(1, cells[index])
        if heading.may_lack_a_name or not is_count:
            cell = Cell(top, index + 1, cells[index][0])
            raise refusal(
                FormatError(f"{cell}, under no name, so it may be an index or data"),
                way(f"column {index + 1} is an index", columns=written(kept)),
                way(f"column {index + 1} is data", columns=written(list(span))),
            )
        report.skip(top, "index", f"column {index + 1}")
    return Layout(delimiter, names, span, kept, labels, index, is_sheet)


def _check_width(header: Record, table: list[Record], options: Options) -> None:
    widest = max(table, key=lambda row: row.filled)
    if len(header.cells) < widest.filled or header.filled > len(widest.cells):
        error = FormatError(
            f"row {header.row} has {header.filled} names, but row {widest.row} has "
            f"{len(widest.cells)} cells, so column {min(header.filled, len(widest.cells)) + 1} is "
            "in only one of them"
        )
        top = table[0].row
        raise refusal(error, Way(f"the table starts at row {top}", options.starting_at(top)))


def _are_labels(cells: list[str]) -> bool:
    return not any(map(is_number, cells)) and any(kind_of(x) is not Kind.MISSING for x in cells)
