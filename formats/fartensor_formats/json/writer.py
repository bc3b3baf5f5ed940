"""Writing a tensor as JSON, a block at a time."""

import math
from collections.abc import Iterator
from itertools import chain, takewhile
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fartensor_formats.payload import Payload
from fartensor_protos import dtypes, limits
from fartensor_protos.dtypes import FLOAT32, FLOAT64
from fartensor_protos.errors import LimitError
from fartensor_protos.spec import Spec

# The GIL is held for the whole of a block.
_BLOCK = 1 << 16

# The one float32 whose shortest digits give its neighbour when they are read as a float64 first.
_MISREAD = np.uint32(0x15AE43FD).view(FLOAT32)


def encode(payload: Payload, **fields: object) -> Iterator[bytes]:
    """An object with these fields, and then `shape`, `dtype` and `data`."""
    spec = payload.spec
    if not spec.size and math.prod(takewhile(bool, spec.shape)) > limits.MAX_JSON_VALUES:
        raise LimitError(f"shape {spec.shape} is more than {limits.MAX_JSON_VALUES} empty lists")
    head = orjson.dumps({**fields, "shape": spec.shape, "dtype": dtypes.name_of(spec.dtype)})
    return chain([head[:-1] + b',"data":'], _lists(payload), [b"}"])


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
