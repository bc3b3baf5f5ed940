"""Arrays as strict JSON: nested lists, with non-finite values as strings and complex as pairs."""

import gc
import math
import re
import struct
from collections.abc import Iterator, Set
from itertools import chain, takewhile
from typing import Any

import numpy as np
import orjson
import pydantic_core
from numpy.typing import NDArray

from fartensor_protos import dtypes, limits
from fartensor_protos.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType
from fartensor_protos.errors import (
    ArgumentError,
    DTypeError,
    FormatError,
    LimitError,
    ShapeError,
    about,
    quote,
)
from fartensor_protos.formats.conversion import convert, element_at
from fartensor_protos.formats.payload import Payload
from fartensor_protos.formats.reader import checked_spec
from fartensor_protos.spec import Shape, Spec

NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}

# A description that came with its values can be sent back as it is.
_FIELDS = frozenset({"data", "dtype", "shape", "name", "device", "nbytes", "temporary"})

_START = re.compile(
    rb"""\s*(
        \[ (?!\d+]\ +[A-Za-z])  # Not a title such as "[1] Results".
            \s*([][{"\d-]|true|false|null|NaN|Inf|\Z)
        | {
        | (-?\d[\d.eE+-]*|true|false)\Z
    )""",
    re.VERBOSE,
)

_COUNTED = (
    (b",", "values", limits.MAX_JSON_VALUES),
    (b"[", "lists", limits.MAX_JSON_LISTS),
    (b"{", "objects", limits.MAX_JSON_FIELDS),
    (b":", "fields", limits.MAX_JSON_FIELDS),
)

# Neither direction lets go of the GIL within a block.
_BLOCK = 1 << 16

# The one float32 whose shortest digits give its neighbour when they are read as a float64 first.
_MISREAD = np.uint32(0x15AE43FD).view(FLOAT32)


def parse(text: bytes) -> Any:
    """A document. It may have a byte order mark, and the bare `NaN` that Python writes."""
    if text.startswith((b"\xff\xfe", b"\xfe\xff")):
        text = text.decode("utf-16", "replace").encode()
    text = text.removeprefix(b"\xef\xbb\xbf")
    for mark, what, most in _COUNTED:
        # Counting is slower than this, which most documents do not get past.
        if len(text) > 2 * most and text.find(mark, most) >= 0:
            count = np.count_nonzero(np.frombuffer(text, np.uint8) == ord(mark))
            if count > most:
                raise LimitError(f"the JSON has {count} {what}; the limit is {most}, so send .npy")
    # The parser holds the GIL, and the collector's passes over new lists would triple the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return pydantic_core.from_json(text)  # orjson would make floats of very large integers.
    except ValueError as error:
        if "recursion limit" in str(error):
            raise LimitError(
                f"the JSON is nested too deeply; a tensor has at most {limits.MAX_RANK} axes"
            ) from None
        raise FormatError(f"it is not valid JSON: {error}") from None
    finally:
        if collecting:
            gc.enable()


def is_json(head: bytes) -> bool:
    """Whether text that starts like this is JSON, as against CSV. A line of one number is CSV."""
    return _START.match(head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")) is not None


def read(document: Any, dtype: DType | None, offered: Set[DType]) -> NDArray[Any]:
    """The array in a number, a nested list, or an object with `data`, `dtype` and `shape`.

    With no dtype it has NumPy's, or the 32-bit twin if only that is `offered`.
    """
    if not isinstance(document, dict):
        return _array(document, dtype, offered)
    if unknown := document.keys() - _FIELDS:
        raise ArgumentError(f"{quote(min(unknown))} is not a field; use data, dtype and shape")
    if "data" not in document:
        raise ArgumentError("the field data is missing")
    if (named := document.get("dtype")) is not None:
        stated = dtypes.dtype_named(named if isinstance(named, str) else quote(named))
        if dtype is not None and dtype != stated:
            raise ArgumentError(f"the field dtype is {stated}, but {dtype} was asked for")
        dtype = stated
    values = _array(document["data"], dtype, offered)
    if document.get("shape") is None:
        return values
    with about("the field shape"):
        spec = checked_spec(document["shape"], values.dtype)
        if spec.size != values.size:
            raise ShapeError(f"{spec.shape} does not suit data of shape {values.shape}")
    return values.reshape(spec.shape)


def encode(payload: Payload, **fields: object) -> Iterator[bytes]:
    """An object with these fields, and then `shape`, `dtype` and `data`."""
    spec = payload.spec
    if not spec.size and math.prod(takewhile(bool, spec.shape)) > limits.MAX_JSON_VALUES:
        raise LimitError(f"shape {spec.shape} is more than {limits.MAX_JSON_VALUES} empty lists")
    head = orjson.dumps({**fields, "shape": spec.shape, "dtype": dtypes.name_of(spec.dtype)})
    return chain([head[:-1] + b',"data":'], _lists(payload), [b"}"])


def _array(data: Any, dtype: DType | None, offered: Set[DType]) -> NDArray[Any]:
    shape, cells = _flatten(data)
    paired = dtype is not None and dtype.kind == "c"
    if paired and cells and shape[-1:] != (2,):
        raise ShapeError(f"each {dtype} value must be [re, im], but the data has shape {shape}")
    if len(shape) - (paired and bool(cells)) > limits.MAX_RANK:
        raise LimitError(f"the data has more than {limits.MAX_RANK} axes")
    values = _numbers(cells, shape, dtype)
    if dtype is None:
        dtype = dtypes.narrowed(values.dtype, offered)
    values = convert(values, dtypes.real_part(dtype), lambda at: element_at(at, shape))
    return values.view(dtype).reshape(shape[:-1] if paired and cells else shape)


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


def _numbers(cells: list[Any], shape: Shape, asked: DType | None) -> NDArray[Any]:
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
        cells = [_number(cell, at, shape) for at, cell in enumerate(cells)]
        kinds.add(float)
    if kinds == {bool}:
        return np.array(cells, BOOL)
    if float in kinds and (floating or asked is None):
        return _fitted(cells, shape, FLOAT64)
    if float in kinds:  # A float64 would round the large integers that stand beside them.
        cells = [_whole(cell, at, shape, asked) for at, cell in enumerate(cells)]
    if floating:
        return _fitted(cells, shape, FLOAT64)
    return _fitted(cells, shape, INT64 if max(cells, default=0) < 1 << 63 else UINT64)


def _number(cell: object, at: int, shape: Shape) -> float:
    if isinstance(cell, int | float):
        return cell
    if isinstance(cell, str) and cell in NON_FINITE:
        return NON_FINITE[cell]
    if isinstance(cell, list):
        raise ShapeError(f"the data is ragged: {element_at(at, shape)} is a list among numbers")
    raise DTypeError(
        f"{element_at(at, shape)} is {_shown(cell)}, which is not a number, "
        'nor "NaN", "Infinity" or "-Infinity"'
    )


def _whole(cell: float, at: int, shape: Shape, dtype: DType | None) -> int:
    # Past 2**53, a number with a point or an exponent may have been rounded as it was parsed.
    if isinstance(cell, float) and not (cell.is_integer() and abs(cell) <= 2**53):
        raise DTypeError(f"{element_at(at, shape)} is {cell}, which {dtype} cannot hold exactly")
    return int(cell)


def _fitted(cells: list[Any], shape: Shape, dtype: DType) -> NDArray[Any]:
    rest = iter(cells)
    try:
        return np.fromiter(rest, dtype, len(cells))
    except OverflowError:
        at = len(cells) - sum(1 for _ in rest) - 1
        raise DTypeError(
            f"{element_at(at, shape)} is {quote(cells[at])}, which does not fit in {dtype}"
        ) from None


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "an object"
    return "null" if value is None else quote(value)


def _lists(payload: Payload) -> Iterator[bytes]:
    shape = payload.spec.shape
    if not payload.spec.size:
        yield _empty_lists(payload.spec)
        return
    depth = 0
    for block, values in payload.blocks(_BLOCK):
        *outer, span = block
        if not isinstance(span, slice):
            yield _text(values) if shape else _text(values.reshape(1))[1:-1]
            return
        # One list ends, and the next begins, for each innermost axis that is back at its start.
        begun = len(list(takewhile(lambda index: index == 0, [span.start, *outer[::-1]])))
        yield (b"]" * begun + b"," if depth else b"") + b"[" * begun + _text(values)[1:-1]
        depth = len(block)
    yield b"]" * depth


def _empty_lists(spec: Spec) -> bytes:
    text = b"[]"
    for length in reversed(spec.shape[: spec.shape.index(0)]):
        text = b"[" + (text + b",") * (length - 1) + text + b"]"
    return text


def _text(values: NDArray[Any]) -> bytes:
    """The shortest digits that give the values back in their own dtype."""
    if values.dtype.kind == "c":
        values = values.view(dtypes.real_part(values.dtype)).reshape(*values.shape, 2)
    if dtypes.kind(values.dtype) != "f":
        return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    with np.errstate(invalid="ignore"):
        values = values.astype(dtypes.widened(values.dtype), copy=False)
        if values.dtype == FLOAT32 and (np.abs(values) == _MISREAD).any():
            values = values.astype(FLOAT64)
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    odd = values[~np.isfinite(values)].tolist()
    names = [b'"NaN"' if x != x else b'"Infinity"' if x > 0 else b'"-Infinity"' for x in odd]
    return text.replace(b"null", b"%b") % tuple(names) if odd else text
