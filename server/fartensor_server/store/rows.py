"""What a write of rows does to a tensor, in bytes."""

from collections.abc import Sequence
from math import prod

from fartensor_formats.reader import checked_spec
from fartensor_protos.errors import DTypeError, LimitError, OutOfRangeError, ShapeError
from fartensor_protos.limits import MAX_ROW_RUNS
from fartensor_protos.spec import Spec
from fartensor_server.store.row_log import Runs


def planned(stored: Spec, values: Spec, words: Sequence[int] | None) -> tuple[Spec, Runs]:
    """The spec afterwards, and where the values go. `words` has first rows and counts, in turn.

    With None, the values are appended.
    """
    if not (stored.shape and values.shape) or stored.shape[1:] != values.shape[1:]:
        raise ShapeError(f"shape {values.shape} is not that of rows of {stored.shape}")
    if stored.dtype != values.dtype:
        raise DTypeError(f"the rows are {values.dtype}, and the stored tensor is {stored.dtype}")
    length, *row = stored.shape
    if words is None:
        words, length = (length, values.shape[0]), length + values.shape[0]
    if len(words) > 2 * MAX_ROW_RUNS:
        raise LimitError(f"one write takes at most {MAX_ROW_RUNS} separate runs of rows")
    if len(words) % 2 or sum(words[1::2]) != values.shape[0]:
        raise ShapeError(f"{values.shape[0]} rows were given for {sum(words[1::2])}")
    row_bytes, runs = prod(row) * stored.dtype.itemsize, []
    for first, count in zip(words[::2], words[1::2], strict=True):
        if first + count > length:
            raise OutOfRangeError(f"row {first + count - 1} is out of range for length {length}")
        runs.append((first * row_bytes, count * row_bytes))
    return checked_spec((length, *row), stored.dtype), runs
