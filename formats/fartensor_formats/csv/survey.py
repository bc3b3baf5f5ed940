"""A second look at a refused file, from the bottom up, where what stands above has no say."""

import io
import re
from contextlib import suppress
from typing import NamedTuple

from fartensor_formats.advice import Way
from fartensor_formats.csv.cells import Kind, kind_of
from fartensor_formats.csv.delimiter import likeliest
from fartensor_formats.csv.heading import typical
from fartensor_formats.csv.options import Options
from fartensor_formats.csv.records import Record, is_comment, records
from fartensor_protos.errors import FormatError, LimitError

_JUDGED_LINES = 100
_JUDGED_CELLS = 100

_DIGIT = re.compile("[0-9]")
_PROSE = re.compile(r"[^\W\d] [^\W\d]{2,20} [^\W\d]|[^\W\d], [^\W\d]{2}| [0-9]{1,4} [a-z]{3}")
_LIST = re.compile(r'(?<!")\[\s*-?[0-9][-+0-9.eE]*[,\s]')
_LONE_BRACKET = re.compile(r"(?:[^=]*=)?\s*[\[{]\s*")


class Line(NamedTuple):
    row: int
    text: str
    above: str
    """The line before it."""


class Start(NamedTuple):
    row: int
    way: Way
    """How to skip to it."""


def lines_with_digits(text: str, options: Options) -> list[Line]:
    lines, above = [], ""
    for row, line in enumerate(io.StringIO(text, newline=None), 1):
        if row > (options.skip_rows or 0):
            if _DIGIT.search(line) and not is_comment(line):
                lines.append(Line(row, line.rstrip("\n"), above.rstrip("\n")))
            above = line
    return lines


def are_lists(lines: list[Line]) -> bool:
    """Whether the numbers are in brackets, so that any cells that did read would be a part."""
    judged = _judged(lines)
    listed = sum(bool(_LIST.search(x.text)) for x in judged)
    return 2 * listed >= len(judged) > 0 or any(_LONE_BRACKET.fullmatch(x.above) for x in judged)


def start_of_table(lines: list[Line], options: Options) -> Start | None:
    """The first row that is like the last ones, or the header above it, unless it is at the top."""
    last = [x.text for x in _judged(lines)]
    delimiter = options.delimiter or likeliest(last, options)
    table = [x for x in (_record(text, delimiter) for text in last) if _is_numeric(x)]
    if not table:
        return None
    width = len(typical(table)[0].cells)
    for row, text, above in lines:
        if len((record := _record(text, delimiter)).cells) == width and _is_numeric(record):
            names = _record(above, delimiter).cells
            has_header = len(names) == width and Kind.NUMBER not in map(kind_of, names)
            top = row - has_header
            settings = {"skip_rows": str(top - 1)} if has_header else options.starting_at(top)
            start = Start(top, Way(f"the table starts at row {top}", settings))
            return start if top > (options.skip_rows or 0) + 1 else None
    return None


def _judged(lines: list[Line]) -> list[Line]:
    """The last lines, less the prose among them if there is anything else."""
    last = lines[-_JUDGED_LINES:]
    return [x for x in last if not _PROSE.search(x.text)] or last


def _record(line: str, delimiter: str) -> Record:
    with suppress(FormatError, LimitError):  # Prose may open a quote.
        return next(records(iter([line]), 1, delimiter))
    return Record(1, line, [])


def _is_numeric(record: Record) -> bool:
    kinds = list(map(kind_of, record.cells[:_JUDGED_CELLS]))
    return kinds.count(Kind.NUMBER) >= max(kinds.count(Kind.TEXT), 1)
