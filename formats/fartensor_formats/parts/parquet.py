"""Parquet's numeric columns, through pyarrow. Each is a vector, read a row group at a time."""

from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fartensor_formats.parts.boxes import Box
from fartensor_formats.parts.sources import Named, Source, library
from fartensor_formats.reader import checked_spec
from fartensor_protos.errors import DTypeError, FormatError, quote

_COPIES = 3  # Of a row group: as it is stored, as Arrow has it, and as NumPy does.


def read(stream: IO[bytes]) -> Named:
    types = library("pyarrow", "Parquet").types
    file = library("pyarrow.parquet", "Parquet").ParquetFile(stream, pre_buffer=False)
    schema = file.schema_arrow
    counts = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
    bounds = list(accumulate(counts, initial=0))

    def is_numeric(kind: Any) -> bool:
        return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))

    def find(name: str) -> Source | None:
        if name not in schema.names:
            return None
        if schema.names.count(name) > 1:
            raise FormatError(f"it has two columns named {quote(name)}")
        if not is_numeric(kind := schema.field(name).type):
            raise DTypeError(f"the column is of {kind}, and only numbers are read")
        dtype = np.dtype("bool" if types.is_boolean(kind) else _numpys(types, kind))
        spec = checked_spec((bounds[-1],), dtype)

        @lru_cache(maxsize=1)
        def group(at: int) -> NDArray[Any]:
            column = file.read_row_group(at, [name], use_threads=False).column(name)
            if column.null_count and dtype.kind != "f":
                raise DTypeError(f"the column has missing values, which {dtype} cannot hold")
            return np.asarray(column.to_numpy())

        def read_rows(box: Box) -> NDArray[Any]:
            (rows,), pieces = box, []
            for at, (start, end) in enumerate(pairwise(bounds)):
                if x := rows[bisect_left(rows, start) : bisect_left(rows, end)]:
                    pieces.append(group(at)[x[0] - start : x[-1] + 1 - start : x.step].copy())
            return np.concatenate(pieces)

        return Source(spec, read_rows, overhead=_COPIES * max(counts, default=0) * dtype.itemsize)

    return Named(lambda: [x.name for x in schema if is_numeric(x.type)], find)


def _numpys(types: Any, kind: Any) -> str:
    letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
    return f"{letter}{kind.bit_width // 8}"
