"""The top of a file, from which its form is worked out."""

import re
from collections.abc import Iterator

from fartensor_formats.csv.lines import Lines
from fartensor_formats.csv.records import Record, is_comment, records
from fartensor_formats.missing import MISSING, Markers
from fartensor_protos.limits import KIB, MAX_CSV_PREAMBLE_ROWS, MAX_CSV_ROW_CHARS

# Enough of the table to judge by: many short rows, or a few long ones.
_ROWS = 100
_CHARS = 16 * KIB
_FEWEST_ROWS = 4

_DIGIT = re.compile("[0-9]")


def sample_lines(lines: Lines) -> list[str]:
    """What stands above the table, and its first rows. They stay to be read."""
    sample: list[str] = []
    rows = chars = all_chars = 0
    for line in lines.ahead():
        sample.append(line)
        all_chars += len(line)
        if _DIGIT.search(line) and not is_comment(line):
            rows, chars = rows + 1, chars + len(line)
        enough = rows >= _ROWS or (rows >= _FEWEST_ROWS and chars >= _CHARS)
        if enough or len(sample) > MAX_CSV_PREAMBLE_ROWS or all_chars > 2 * MAX_CSV_ROW_CHARS:
            break
    return sample


def sample_records(lines: Lines, count: int, delimiter: str, markers: Markers) -> list[Record]:
    """The records that start within the next `count` lines. They stay to be read.

    The user's markers become `NA` here, so that they do not pass for names or labels.
    """
    sample, taken, named = [], 0, markers.words - MISSING

    def counted() -> Iterator[str]:
        nonlocal taken
        for line in lines.ahead():
            taken += 1
            yield line

    for record in records(counted(), lines.row, delimiter):
        cells = ["NA" if x.lower() in named else x for x in record.cells] if named else record.cells
        sample.append(record._replace(cells=cells))
        if taken >= count:
            break
    return sample
