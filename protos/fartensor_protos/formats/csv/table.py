"""Reading a whole file."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fartensor_protos.chunks import chunks
from fartensor_protos.errors import EmptyFileError, FormatError, LimitError, OutOfMemoryError, quote
from fartensor_protos.formats.csv.body import Body
from fartensor_protos.formats.csv.cells import Cell
from fartensor_protos.formats.csv.delimiter import check_choice, declared, likeliest
from fartensor_protos.formats.csv.heading import Heading, check_is_data, divide
from fartensor_protos.formats.csv.layout import lay_out
from fartensor_protos.formats.csv.lines import Lines
from fartensor_protos.formats.csv.notation import Notation
from fartensor_protos.formats.csv.options import Options, Spell
from fartensor_protos.formats.csv.records import Record, is_comment
from fartensor_protos.formats.csv.report import Report, Skipped
from fartensor_protos.formats.csv.sample import sample_lines, sample_records
from fartensor_protos.formats.csv.selection import uses_names
from fartensor_protos.formats.csv.values import Values
from fartensor_protos.formats.payload import Payload
from fartensor_protos.formats.reader import Reader
from fartensor_protos.limits import MAX_CSV_PREAMBLE_ROWS, MAX_TENSOR_BYTES
from fartensor_protos.sizes import format_size
from fartensor_protos.spec import Spec


class Table(NamedTuple):
    payload: Payload
    """Always of rank 2."""
    skipped: list[Skipped]
    columns: list[str] | None
    """The header's names for the columns that were kept."""
    missing: int
    """The number of cells that are NaN because they were empty or NA."""

    def report(self) -> dict[str, object]:
        """What there is to say besides the values, for JSON."""
        skipped = [row._asdict() for row in self.skipped]
        report = {"skipped": skipped, "columns": self.columns, "missing": self.missing}
        return {field: value for field, value in report.items() if value}


def read(reader: Reader, options: Options, spell: Spell, room: int = MAX_TENSOR_BYTES) -> Table:
    """Read to the end, since only then is the shape known. The values are held; the text is not."""
    lines, report = Lines(reader, options.encoding, spell), Report()
    stated = _read_opening(lines, options, report)
    top = sample_lines(lines)
    delimiter = stated or likeliest(top, options)
    sample = sample_records(lines, len(top), delimiter)

    by_name = options.header is None and options.columns and uses_names(options.columns)
    heading = divide(sample, delimiter, True if by_name else options.header)
    _check_has_table(heading, sample, options, spell)
    if not stated:
        check_choice(heading, delimiter, spell)
    layout = lay_out(heading, delimiter, options.columns, spell, report)
    if heading.header is None and options.header is None:
        check_is_data(heading.rows, layout.kept, spell)
    _read_preamble(lines, sample, heading, report)

    notation = Notation(options, delimiter, spell)
    whole = (row for row in heading.rows if len(row.cells) >= layout.span.stop)
    notation.preview(Cell(row.row, i + 1, row.cells[i]) for row in whole for i in layout.kept)
    values = Values(options.dtype, notation, spell)
    body = Body(lines, layout, values, report, spell)
    blocks: deque[NDArray[Any]] = deque()
    nbytes = 0
    for block in body.blocks():
        blocks.append(block)
        if (nbytes := nbytes + block.nbytes) > room:
            raise OutOfMemoryError(
                f"its values pass the {format_size(room)} that there is room for"
            )
    notation.check_settled()
    if not blocks and not options.header:
        raise FormatError("it has no rows of numbers")

    shape = (sum(block.size for block in blocks) // len(layout.kept), len(layout.kept))
    names = layout.header and [layout.header[i] for i in layout.kept]
    payload = Payload(Spec(shape, values.dtype), _drained(blocks))
    return Table(payload, report.skipped(), names, body.missing)


def _read_opening(lines: Lines, options: Options, report: Report) -> str | None:
    """Pass `skip_rows` and any `sep=` line. Gives the delimiter, if it is stated."""
    if not (block := lines.block()):
        raise EmptyFileError("it is empty")
    if delimiter := declared(block[0]):
        report.skip(1, "sep", next(lines))
    while lines.row <= (options.skip_rows or 0) and (line := next(lines, None)) is not None:
        report.skip(lines.row - 1, "skip_rows", line)
    return options.delimiter or delimiter


def _check_has_table(
    heading: Heading, sample: list[Record], options: Options, spell: Spell
) -> None:
    if heading.rows:
        return
    if sample and sample[-1].row - sample[0].row >= MAX_CSV_PREAMBLE_ROWS:
        raise LimitError(
            f"no table starts within the limit of {MAX_CSV_PREAMBLE_ROWS} rows; to look further "
            f"down, use {spell('skip_rows', str(sample[-1].row - 1))}"
        )
    if heading.header and not options.header:
        raise FormatError(
            f"it has no numbers: row {heading.header.row} is {quote(heading.header.text)}; "
            f"if that is the header of an empty table, use {spell('header', 'true')}"
        )
    if not heading.header:
        after = f" after the {options.skip_rows} that skip_rows skips" if options.skip_rows else ""
        raise FormatError(f"it has no rows of numbers{after}")


def _read_preamble(lines: Lines, sample: list[Record], heading: Heading, report: Report) -> None:
    start = heading.rows[0].row if heading.rows else sample[-1].row + MAX_CSV_PREAMBLE_ROWS
    for record in sample:
        if record.row >= start:
            break
        if heading.header and record.row == heading.header.row:
            reason = "header"
        elif not record.cells:
            reason = "comment" if is_comment(record.text) else "blank"
        else:
            reason = "subheader" if heading.header and record.row > heading.header.row else "title"
        report.skip(record.row, reason, record.text)
    lines.drop(start - lines.row)


def _drained(blocks: deque[NDArray[Any]]) -> Iterator[memoryview]:
    """Each block is let go once it is taken, so a copy grows only as the original shrinks."""
    while blocks:
        block = blocks.popleft()
        yield from chunks(block, block.dtype)
