"""Cells into an array of the dtype that was asked for."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_formats.advice import refusal, way
from fartensor_formats.conversion import convert, rounded, unfit
from fartensor_formats.csv.cells import COMPLEX, TRUTHS, Cell
from fartensor_formats.csv.notation import Notation
from fartensor_formats.missing import Markers
from fartensor_protos.dtypes import BOOL, COMPLEX128, FLOAT64, DType, kind
from fartensor_protos.errors import DTypeError, FormatError

_EXACT_BELOW = 2**53  # float64 has every integer up to this.
_INTEGER = re.compile("[-+]?[0-9]+")
_LONG_INTEGER = re.compile(r"(?<![0-9.])[0-9]{16}")

SKIPPING_EMPTY_ROWS = way("empty rows are only spacing", empty_rows="skip")


class NotANumberError(FormatError):
    """For the caller to add advice to, since that depends on where the cell lies."""

    cell: Cell


class Values:
    """Two ways to the same result. `at_once` is fast, and declines all that needs judgement."""

    def __init__(self, dtype: DType | None, notation: Notation, markers: Markers) -> None:
        self.missing = 0
        """How many cells have become NaN because a marker stood in them."""
        self.dtype = FLOAT64 if dtype is None else dtype
        self.is_integral = kind(self.dtype) in "biu"
        self._may_round = dtype is not None and not self.is_integral
        self._bounds = (0, 1)
        if kind(self.dtype) in "iu":
            self._bounds = (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        self._notation = notation
        self._markers = markers

    def at_once(
        self, lines: list[str], delimiter: str, width: int, kept: list[int] | slice
    ) -> NDArray[Any] | None:
        """The `kept` of each line, if all have `width` cells, and only plain numbers that fit."""
        text, mark = "\n".join(lines), self._notation.mark
        if mark == delimiter:
            mark = None
        plain = (
            "0123456789+- \t\n" + delimiter + ("" if self.is_integral else f"eEnNaA{mark or ''}")
        )
        if not text.isascii() or text.encode().translate(None, plain.encode()):
            return None
        if not lines[0].strip():  # `loadtxt` warns if all are blank.
            return None
        if mark == ",":
            text = text.replace(",", ".")
            lines = text.split("\n")
        separator = None if delimiter == " " else delimiter
        try:
            values = np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2)
        except ValueError:
            return None
        if values.shape != (len(lines), width) or np.isinf(values).any():
            return None
        values, marked = values[:, kept], 0
        if self._markers.numbers:
            is_marker = np.isin(values, self._markers.numbers)
            values[is_marker], marked = math.nan, int(is_marker.sum())
        is_large = not self._may_round and (abs(values) >= _EXACT_BELOW).any()
        try:
            if is_large and self.is_integral and not marked:
                integers = list(map(int, text.replace(delimiter, " ").split()))
                fit = self._bounds[0] <= min(integers) and max(integers) <= self._bounds[1]
                return np.array(integers, self.dtype).reshape(-1, width)[:, kept] if fit else None
            if is_large and _LONG_INTEGER.search(text):
                return None
            values = convert(values, self.dtype, str)
        except (DTypeError, ValueError):  # `int` has a limit on digits.
            return None
        self.missing += marked
        return values

    def of(self, texts: list[str], cells: Iterable[Cell]) -> NDArray[Any]:
        """The values of any cells. `cells` has their places, in case those are needed."""
        words = self._markers.words
        filled = ["nan" if text.lower() in words else text for text in texts]
        array = self.at_once([";".join(filled)], ";", len(texts), slice(None))
        if array is None:
            return self._one_by_one(list(cells))
        self.missing += filled.count("nan") - texts.count("nan")
        return array

    def _one_by_one(self, cells: list[Cell]) -> NDArray[Any]:
        values = [self._value(cell) for cell in cells]
        if self.is_integral:
            return np.array(values, self.dtype)
        exact = np.array(values, COMPLEX128 if kind(self.dtype) == "c" else FLOAT64)
        try:
            return convert(
                exact, self.dtype, lambda i: f"row {cells[i].row}, column {cells[i].column}"
            )
        except DTypeError as error:
            raise unfit(str(error), exact.dtype.name) from None

    def _value(self, cell: Cell) -> complex:
        word = cell.text.lower()
        if word in self._markers.words:
            return self._absent(cell)
        text = self._notation.plain(cell) or TRUTHS.get(word)
        if text is None:
            return self._complex(cell)
        if self._markers.numbers and float(text) in self._markers.numbers:
            return self._absent(cell)
        return self._integer(cell, text) if self.is_integral else self._real(cell, text)

    def _absent(self, cell: Cell) -> float:
        if self.is_integral:
            error = unfit(f"{cell}, and {self.dtype} has no NaN for a missing value")
            raise refusal(error, SKIPPING_EMPTY_ROWS)
        self.missing += 1
        return math.nan

    def _real(self, cell: Cell, text: str) -> float:
        value = float(text)
        if math.isinf(value) and "inf" not in text.lower():
            raise DTypeError(f"{cell}, which is too large for any dtype")
        may_be_rounded = not self._may_round and abs(value) >= _EXACT_BELOW
        if may_be_rounded and _INTEGER.fullmatch(text) and (exact := Decimal(text)) != int(value):
            raise rounded(str(cell), exact, FLOAT64)
        return value

    def _integer(self, cell: Cell, text: str) -> int:
        exact, (low, high) = Decimal(text), self._bounds
        if exact.is_finite() and low <= exact <= high and exact == int(exact):
            return int(exact)
        self._notation.check_settled()  # 1,234 may be an integer after all.
        holds = "only 0 and 1" if self.dtype == BOOL else f"the integers from {low} to {high}"
        raise unfit(f"{cell}, and {self.dtype} holds {holds}")

    def _complex(self, cell: Cell) -> complex:
        if not (found := COMPLEX.fullmatch(cell.text)):
            error = NotANumberError(f"{cell}, not a number")
            error.cell = cell
            raise error
        if kind(self.dtype) != "c":
            raise unfit(f"{cell}, which {self.dtype} cannot hold", "complex128")
        value = complex(found["parts"] + "j")
        if math.isinf(value.real) + math.isinf(value.imag) > cell.text.lower().count("inf"):
            raise DTypeError(f"{cell}, which is too large for any dtype")
        return value
