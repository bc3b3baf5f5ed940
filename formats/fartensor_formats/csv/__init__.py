"""CSV, as people and spreadsheets write it. What could mean two things is refused, not guessed.

`lines` decodes the bytes, and `records` splits them into cells. From a `sample` of the top,
`delimiter`, `heading` and `layout` work out where the table lies. `body` then reads it a block at
a time, with `notation` and `values` turning its cells into numbers. After a refusal, the options
that might settle it are tried on an `excerpt`.
"""

from fartensor_formats.advice import Spell
from fartensor_formats.csv.options import Options
from fartensor_formats.csv.report import Skipped, Table
from fartensor_formats.csv.writer import encode
from fartensor_formats.pile import Hold, unlimited
from fartensor_formats.reader import Reader
from fartensor_protos.limits import MAX_TENSOR_BYTES

__all__ = ["Options", "Skipped", "Table", "encode", "read"]


def read(
    reader: Reader,
    options: Options,
    spell: Spell,
    room: int = MAX_TENSOR_BYTES,
    hold: Hold = unlimited,
) -> Table:
    """Read to the end, since only then is the shape known. The values are held; the text is not."""
    from fartensor_formats.csv import table  # Most programs need not wait for its import.

    return table.read(reader, options, spell, room, hold)
