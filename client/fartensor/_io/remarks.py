"""What to tell a user of the rows that the reader of CSV has skipped."""

from collections.abc import Iterable

from fartensor_formats.csv import Skipped
from fartensor_protos.errors import quote

# What the reader skips for these reasons is no loss, so a notebook need not hear of it.
_UNREMARKABLE = {"blank", "header", "sep", "skip_rows"}
_MOST_REMARKS = 3


def remarks(skipped: Iterable[Skipped], has_header: bool) -> str:
    # Under a header, a column with no name and no values is surely no data.
    quiet = _UNREMARKABLE | ({"margin"} if has_header else set())
    said = [_remark(*x) for x in skipped if x.reason not in quiet]
    return ", ".join(said[:_MOST_REMARKS]) + (" and more" if said[_MOST_REMARKS:] else "")


def _remark(row: int, reason: str, text: str) -> str:
    match reason:
        case "margin":
            return f"the empty {text}"
        case "index":
            return f"the index in {text}"
    return f"the {reason} {quote(text)} in row {row}"
