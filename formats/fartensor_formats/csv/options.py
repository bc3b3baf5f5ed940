"""What a user may state about a file, in place of having it worked out."""

import codecs
import numbers
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fartensor_formats.csv.records import is_comment
from fartensor_formats.missing import Markers
from fartensor_protos.dtypes import DType, as_dtype
from fartensor_protos.errors import ArgumentError, DTypeError, quote

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|"}
DECIMALS = {"point": ".", "comma": ","}
THOUSANDS = DECIMALS | {"space": " ", "apostrophe": "'", "none": "none"}
WORDS = {mark: word for word, mark in (DELIMITERS | THOUSANDS).items()}
"""Messages suggest these, since a URL or a shell would take some of the marks for its own."""

# No table is saved in these, and some take quadratic time to decode.
_NOT_FOR_FILES = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape", "utf-7"}


@dataclass(frozen=True, kw_only=True)
class Options:
    """None means "work it out". Each may also be given as the text that a message suggests."""

    dtype: DType | None = None
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    columns: str | None = None
    encoding: str | None = None
    missing: str | Sequence[str | float] | None = None
    empty_rows: str | None = None

    def __post_init__(self) -> None:
        for name, (normalise, demand) in _RULES.items():
            if (given := getattr(self, name)) is None:
                continue
            value = None
            with suppress(LookupError, TypeError, ValueError, DTypeError):
                value = normalise(given)
            if value is None:
                raise ArgumentError(f"{name} must be {demand}, not {quote(given)}")
            object.__setattr__(self, name, value)
        if self.decimal and self.decimal == self.thousands:
            raise ArgumentError(f"decimal and thousands cannot both be {WORDS[self.decimal]}")

    @property
    def markers(self) -> Markers:
        return Markers([str(x) for x in self.missing or ()])

    def starting_at(self, row: int) -> dict[str, str]:
        """The settings that make `row` the first row of data."""
        return {"skip_rows": str(row - 1), **({"header": "false"} if self.header else {})}


def _delimiter(given: str) -> str | None:
    mark = (DELIMITERS | {r"\t": "\t"}).get(given, given)
    return mark if len(mark) == 1 and not (str.isalnum(mark) or mark in '"+-.\r\n\0') else None


def _one_of(marks: dict[str, str]) -> Callable[[str], str]:
    return lambda given: given if given in marks.values() else marks[given]


def _count(given: Any) -> int | None:
    count = int(given) if isinstance(given, str) else operator.index(given)
    return count if count >= 0 else None


def _columns(given: str) -> str | None:
    return given if all(item.strip() for item in str.split(given, ",")) else None


def _missing(given: Any) -> tuple[str, ...] | None:
    listed = given.split(",") if isinstance(given, str) else given
    items = listed if isinstance(listed, list | tuple) else [listed]
    if not all(isinstance(x, str | numbers.Real) for x in items):
        return None
    markers = tuple(str(x).strip() for x in items)
    return None if any(is_comment(f"{x},") for x in markers) else markers


def _encoding(given: str) -> str | None:
    name = codecs.lookup(given).name
    "".encode(name)  # Refuses the codecs that are not for text, such as zlib.
    return None if name in _NOT_FOR_FILES else name


_RULES: dict[str, tuple[Callable[[Any], object], str]] = {
    "dtype": (as_dtype, "a tensor's dtype, such as float32 or int64"),
    "delimiter": (_delimiter, f"{', '.join(DELIMITERS)} or a character that no number has"),
    "decimal": (_one_of(DECIMALS), "point or comma"),
    "thousands": (_one_of(THOUSANDS), "point, comma, space, apostrophe or none"),
    "header": ({True: True, False: False, "true": True, "false": False}.get, "true or false"),
    "skip_rows": (_count, "a whole number, 0 or more"),
    "columns": (_columns, "text that lists positions or header names, such as '1,3-5'"),
    "encoding": (_encoding, "the name of a text encoding, such as utf-8 or cp1252"),
    "missing": (_missing, "markers such as '-,-999', none of which would start a comment"),
    "empty_rows": ({"missing": "missing", "skip": "skip"}.get, "missing or skip"),
}
