"""Which columns a table has, and which of them are read."""

from typing import NamedTuple

from fartensor_protos.errors import FormatError
from fartensor_protos.formats.csv.cells import Cell, Kind, is_number, kind_of
from fartensor_protos.formats.csv.heading import Heading, counts_from, typical
from fartensor_protos.formats.csv.options import Spell
from fartensor_protos.formats.csv.records import Record
from fartensor_protos.formats.csv.report import Report
from fartensor_protos.formats.csv.selection import select, written

_INDEX_NAMES = ("", "Unnamed: 0")  # The second is the first, once pandas has read and saved it.


class Layout(NamedTuple):
    delimiter: str
    header: list[str] | None
    span: range
    """The columns of the table, from 0. Every row has them, and only empty cells outside them."""
    kept: list[int]
    labels: set[int]
    """The columns that have text and no number in the sample."""


def lay_out(
    heading: Heading, delimiter: str, columns: str | None, spell: Spell, report: Report
) -> Layout:
    header = heading.header
    table = typical(heading.rows or ([header] if header else []))
    width = len(table[0].cells)
    if header:
        _check_width(header, table, spell)
    names = (header.cells + [""] * width)[:width] if header else None

    cells = [[row.cells[i] for row in table] for i in range(width)]
    used = [i for i in range(width) if any(cells[i]) or (names and names[i])] or range(width)
    span = range(used[0], used[-1] + 1)
    labels = {i for i in span if _are_labels(cells[i])}
    if columns:
        kept = select(columns, names or [], width)
        return Layout(delimiter, names, range(max(span.stop, max(kept) + 1)), kept, labels)

    kept = list(span)
    if margins := [i for i in range(width) if i not in span]:
        report.skip(table[0].row, "margin", f"column {written(margins)}")
    if names and len(kept) > 1 and names[kept[0]] in _INDEX_NAMES and kept[0] not in labels:
        index = kept.pop(0)
        if not (counts_from(0, cells[index]) or counts_from(1, cells[index])):
            raise FormatError(
                f"{Cell(table[0].row, index + 1, cells[index][0])}, under no name, so it may be an "
                f"index or data; use {spell('columns', written(kept))} to leave the column out, "
                f"or {spell('columns', written(list(span)))} to keep it"
            )
        report.skip(table[0].row, "index", f"column {index + 1}")
    return Layout(delimiter, names, span, kept, labels)


def _check_width(header: Record, table: list[Record], spell: Spell) -> None:
    widest = max(table, key=lambda row: row.filled)
    if len(header.cells) < widest.filled or header.filled > len(widest.cells):
        raise FormatError(
            f"row {header.row} has {header.filled} names, but row {widest.row} has "
            f"{len(widest.cells)} cells, so column {min(header.filled, len(widest.cells)) + 1} is "
            f"in only one of them; if the rows below it are right, leave it out with "
            f"{spell('skip_rows', str(table[0].row - 1))}"
        )


def _are_labels(cells: list[str]) -> bool:
    return not any(map(is_number, cells)) and any(kind_of(x) is not Kind.MISSING for x in cells)
