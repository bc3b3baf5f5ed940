"""JSON text, as people save and paste it, into Python's values."""

import math
import re
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fartensor_protos import limits
from fartensor_protos.errors import DTypeError, FormatError, LimitError, quote

# Comments and a Markdown fence, above a list or an object.
_PREAMBLE = re.compile(r"(?:\s*+(?:(?://|#|```)[^\r\n]*+|/\*(?s:.*?)\*/)){1,1000}+\s*+(?=[\[{])")
_START = re.compile(
    r"""\s*(
        \[ (?!\d+]\ +[A-Za-z])  # Not a title such as "[1] Results".
            \s*([][{"\d-]|true|false|null|NaN|Inf|/[/*]|\Z)
        | {
        | (-?\d[\d.eE+-]*|true|false|NaN|-?Infinity|"NaN"|"-?Infinity")\Z
    )""",
    re.VERBOSE | re.ASCII,
)

_FAULT = re.compile(r"(.*) at line (\d+) column (\d+)")

# A number passes float64's range only with an exponent of three digits, or with 200 digits in all.
_EXPONENTS = [re.compile(rf"{e}\+?[0-9]{{3}}") for e in "eE"]  # Apart, they are found much faster.
_LONG = 200
_WINDOW = 32  # However a run of `_LONG` digits lies, it fills one of these.
_STRING_OR_VAST = re.compile(
    rf'"(?:[^"\\]++|\\.)*+"|(?<![\d.])(-?(?:[\d.]++[eE]\+?\d{{3,}}|\d{{{_LONG}}}[\d.eE+-]*+))'
)


class Place(NamedTuple):
    """In a file, counted from 1."""

    line: int = 1
    column: int = 1

    def within(self, line: int, column: int) -> "Place":
        """The place of a line and a column of a text that starts here."""
        return Place(self.line + line - 1, column + (self.column - 1 if line == 1 else 0))


def is_json(opening: str) -> bool:
    """Whether text that starts like this is JSON, as against CSV. A line of one number is CSV."""
    preamble = _PREAMBLE.match(opening)
    return _START.match(opening, preamble.end() if preamble else 0) is not None


def unwrapped(opening: str) -> tuple[str, bool]:
    """Without any comments or fence above, and whether it had a fence. Lines keep their numbers."""
    if not (preamble := _PREAMBLE.match(opening)):
        return opening, False
    return "\n" * preamble[0].count("\n") + opening[preamble.end() :], "```" in preamble[0]


def parsed(text: bytes, start: Place) -> Any:
    """One short value, which may have the bare `NaN` that Python writes."""
    import pydantic_core  # Slow, and few programs read JSON.

    try:
        # orjson refuses a bare NaN, and makes floats of very large integers.
        value = pydantic_core.from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise too_deep() from None
        fault, line, column = _FAULT.findall(str(error))[0]
        raise invalid(fault, start.within(int(line), int(column))) from None
    if not _has_finite_sum(value):
        _check_range(text, start)
    return value


def invalid(fault: str, place: Place) -> FormatError:
    return FormatError(f"it is not valid JSON: {fault} at line {place.line} column {place.column}")


def too_deep() -> LimitError:
    return LimitError(f"the JSON is nested too deeply; a tensor has at most {limits.MAX_RANK} axes")


def _has_finite_sum(document: Any) -> bool:
    """A quick way to see that nested lists of numbers hold no infinity."""
    try:
        cells = document
        while type(cells) is list and type(cells[0]) is list:
            cells = list(chain.from_iterable(cells))
        return type(cells) is list and math.isfinite(sum(cells))
    except (TypeError, IndexError, OverflowError):
        return False


def _check_range(data: bytes, start: Place) -> None:
    """The parser makes infinity of `1e400`, and afterwards nothing tells that from `Infinity`."""
    text = data.decode()
    if not (any(x.search(text) for x in _EXPONENTS) or _has_long_run(data)):
        return
    for found in _STRING_OR_VAST.finditer(text):
        if found[1] and math.isinf(float(found[1])):
            at = found.start()
            line, column = start.within(text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at))
            place = f"line {line}, column {column}"
            raise DTypeError(f"{place} is {quote(found[1])}, which is too large for any dtype")


def _has_long_run(data: bytes) -> bool:
    windows = np.frombuffer(data, np.uint8, len(data) - len(data) % _WINDOW).reshape(-1, _WINDOW)
    return bool((windows - ord("0") <= 9).all(axis=1).any())
