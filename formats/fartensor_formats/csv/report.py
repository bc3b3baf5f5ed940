"""What a reading gives, with the list of what was left out, kept short however long the file is."""

from collections import Counter
from typing import NamedTuple

from fartensor_formats.payload import Payload
from fartensor_protos.limits import MAX_CSV_LISTED_CHARS, MAX_CSV_LISTED_ROWS


class Skipped(NamedTuple):
    row: int
    """The number of the line, from 1."""
    reason: str
    """One of those that `docs/csv.md` lists."""
    text: str


class Table(NamedTuple):
    """The values in a text, and what was done to get them."""

    payload: Payload
    skipped: list[Skipped]
    columns: list[str] | None
    """The header's names for the columns that were kept."""
    missing: int
    """The number of cells that are NaN because they were empty or held a marker."""

    def report(self) -> dict[str, object]:
        """What there is to say besides the values, for JSON."""
        skipped = [row._asdict() for row in self.skipped]
        report = {"skipped": skipped, "columns": self.columns, "missing": self.missing}
        return {field: value for field, value in report.items() if value}


class Report:
    """Each reason has its own allowance, so that many blank lines cannot hide one footer."""

    def __init__(self) -> None:
        self._listed: list[Skipped] = []
        self._counts: Counter[str] = Counter()
        self._first_unlisted: dict[str, int] = {}

    def skip(self, row: int, reason: str, text: str) -> None:
        self._counts[reason] += 1
        if self._counts[reason] > MAX_CSV_LISTED_ROWS:
            self._first_unlisted.setdefault(reason, row)
            return
        text = text.strip()
        if len(text) > MAX_CSV_LISTED_CHARS:
            text = text[: MAX_CSV_LISTED_CHARS - 3] + "..."
        self._listed.append(Skipped(row, reason, text))

    def skip_run(self, rows: range, reason: str) -> None:
        """Rows with nothing in them to show."""
        listed = rows[: MAX_CSV_LISTED_ROWS + 1]
        for row in listed:
            self.skip(row, reason, "")
        self._counts[reason] += len(rows) - len(listed)

    def skipped(self) -> list[Skipped]:
        rest = [
            Skipped(row, reason, f"({self._counts[reason] - MAX_CSV_LISTED_ROWS} more from here)")
            for reason, row in self._first_unlisted.items()
        ]
        return sorted(self._listed + rest)
