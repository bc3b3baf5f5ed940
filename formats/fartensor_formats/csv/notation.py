"""Which of the point and the comma is a file's decimal mark. One holds for the whole file."""

import re
from collections.abc import Iterable

from fartensor_formats.advice import refusal, way
from fartensor_formats.csv.cells import APOSTROPHES, MINUSES, NUMBERS, SPACES, Cell
from fartensor_formats.csv.options import WORDS, Options
from fartensor_protos.errors import FormatError

_OTHER = {".": ",", ",": "."}
_ONE_MARK = "write every number with the same decimal mark"
_GROUPS = {" ": SPACES, "'": APOSTROPHES, ".": ".", ",": ",", "none": ""}
_TO_PLAIN = {
    mark: str.maketrans(mark + MINUSES, ".--", other + SPACES + APOSTROPHES)
    for mark, other in _OTHER.items()
}


class Notation:
    """Learns from the cells as they pass.

    `1,234` proves nothing. It is read as a fraction for the time being, and the file is refused
    if a later cell says otherwise, or if none bears that out. So no value ever has to be redone.
    """

    def __init__(self, options: Options, delimiter: str) -> None:
        self._mark = options.decimal or _OTHER.get(options.thousands or "")
        self._proved = self._stated = self._mark is not None
        self._groups_with_other = self._stated
        self._groups = _GROUPS[options.thousands] if options.thousands else None
        # A decimal point needs no proof, but with the delimiter of those who write 1.000 for 1000.
        self._presumed = None if delimiter == ";" else "."
        self._witness: Cell | None = None

    @property
    def mark(self) -> str | None:
        """The decimal mark, once no more evidence for it is needed."""
        return self._mark if self._proved or self._mark == self._presumed else None

    def preview(self, cells: Iterable[Cell]) -> None:
        """Learn from cells ahead, where `1.234,5` explains a `1.234` that comes before it."""
        marked = [cell for cell in cells if "." in cell.text or "," in cell.text]
        grouped = (cell for cell in marked if cell.text.count(".") + cell.text.count(",") > 1)
        for cell in (*grouped, *marked[:10]):
            self.plain(cell)

    def plain(self, cell: Cell) -> str | None:
        """The real number in `cell` as Python writes one, if there is one."""
        text = cell.text
        readings = {x: found for x in ".," if (found := self._reading(text, x))}
        if not readings:
            return None
        if "." in text or "," in text:
            if len(readings) == 1:
                self._prove(cell, *readings.popitem())
            else:
                self._suppose(cell, "." if "." in text else ",")
        return text.translate(_TO_PLAIN[self._mark or "."])

    def check_settled(self) -> None:
        if self._witness and not self.mark:
            raise self._ambiguous(self._witness)

    def _reading(self, text: str, mark: str) -> re.Match[str] | None:
        found = NUMBERS[mark].fullmatch(text)
        if found and found["group"] and self._groups is not None:
            return found if found["group"] in self._groups else None
        return found

    def _suppose(self, cell: Cell, mark: str) -> None:
        if self._mark is None:
            self._mark, self._witness = mark, cell
        elif self._mark != mark and not self._groups_with_other:
            raise self._ambiguous(cell, self._witness)

    def _prove(self, cell: Cell, mark: str, reading: re.Match[str]) -> None:
        if self._mark not in (None, mark):
            if self._witness and not self._proved:
                raise self._ambiguous(self._witness, cell)
            if self._stated:
                said = WORDS[_OTHER[mark]]
                raise refusal(
                    FormatError(f"{cell}, but the decimal mark is said to be a {said}"),
                    way(f"it is a {WORDS[mark]}", decimal=WORDS[mark]),
                    remedy=_ONE_MARK,
                )
            raise refusal(FormatError(f"{cell}, but {self._witness}"), remedy=_ONE_MARK)
        if not self._proved:
            self._mark, self._proved, self._witness = mark, True, cell
        self._groups_with_other |= reading["group"] == _OTHER[mark]

    def _ambiguous(self, cell: Cell, other: Cell | None = None) -> FormatError:
        word = WORDS["." if "." in cell.text else ","]
        thousands = way(f"the {word} separates thousands", thousands=word)
        if other:
            return refusal(FormatError(f"{cell}, but {other}"), thousands, remedy=_ONE_MARK)
        decimal = way(f"the {word} is the decimal mark", decimal=word)
        return refusal(FormatError(f"{cell}, which can be read in two ways"), thousands, decimal)
