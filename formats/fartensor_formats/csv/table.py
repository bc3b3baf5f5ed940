"""Reading a whole file."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from io import BytesIO
from typing import Any, cast

from fartensor_formats.advice import Spell, advise, refusal, way
from fartensor_formats.csv import survey
from fartensor_formats.csv.body import Body
from fartensor_formats.csv.cells import Cell
from fartensor_formats.csv.delimiter import check_choice, declared, likeliest
from fartensor_formats.csv.excerpt import Excerpt, pieces
from fartensor_formats.csv.heading import Heading, check_is_data, divide
from fartensor_formats.csv.layout import lay_out
from fartensor_formats.csv.lines import Lines
from fartensor_formats.csv.notation import Notation
from fartensor_formats.csv.options import Options
from fartensor_formats.csv.records import Record, is_comment
from fartensor_formats.csv.report import Report, Table
from fartensor_formats.csv.sample import sample_lines, sample_records
from fartensor_formats.csv.selection import uses_names
from fartensor_formats.csv.values import Values
from fartensor_formats.payload import Payload
from fartensor_formats.pile import Hold, Pile, unlimited
from fartensor_formats.reader import Reader
from fartensor_formats.text import decode
from fartensor_protos.chunks import chunks
from fartensor_protos.errors import (
    DTypeError,
    EmptyFileError,
    Error,
    FormatError,
    LimitError,
    OutOfMemoryError,
    quote,
)
from fartensor_protos.limits import MAX_CSV_PREAMBLE_ROWS
from fartensor_protos.sizes import format_size
from fartensor_protos.spec import Spec


def read(reader: Reader, options: Options, spell: Spell, room: int, hold: Hold) -> Table:
    excerpt = Excerpt(reader)
    try:
        return _read(excerpt, options, room, hold)
    except (DTypeError, FormatError, LimitError) as error:
        if not excerpt.is_broken:
            _explain(error, excerpt, options, spell, room)
        raise


def _explain(error: Error, excerpt: Excerpt, options: Options, spell: Spell, room: int) -> None:
    """Add to a refusal the options with which the file does read."""
    data, is_whole = excerpt.finish()
    numbered = survey.lines_with_digits(decode(data, options.encoding), options)
    if survey.are_lists(numbered):
        error.reason += "; it looks like JSON among other text, so keep only the JSON"
        return
    start = None if excerpt.has_gap else survey.start_of_table(numbered, options)
    ways = [start.way] if start else []
    if start and numbered[0].row < start.row:  # Only text with numbers in it is apt to mislead.
        refusal(error, start.way)

    def attempt(settings: Mapping[str, str]) -> None:
        table = _read(pieces(Reader(BytesIO(data))), replace(options, **cast(Any, settings)), room)
        if not table.payload.spec.size and settings.keys() != {"header"}:
            raise FormatError("it has no rows of numbers")

    if advise(error, attempt, spell, ways) and not is_whole:
        error.reason += " (tried on part of the file)"


def _read(source: Iterable[bytes], options: Options, room: int, hold: Hold = unlimited) -> Table:
    lines, report, markers = Lines(source, options.encoding), Report(), options.markers
    stated = _read_opening(lines, options, report)
    top = sample_lines(lines)
    delimiter = stated or likeliest(top, options)
    sample = sample_records(lines, len(top), delimiter, markers)

    by_name = options.header is None and options.columns and uses_names(options.columns)
    heading = divide(sample, delimiter, True if by_name else options.header)
    _check_has_table(heading, sample, options)
    if not stated:
        check_choice(heading, delimiter)
    layout = lay_out(heading, delimiter, options, report)
    if heading.header is None and options.header is None:
        check_is_data(heading.rows, layout.kept, markers)
    _read_preamble(lines, sample, heading, report)

    notation = Notation(options, delimiter)
    whole = (row for row in heading.rows if len(row.cells) >= layout.span.stop)
    notation.preview(Cell(row.row, i + 1, row.cells[i]) for row in whole for i in layout.kept)
    values = Values(options.dtype, notation, markers)
    body = Body(lines, layout, values, options, report)
    pile = Pile(hold)
    for block in body.blocks():
        if pile.nbytes + block.nbytes > room:
            raise OutOfMemoryError(
                f"its values pass the {format_size(room)} that there is room for"
            )
        for chunk in chunks(block, values.dtype):
            pile.add(chunk)
    notation.check_settled()
    if not pile.nbytes and not options.header:
        raise FormatError("it has no rows of numbers")

    shape = (pile.nbytes // values.dtype.itemsize // len(layout.kept), len(layout.kept))
    names = layout.header and [layout.header[i] for i in layout.kept]
    payload = Payload(Spec(shape, values.dtype), pile.drained())
    return Table(payload, report.skipped(), names, values.missing)


def _read_opening(lines: Lines, options: Options, report: Report) -> str | None:
    """Pass `skip_rows` and any `sep=` line. Gives the delimiter, if it is stated."""
    if not (block := lines.block()):
        raise EmptyFileError("it is empty")
    if delimiter := declared(block[0]):
        report.skip(1, "sep", next(lines))
    while lines.row <= (options.skip_rows or 0) and (line := next(lines, None)) is not None:
        report.skip(lines.row - 1, "skip_rows", line)
    return options.delimiter or delimiter


def _check_has_table(heading: Heading, sample: list[Record], options: Options) -> None:
    if heading.rows:
        return
    if sample and sample[-1].row - sample[0].row >= MAX_CSV_PREAMBLE_ROWS:
        error = LimitError(f"no table starts within the limit of {MAX_CSV_PREAMBLE_ROWS} rows")
        raise refusal(error, remedy="remove what stands above it")
    if heading.header and not options.header:
        raise refusal(
            FormatError(
                f"it has no numbers: row {heading.header.row} is {quote(heading.header.text)}"
            ),
            way("that is the header of a table with no values", header="true"),
        )
    if not heading.header:
        after = f" after the {options.skip_rows} that skip_rows skips" if options.skip_rows else ""
        raise FormatError(f"it has no rows of numbers{after}")


def _read_preamble(lines: Lines, sample: list[Record], heading: Heading, report: Report) -> None:
    """Pass the titles and the header. The empty rows below them may be data, so they stay."""
    above = [x.row for x in (*heading.titles, heading.header) if x]
    start = next(
        (x.row for x in sample if x.row > max(above, default=0)),
        sample[-1].row + MAX_CSV_PREAMBLE_ROWS,
    )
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
