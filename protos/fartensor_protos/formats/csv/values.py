"""Cells into an array of the dtype that was asked for."""

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.dtypes import BOOL, COMPLEX128, FLOAT64, DType, kind
from fartensor_protos.errors import DTypeError, FormatError
from fartensor_protos.formats.conversion import convert
from fartensor_protos.formats.csv.cells import COMPLEX, MISSING, TRUTHS, Cell
from fartensor_protos.formats.csv.notation import Notation
from fartensor_protos.formats.csv.options import Spell

_EXACT_BELOW = 2**53  # float64 has every integer up to this.
_INTEGER = re.compile("[-+]?[0-9]+")
_LONG_INTEGER = re.compile(r"(?<![0-9.])[0-9]{16}")


class NotANumberError(FormatError):
    """For the caller to add advice to, since that depends on where the cell lies."""

    cell: Cell


class Values:
    """Two ways to the same result. `at_once` is fast, and declines all that needs judgement."""

    def __init__(self, dtype: DType | None, notation: Notation, spell: Spell) -> None:
        self.dtype = FLOAT64 if dtype is None else dtype
        self.is_integral = kind(self.dtype) in "biu"
        self._may_round = dtype is not None and not self.is_integral
        self._bounds = (0, 1)
        if kind(self.dtype) in "iu":
            self._bounds = (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        self._notation = notation
        self._spell = spell

    def at_once(self, lines: list[str], delimiter: str) -> NDArray[Any] | None:
        """A row for each line, if all are equally long and have only plain numbers that fit."""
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
        if len(values) != len(lines) or np.isinf(values).any():
            return None
        is_large = not self._may_round and (abs(values) >= _EXACT_BELOW).any()
        try:
            if is_large and self.is_integral:
                integers = list(map(int, text.replace(delimiter, " ").split()))
                fit = self._bounds[0] <= min(integers) and max(integers) <= self._bounds[1]
                return np.array(integers, self.dtype).reshape(values.shape) if fit else None
            if is_large and _LONG_INTEGER.search(text):
                return None
            return convert(values, self.dtype, str)
        except (DTypeError, ValueError):  # `int` has a limit on digits.
            return None

    def one_by_one(self, cells: list[Cell]) -> NDArray[Any]:
        values = [self._value(cell) for cell in cells]
        if self.is_integral:
            return np.array(values, self.dtype)
        exact = np.array(values, COMPLEX128 if kind(self.dtype) == "c" else FLOAT64)
        try:
            return convert(
                exact, self.dtype, lambda i: f"row {cells[i].row}, column {cells[i].column}"
            )
        except DTypeError as error:
            raise DTypeError(f"{error}; use {self._spell('dtype', exact.dtype.name)}") from None

    def _value(self, cell: Cell) -> complex:
        word = cell.text.lower()
        if word in MISSING:
            if self.is_integral:
                raise self._unfit(cell, f"and {self.dtype} has no NaN for a missing value")
            return math.nan
        text = self._notation.plain(cell) or TRUTHS.get(word)
        if text is None:
            return self._complex(cell)
        return self._integer(cell, text) if self.is_integral else self._real(cell, text)

    def _real(self, cell: Cell, text: str) -> float:
        value = float(text)
        if math.isinf(value) and "inf" not in text.lower():
            raise DTypeError(f"{cell}, which is too large for any dtype")
        may_be_rounded = not self._may_round and abs(value) >= _EXACT_BELOW
        if may_be_rounded and _INTEGER.fullmatch(text) and (exact := Decimal(text)) != int(value):
            advice = f"use {self._spell('dtype', 'float64')} to accept that"
            if -(2**63) <= exact < 2**64:
                holder = "int64" if exact < 2**63 else "uint64"
                advice += f", or {self._spell('dtype', holder)} to keep every digit"
            raise DTypeError(f"{cell}, which float64 would round; {advice}")
        return value

    def _integer(self, cell: Cell, text: str) -> int:
        exact, (low, high) = Decimal(text), self._bounds
        if exact.is_finite() and low <= exact <= high and exact == int(exact):
            return int(exact)
        self._notation.check_settled()  # 1,234 may be an integer after all.
        holds = "only 0 and 1" if self.dtype == BOOL else f"the integers from {low} to {high}"
        raise self._unfit(cell, f"and {self.dtype} holds {holds}")

    def _complex(self, cell: Cell) -> complex:
        if not (found := COMPLEX.fullmatch(cell.text)):
            error = NotANumberError(f"{cell}, not a number")
            error.cell = cell
            raise error
        if kind(self.dtype) != "c":
            raise self._unfit(cell, f"which {self.dtype} cannot hold", "complex128")
        value = complex(found["parts"] + "j")
        if math.isinf(value.real) + math.isinf(value.imag) > cell.text.lower().count("inf"):
            raise DTypeError(f"{cell}, which is too large for any dtype")
        return value

    def _unfit(self, cell: Cell, why: str, dtype: str = "float64") -> DTypeError:
        return DTypeError(f"{cell}, {why}; use {self._spell('dtype', dtype)}")
