"""Basic indexing and assignment: integers, slices, `...` and None."""

import operator
from typing import Any

import numpy as np

from fartensor import _dispatch, _transfer
from fartensor._prepare import SCALAR_SPECS, prepare_view
from fartensor._tensor import Tensor
from fartensor_protos.commands import Params, Value
from fartensor_protos.dtypes import name_of
from fartensor_protos.errors import (
    ArgumentError,
    Error,
    OutOfRangeError,
    ShapeError,
    UnsupportedError,
    quote,
)
from fartensor_protos.ops.arguments import broadcasts_to
from fartensor_protos.ops.views import ELLIPSIS

_LARGEST = (1 << 63) - 1


def get(x: Tensor, key: Any) -> Tensor:
    entries = _entries(key)
    view = _dispatch.view("index", x, (("key", entries),))
    # As in NumPy, an element is a value of its own, unless `...` asked for a 0-d view.
    return view if view.ndim or ELLIPSIS in entries else _dispatch.apply("copy", (view,))


def put(x: Tensor, key: Any, value: Any) -> None:
    params: Params = (("key", _entries(key)),)
    if type(value) is Tensor and value._storage is x._storage and value._handle and x._handle:
        # `x[key] += 1` ends by assigning the view that it has just written to itself.
        _, spec, layout = prepare_view(x._device, "index", params, x._spec, x._layout)
        if (spec, layout) == (value._spec, value._layout):
            return
    assign(_dispatch.alias("index", x, params), value)


def assign(target: Tensor, value: Any, op: str = "assign") -> Tensor:
    """`target[...] = value`: broadcast, and convert to the target's dtype whatever it is."""
    if not target._handle:
        raise _dispatch.freed(op)
    if isinstance(value, np.generic) and target.dtype.kind == "i":
        value = value.item()  # NumPy checks its range, as it does a Python number's.
    if type(value) not in SCALAR_SPECS:
        if type(value) is not Tensor:
            value = _transfer.from_host(value, target.dtype, target._device, op)
        extra = max(value.ndim - target.ndim, 0)
        if not broadcasts_to(value.shape, (1,) * extra + target.shape):
            raise ShapeError(
                f"{op}: cannot put a value of shape {value.shape} into shape {target.shape}"
            )
        if extra:
            value = value.reshape(value.shape[extra:])
    try:
        return _dispatch.apply("astype", (value,), (("dtype", name_of(target.dtype)),), out=target)
    except Error as error:
        raise type(error)(str(error).replace("astype:", f"{op}:", 1)) from None


def _entries(key: Any) -> tuple[Value, ...]:
    return tuple(map(_entry, key)) if isinstance(key, tuple) else (_entry(key),)


def _entry(item: Any) -> Value:
    if item is None or type(item) is int:
        return item
    if item is ...:
        return ELLIPSIS
    if type(item) is slice:
        return (_bound(item.start), _bound(item.stop), _bound(item.step))
    held = isinstance(item, Tensor | np.ndarray)
    if isinstance(item, bool | np.bool | list | tuple | range) or (
        held and (item.ndim or item.dtype == bool)
    ):
        raise UnsupportedError(
            "index: arrays, lists and booleans are not supported as indices; use slices, or where()"
        )
    if hasattr(item, "__index__") and not (held and item.dtype.kind not in "iu"):
        return operator.index(item)
    raise OutOfRangeError(f"index: an index is an integer, a slice, ... or None, not {quote(item)}")


def _bound(part: Any) -> int | None:
    if part is None:
        return None
    if not hasattr(part, "__index__"):
        raise ArgumentError(f"index: a slice is made of integers or None, not {quote(part)}")
    return max(-_LARGEST, min(operator.index(part), _LARGEST))
