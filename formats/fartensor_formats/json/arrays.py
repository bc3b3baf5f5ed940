"""The array in a JSON document. Only floats round, and no number becomes infinite."""

import math
import struct
from collections.abc import Mapping, Set
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_formats.advice import Spell, advise, refusal
from fartensor_formats.conversion import convert, element_at, rounded, unfit
from fartensor_formats.missing import Markers
from fartensor_formats.reader import checked_spec
from fartensor_protos import dtypes, limits, scalars
from fartensor_protos.dtypes import BOOL, FLOAT64, INT64, UINT64, DType
from fartensor_protos.errors import (
    ArgumentError,
    DTypeError,
    LimitError,
    ScalarOverflowError,
    ShapeError,
    about,
    quote,
)
from fartensor_protos.spec import Shape

NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_WORDS = NON_FINITE | {"Inf": math.inf, "-Inf": -math.inf}  # As R's jsonlite writes them.

_HALF_MAX = 65504  # No float has a smaller range than float16.

# A description that came with its values can be sent back as it is.
_FIELDS = frozenset({"data", "dtype", "shape", "name", "device", "nbytes", "temporary"})


def read(
    document: Any, dtype: DType | None, offered: Set[DType], markers: Markers, spell: Spell
) -> NDArray[Any]:
    """The array in a number, a nested list, or an object with `data`, `dtype` and `shape`.

    With no dtype it has NumPy's, or the 32-bit twin if only that is `offered`.
    """

    def attempt(settings: Mapping[str, str]) -> NDArray[Any]:
        asked = dtypes.dtype_named(settings["dtype"]) if "dtype" in settings else dtype
        named = Markers(settings["missing"].split(",")) if "missing" in settings else markers
        return _read(document, asked, offered, named)

    try:
        return attempt({})
    except DTypeError as error:
        advise(error, attempt, spell)
        raise


def read_inline(value: Any, dtype: DType | None, offered: Set[DType]) -> NDArray[Any]:
    """`read` for data within a request, whose only option is a dtype where none is given."""

    def attempt(settings: Mapping[str, str]) -> None:
        if dtype is not None or "missing" in settings:
            raise ArgumentError("that option cannot be given")
        _read(value, dtypes.dtype_named(settings["dtype"]), offered, Markers())

    try:
        return _read(value, dtype, offered, Markers())
    except DTypeError as error:
        advise(error, attempt, '{{"data": ..., "{}": "{}"}}'.format)
        raise


def scalar(number: Any, dtype: DType) -> bytes:
    """A lone number's bytes, in the dtype of the tensors beside it."""
    packed = scalars.packer(dtype)(number)
    may_overflow = dtypes.kind(dtype) in "fc" and _HALF_MAX < abs(number) < math.inf
    if may_overflow and np.isinf(scalars.unpack(packed, dtype)):
        raise ScalarOverflowError(
            f'{quote(number)} is out of bounds for {dtype}; write "Infinity" if that is meant'
        )
    return packed


def _read(
    document: Any, dtype: DType | None, offered: Set[DType], markers: Markers
) -> NDArray[Any]:
    if not isinstance(document, dict):
        return _array(document, dtype, offered, markers)
    if unknown := document.keys() - _FIELDS:
        raise ArgumentError(f"{quote(min(unknown))} is not a field; use data, dtype and shape")
    if "data" not in document:
        raise ArgumentError("the field data is missing")
    if (named := document.get("dtype")) is not None:
        stated = dtypes.dtype_named(named if isinstance(named, str) else quote(named))
        if dtype is not None and dtype != stated:
            raise ArgumentError(f"the field dtype is {stated}, but {dtype} was asked for")
        dtype = stated
    values = _array(document["data"], dtype, offered, markers)
    if document.get("shape") is None:
        return values
    with about("the field shape"):
        shape = document["shape"]
        if isinstance(shape, list):  # Some languages have no integers.
            shape = [int(n) if type(n) is float and n.is_integer() else n for n in shape]
        spec = checked_spec(shape, values.dtype)
        if spec.size != values.size:
            raise ShapeError(f"{spec.shape} does not suit data of shape {values.shape}")
    return values.reshape(spec.shape)


def _array(data: Any, dtype: DType | None, offered: Set[DType], markers: Markers) -> NDArray[Any]:
    shape, cells = _flatten(data)
    paired = dtype is not None and dtype.kind == "c"
    if paired and cells and shape[-1:] != (2,):
        raise ShapeError(f"each {dtype} value must be [re, im], but the data has shape {shape}")
    if len(shape) - (paired and bool(cells)) > limits.MAX_RANK:
        raise LimitError(f"the data has more than {limits.MAX_RANK} axes")
    if markers.numbers:
        named = markers.numbers
        cells = [math.nan if type(x) in (int, float) and x in named else x for x in cells]
    exact, asked = _numbers(cells, shape, dtype, markers), dtype
    if dtype is None:
        dtype = dtypes.narrowed(exact.dtype, offered)
    try:
        values = convert(exact, dtypes.real_part(dtype), lambda at: element_at(at, shape))
    except DTypeError as error:
        raise unfit(str(error), "complex128" if paired else "float64") from None
    if asked is None and dtype.kind == "f":
        _check_integers(cells, values, shape)
    return values.view(dtype).reshape(shape[:-1] if paired and cells else shape)


def _check_integers(cells: list[Any], values: NDArray[Any], shape: Shape) -> None:
    """An integer that stands beside floats becomes one, which must not change it."""
    large = np.flatnonzero(np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1))
    if large.size and int in set(map(type, cells)):
        for at in large.tolist():
            if type(cells[at]) is int and cells[at] != int(values[at]):
                raise rounded(f"{element_at(at, shape)} is {cells[at]}", cells[at], values.dtype)


def _flatten(data: Any) -> tuple[Shape, list[Any]]:
    """The shape that the first element at each depth gives, and what lies at that depth."""
    shape: Shape = ()
    cells = [data]
    while cells and type(cells[0]) is list and len(shape) <= limits.MAX_RANK + 1:
        length = len(cells[0])
        if set(map(type, cells)) != {list} or set(map(len, cells)) != {length}:
            at, odd = next(
                (at, x) for at, x in enumerate(cells) if type(x) is not list or len(x) != length
            )
            found = f"has length {len(odd)}" if type(odd) is list else f"is {_shown(odd)}"
            raise ShapeError(
                f"the data is ragged: {element_at(at, shape)} {found}, "
                f"but {element_at(0, shape)} is a list of length {length}"
            )
        shape += (length,)
        cells = cells[0] if len(cells) == 1 else list(chain.from_iterable(cells))
    return shape, cells


def _numbers(cells: list[Any], shape: Shape, asked: DType | None, markers: Markers) -> NDArray[Any]:
    """The cells in a dtype that holds them as well as `asked` can. With none, it is NumPy's."""
    first = type(cells[0]) if cells else float
    floating = dtypes.kind(asked) in "fc" if asked is not None else first is float
    try:
        if floating:  # The usual case, which needs no look at each cell's type.
            return np.frombuffer(struct.pack(f"{len(cells)}d", *cells), FLOAT64)
    except (struct.error, OverflowError):
        pass
    kinds = set(map(type, cells))
    if not kinds <= {bool, int, float}:
        cells = [_number(x, at, shape, markers) for at, x in enumerate(cells)]
        kinds.add(float)
    if kinds == {bool}:
        return np.array(cells, BOOL)
    if floating or (float in kinds and asked is None):
        return _fitted(cells, shape, FLOAT64)
    if float in kinds:  # A float64 would round the large integers that stand beside them.
        cells = [_whole(cell, at, shape, asked) for at, cell in enumerate(cells)]
    return _fitted(cells, shape, INT64 if max(cells, default=0) < 1 << 63 else UINT64)


def _number(cell: object, at: int, shape: Shape, markers: Markers) -> float:
    if isinstance(cell, int | float):
        return cell
    if isinstance(cell, str) and cell in _WORDS:
        return _WORDS[cell]
    # Alone, null is more likely an argument left out than a value that is missing.
    if shape and (cell is None or (isinstance(cell, str) and cell.lower() in markers.words)):
        return math.nan
    if isinstance(cell, list):
        raise ShapeError(f"the data is ragged: {element_at(at, shape)} is a list among numbers")
    error = DTypeError(
        f"{element_at(at, shape)} is {_shown(cell)}, which is not a number, "
        'nor "NaN", "Infinity" or "-Infinity"'
    )
    raise refusal(error, *(markers.ways_with(cell) if isinstance(cell, str) else ()))


def _whole(cell: float, at: int, shape: Shape, dtype: DType | None) -> int:
    if cell != cell:
        raise unfit(f"{element_at(at, shape)} is missing, and {dtype} has no NaN")
    # From 2**53, a number with a point or an exponent may have been rounded as it was parsed.
    if isinstance(cell, float) and not (cell.is_integer() and abs(cell) < 2**53):
        raise unfit(f"{element_at(at, shape)} is {cell}, which {dtype} cannot hold exactly")
    return int(cell)


def _fitted(cells: list[Any], shape: Shape, dtype: DType) -> NDArray[Any]:
    rest = iter(cells)
    try:
        return np.fromiter(rest, dtype, len(cells))
    except OverflowError:
        at = len(cells) - sum(1 for _ in rest) - 1
        raise unfit(
            f"{element_at(at, shape)} is {quote(cells[at])}, which does not fit in {dtype}"
        ) from None


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "an object"
    return "null" if value is None else quote(value)
