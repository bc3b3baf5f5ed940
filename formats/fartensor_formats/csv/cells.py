"""What one cell holds, judged by itself."""

import re
from enum import Enum, auto
from typing import NamedTuple

from fartensor_formats.missing import MISSING
from fartensor_protos.errors import quote

TRUTHS = {"true": "1", "false": "0"}
MINUSES = "\u2212\u2013"  # Typesetters' own, and the dash that word processors put in.
SPACES = " \xa0\u2009\u202f"
APOSTROPHES = "'\u2019"

# These are stricter than `float`, which takes 1_000 and the digits of any script.
_SIGN = f"[-+{MINUSES}]"
_EXPONENT = f"(?:[eE]{_SIGN}?[0-9]{{1,9}})?"
_NON_FINITE = "(?ai:nan|inf|infinity)"
_DIGITS = "[0-9]{1,1100}"  # Enough for any float64 in full; a bound keeps a failed match short.
_REAL = rf"(?:(?:{_DIGITS}(?:\.|\.{_DIGITS})?|\.{_DIGITS})(?:[eE][-+]?{_DIGITS})?|{_NON_FINITE})"


def _number(fraction: str, group: str) -> re.Pattern[str]:
    grouped = f"[1-9][0-9]{{0,2}}(?P<group>[{group}{SPACES}{APOSTROPHES}])[0-9]{{3}}"
    return re.compile(
        f"{_SIGN}?(?:(?:{_DIGITS}(?:{fraction})?|(?=.[0-9]){fraction}){_EXPONENT}"
        f"|{grouped}(?:(?P=group)[0-9]{{3}})*(?:{fraction})?|{_NON_FINITE})"
    )


NUMBERS = {".": _number(rf"\.(?:{_DIGITS})?", ","), ",": _number(f",{_DIGITS}", ".")}
"""A real number, by its decimal mark. `group` is what separates its thousands."""
COMPLEX = re.compile(rf"(\()?(?P<parts>[-+]?{_REAL}(?:[-+]{_REAL})?)[ij](?(1)\))")
SPREADSHEET_ERROR = re.compile(
    r"#(?:(?i:N/[ABD])\b|(?:(?i:NA)|NV|NB|\u041d/\u0414|#{3,})(?=[,;\t|]|$(?<!#))"
    r"|[\xa1\xbf]?(?:[^\Wa-z]|/)+[!?])"
)
"""Such as `#DIV/0!` and `#N/A`, in the languages of Excel. A line that starts so is no comment."""

_PLACEHOLDER = re.compile(f"[-{MINUSES}\u2014?.]{{1,2}}")
_STARTS_AS_NUMBER = re.compile(r"\W*\d")
_WORD = re.compile(r"[^\W\d_]{3}")


class Kind(Enum):
    NUMBER = auto()
    MISSING = auto()
    GARBLED = auto()
    """More like a number gone wrong than like a name: `1.2.3`, `5kg`, `#REF!`, `-`."""
    TEXT = auto()


class Cell(NamedTuple):
    row: int
    column: int
    """From 1, as the row is."""
    text: str

    def __str__(self) -> str:
        return (
            f"row {self.row}, column {self.column} is {quote(self.text) if self.text else 'empty'}"
        )


def kind_of(text: str) -> Kind:
    if NUMBERS["."].fullmatch(text) or NUMBERS[","].fullmatch(text):
        return Kind.NUMBER
    if text.lower() in MISSING:
        return Kind.MISSING
    if text.lower() in TRUTHS or COMPLEX.fullmatch(text):
        return Kind.NUMBER
    if SPREADSHEET_ERROR.match(text) or _PLACEHOLDER.fullmatch(text):
        return Kind.GARBLED
    return Kind.GARBLED if _STARTS_AS_NUMBER.match(text) and not _WORD.search(text) else Kind.TEXT


def is_number(text: str) -> bool:
    return kind_of(text) is Kind.NUMBER
