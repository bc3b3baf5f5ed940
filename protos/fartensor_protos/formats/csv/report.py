"""The list of what was left out, kept short however long the file is."""

from collections import Counter
from typing import NamedTuple

from fartensor_protos.limits import MAX_CSV_LISTED_CHARS, MAX_CSV_LISTED_ROWS


class Skipped(NamedTuple):
    row: int
    """The number of the line, from 1."""
    reason: str
    """One of those that `docs/csv.md` lists."""
    text: str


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
