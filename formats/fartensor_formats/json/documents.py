"""JSON text, as people save and paste it, into Python's values."""

import gc
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_formats.text import decode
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

_COUNTED = (
    (",", "values", limits.MAX_JSON_VALUES),
    ("[", "lists", limits.MAX_JSON_LISTS),
    ("{", "objects", limits.MAX_JSON_FIELDS),
    (":", "fields", limits.MAX_JSON_FIELDS),
)

# A number passes float64's range only with an exponent of three digits, or with 200 digits in all.
_EXPONENTS = [re.compile(rf"{e}\+?[0-9]{{3}}") for e in "eE"]  # Apart, they are found much faster.
_LONG = 200
_WINDOW = 32  # However a run of `_LONG` digits lies, it fills one of these.
_STRING_OR_VAST = re.compile(
    rf'"(?:[^"\\]++|\\.)*+"|(?<![\d.])(-?(?:[\d.]++[eE]\+?\d{{3,}}|\d{{{_LONG}}}[\d.eE+-]*+))'
)


def is_json(opening: str) -> bool:
    """Whether text that starts like this is JSON, as against CSV. A line of one number is CSV."""
    preamble = _PREAMBLE.match(opening)
    return _START.match(opening, preamble.end() if preamble else 0) is not None


def parse(data: bytes, encoding: str | None = None) -> Any:
    """A document. It may have the bare `NaN` that Python writes, and comments or a fence around."""
    import pydantic_core  # Slow, and few programs read JSON.

    text = _unwrapped(decode(data, encoding))
    _check_counts(text)
    # The parser holds the GIL, and the collector's passes over new lists would triple the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        # orjson refuses a bare NaN, and makes floats of very large integers.
        document = pydantic_core.from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LimitError(
                f"the JSON is nested too deeply; a tensor has at most {limits.MAX_RANK} axes"
            ) from None
        raise FormatError(f"it is not valid JSON: {error}") from None
    finally:
        if collecting:
            gc.enable()
    if not _has_finite_sum(document):
        _check_range(text)
    return document


def _unwrapped(text: str) -> str:
    """The lines keep their numbers, for messages."""
    if not (preamble := _PREAMBLE.match(text)):
        return text
    rest = text[preamble.end() :].rstrip()
    return "\n" * preamble[0].count("\n") + (rest.rstrip("`") if "```" in preamble[0] else rest)


def _check_counts(text: str) -> None:
    # Counting is slower than this, which most documents do not get past.
    likely = [x for x in _COUNTED if len(text) > 2 * x[2] and text.find(x[0], x[2]) >= 0]
    for mark, what, most in likely:
        count = sum(np.count_nonzero(x == ord(mark)) for x in _cut(text))
        if count > most:
            raise LimitError(f"the JSON has {count} {what}; the limit is {most}, so send .npy")


def _has_finite_sum(document: Any) -> bool:
    """A quick way to see that nested lists of numbers hold no infinity."""
    try:
        cells = document
        while type(cells) is list and type(cells[0]) is list:
            cells = list(chain.from_iterable(cells))
        return type(cells) is list and math.isfinite(sum(cells))
    except (TypeError, IndexError, OverflowError):
        return False


def _check_range(text: str) -> None:
    """The parser makes infinity of `1e400`, and afterwards nothing tells that from `Infinity`."""
    if not (any(x.search(text) for x in _EXPONENTS) or any(map(_has_long_run, _cut(text)))):
        return
    for found in _STRING_OR_VAST.finditer(text):
        if found[1] and math.isinf(float(found[1])):
            line = text.count("\n", 0, found.start()) + 1
            column = found.start() - text.rfind("\n", 0, found.start())
            place = f"line {line}, column {column}"
            raise DTypeError(f"{place} is {quote(found[1])}, which is too large for any dtype")


def _has_long_run(piece: NDArray[np.uint8]) -> bool:
    windows = piece[: len(piece) - len(piece) % _WINDOW].reshape(-1, _WINDOW)
    return bool((windows - ord("0") <= 9).all(axis=1).any())


def _cut(text: str) -> Iterator[NDArray[np.uint8]]:
    for start in range(0, len(text), limits.MIB):
        yield np.frombuffer(text[start : start + limits.MIB].encode(), np.uint8)
