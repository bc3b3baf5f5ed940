"""CSV, as people and spreadsheets write it. What could mean two things is refused, not guessed.

`lines` decodes the bytes, and `records` splits them into cells. From a `sample` of the top,
`delimiter`, `heading` and `layout` work out where the table lies. `body` then reads it a block at
a time, with `notation` and `values` turning its cells into numbers.
"""

from fartensor_protos.formats.csv.encoding import TEXT_HEAD_BYTES, is_text
from fartensor_protos.formats.csv.options import Options, Spell
from fartensor_protos.formats.csv.report import Skipped
from fartensor_protos.formats.csv.table import Table, read
from fartensor_protos.formats.csv.writer import encode

__all__ = ["TEXT_HEAD_BYTES", "Options", "Skipped", "Spell", "Table", "encode", "is_text", "read"]
