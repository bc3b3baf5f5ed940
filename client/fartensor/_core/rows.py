"""An index of a stored tensor's rows, as the runs that the server takes."""

from typing import Any

import numpy as np

from fartensor_protos.errors import ArgumentError, LimitError, OutOfRangeError, ShapeError
from fartensor_protos.limits import MAX_ROW_RUNS
from fartensor_protos.spec import Shape


def length_of(shape: Shape) -> int:
    if not shape:
        raise ShapeError("the stored tensor is 0-d, and has no rows")
    return shape[0]


def runs_of(key: Any, length: int) -> list[int]:
    """A first row and a count, for each run of consecutive rows."""
    if key is ... or isinstance(key, slice):
        picked = range(length)[slice(None) if key is ... else key]
        if picked.step == 1:
            return [picked.start, len(picked)]
        _check_count(len(picked))
        key = list(picked)
    rows = None if isinstance(key, tuple | bool) else np.asarray(key)
    if rows is None or rows.ndim > 1 or (rows.size and rows.dtype.kind not in "biu"):
        raise ArgumentError("only whole rows are written: give an integer, a slice or a vector")
    if rows.dtype.kind == "b":
        if rows.shape != (length,):
            raise OutOfRangeError(f"a mask of shape {rows.shape} does not fit {length} rows")
        rows = np.flatnonzero(rows)
    for row in (int(rows.min()), int(rows.max())) if rows.size else ():
        if not -length <= row < length:
            raise OutOfRangeError(f"row {row} is out of range for length {length}")
    rows = rows.reshape(-1).astype(np.int64) % max(length, 1)
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
    _check_count(starts.size)
    return list(np.c_[rows[starts], np.diff(starts, append=rows.size)].ravel().tolist())


def _check_count(runs: int) -> None:
    if runs > MAX_ROW_RUNS:
        raise LimitError(
            f"one write takes at most {MAX_ROW_RUNS} separate runs of rows, not {runs}"
        )
