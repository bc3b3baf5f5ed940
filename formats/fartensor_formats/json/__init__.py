"""Arrays as strict JSON: nested lists, with non-finite values as strings and complex as pairs.

`documents` parses text, with `streams` for what is long. `arrays` finds the array in a document,
and `writer` goes the other way.
"""

from fartensor_formats.json.arrays import NON_FINITE, read, read_inline, scalar
from fartensor_formats.json.documents import is_json
from fartensor_formats.json.streams import parse, parse_from
from fartensor_formats.json.writer import encode

__all__ = [
    "NON_FINITE",
    "encode",
    "is_json",
    "parse",
    "parse_from",
    "read",
    "read_inline",
    "scalar",
]
