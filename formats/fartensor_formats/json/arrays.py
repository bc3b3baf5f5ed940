"""The array in a JSON document. Only floats round, and no number becomes infinite."""

import math
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fartensor_formats.advice import Spell, advise, refusal
from fartensor_formats.conversion import convert, element_at, rounded, unfit
from fartensor_formats.json.streams import LongList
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

_LISTS = frozenset({list, LongList})
_PIECE = 1 << 14  # Elements, for which the GIL is held at once.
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
    shape = _shape_of(data)
    size, asked = math.prod(shape), dtype

    def pieces() -> Iterator[_Cells]:
        named = markers.numbers
        for first, cells in _cells([data], shape, 0, 0):
            if named:
                cells = [math.nan if type(x) in (int, float) and x in named else x for x in cells]
            yield _Cells(cells, first, shape)

    if size > limits.MAX_JSON_VALUES:  # The first elements of ragged data can suggest any size.
        deque(pieces(), 0)
    paired = dtype is not None and dtype.kind == "c" and size > 0
    if paired and shape[-1:] != (2,):
        raise ShapeError(f"each {dtype} value must be [re, im], but the data has shape {shape}")
    if len(shape) - paired > limits.MAX_RANK:
        raise LimitError(f"the data has more than {limits.MAX_RANK} axes")
    exact = _inferred(pieces()) if dtype is None else dtype
    dtype = dtypes.narrowed(exact, offered) if dtype is None else dtype
    values = np.empty(size, dtypes.real_part(dtype))
    for cells in pieces():
        is_exact = asked is None and exact.kind != "f"
        numbers = _fitted(cells, exact) if is_exact else _numbers(cells, exact, markers)
        try:
            numbers = convert(numbers, values.dtype, cells.place)
        except DTypeError as error:
            raise unfit(str(error), "complex128" if paired else "float64") from None
        if asked is None and dtype.kind == "f":
            _check_integers(cells, numbers)
        values[cells.first :][: len(numbers)] = numbers
    return values.view(dtype).reshape(shape[:-1] if paired else shape)


class _Cells(NamedTuple):
    """Some consecutive elements of the data."""

    items: list[Any]
    first: int
    shape: Shape

    def place(self, at: int) -> str:
        return element_at(self.first + at, self.shape)


def _check_integers(cells: _Cells, values: NDArray[Any]) -> None:
    """An integer that stands beside floats becomes one, which must not change it."""
    large = np.flatnonzero(np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1))
    if large.size and int in set(map(type, cells.items)):
        for at in large.tolist():
            if type(cell := cells.items[at]) is int and cell != int(values[at]):
                raise rounded(f"{cells.place(at)} is {cell}", cell, values.dtype)


def _shape_of(data: Any) -> Shape:
    """The one that the first element at each depth gives."""
    shape: Shape = ()
    while type(data) in _LISTS and len(shape) <= limits.MAX_RANK + 1:
        shape += (len(data),)
        if not len(data):
            break
        data = (data if type(data) is list else next(data.runs()))[0]
    return shape


def _cells(items: list[Any], shape: Shape, depth: int, first: int) -> Iterator[tuple[int, Any]]:
    """The elements within some consecutive items at a depth, in pieces, each with its position."""
    if depth == len(shape):
        yield first, items
        return
    length, kinds = shape[depth], set(map(type, items))
    if not kinds <= _LISTS or set(map(len, items)) != {length}:
        at, odd = next(
            (at, x) for at, x in enumerate(items) if type(x) not in _LISTS or len(x) != length
        )
        found = f"has length {len(odd)}" if type(odd) in _LISTS else f"is {_shown(odd)}"
        raise ShapeError(
            f"the data is ragged: {element_at(first + at, shape[:depth])} {found}, "
            f"but {element_at(0, shape[:depth])} is a list of length {length}"
        )
    runs: Iterable[list[Any]]
    if LongList in kinds:
        runs = items[0].runs()  # It is alone in its run.
    else:
        inner = items[0] if len(items) == 1 else list(chain.from_iterable(items))
        step = max(_PIECE // max(math.prod(shape[depth + 1 :]), 1), 1)
        runs = (inner[at : at + step] for at in range(0, len(inner), step))
    first *= length
    for run in runs:
        yield from _cells(run, shape, depth + 1, first)
        first += len(run)


def _inferred(pieces: Iterable[_Cells]) -> DType:
    """NumPy's dtype for the data."""
    found = None
    for items, _, _ in pieces:
        if type(items[0]) is float or not (kinds := set(map(type, items))) <= {bool, int}:
            return FLOAT64
        if int in kinds and found is not UINT64:
            found = INT64 if max(items) < 1 << 63 else UINT64
        found = BOOL if found is None else found
    return FLOAT64 if found is None else found


def _numbers(cells: _Cells, asked: DType, markers: Markers) -> NDArray[Any]:
    """The cells in a dtype that holds them as well as `asked` can."""
    items, floating = cells.items, dtypes.kind(asked) in "fc"
    try:
        if floating:  # The usual case, which needs no look at each cell's type.
            return np.frombuffer(struct.pack(f"{len(items)}d", *items), FLOAT64)
    except (struct.error, OverflowError):
        pass
    kinds = set(map(type, items))
    if not kinds <= {bool, int, float}:
        items = [_number(x, at, cells, markers) for at, x in enumerate(items)]
        kinds.add(float)
    if kinds == {bool}:
        return np.array(items, BOOL)
    if floating:
        return _fitted(cells._replace(items=items), FLOAT64)
    if float in kinds:  # A float64 would round the large integers that stand beside them.
        items = [_whole(cell, at, cells, asked) for at, cell in enumerate(items)]
    return _fitted(cells._replace(items=items), INT64 if max(items) < 1 << 63 else UINT64)


def _number(cell: object, at: int, cells: _Cells, markers: Markers) -> float:
    if isinstance(cell, int | float):
        return cell
    if isinstance(cell, str) and cell in _WORDS:
        return _WORDS[cell]
    # Alone, null is more likely an argument left out than a value that is missing.
    if cells.shape and (cell is None or (isinstance(cell, str) and cell.lower() in markers.words)):
        return math.nan
    if type(cell) in _LISTS:
        raise ShapeError(f"the data is ragged: {cells.place(at)} is a list among numbers")
    error = DTypeError(
        f"{cells.place(at)} is {_shown(cell)}, which is not a number, "
        'nor "NaN", "Infinity" or "-Infinity"'
    )
    raise refusal(error, *(markers.ways_with(cell) if isinstance(cell, str) else ()))


def _whole(cell: float, at: int, cells: _Cells, dtype: DType) -> int:
    if cell != cell:
        raise unfit(f"{cells.place(at)} is missing, and {dtype} has no NaN")
    # From 2**53, a number with a point or an exponent may have been rounded as it was parsed.
    if isinstance(cell, float) and not (cell.is_integer() and abs(cell) < 2**53):
        raise unfit(f"{cells.place(at)} is {cell}, which {dtype} cannot hold exactly")
    return int(cell)


def _fitted(cells: _Cells, dtype: DType) -> NDArray[Any]:
    rest = iter(cells.items)
    try:
        return np.fromiter(rest, dtype, len(cells.items))
    except OverflowError:
        at = len(cells.items) - sum(1 for _ in rest) - 1
        raise unfit(
            f"{cells.place(at)} is {quote(cells.items[at])}, which does not fit in {dtype}"
        ) from None


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "an object"
    return "null" if value is None else quote(value)
