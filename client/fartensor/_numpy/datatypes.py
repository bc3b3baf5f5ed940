"""Questions about dtypes and shapes. None of them waits."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import connections, dimensions, recorder
from fartensor._core.compact import compact_dtype
from fartensor._core.prepare import SCALAR_SPECS
from fartensor._core.tensor import Axis, Operand, Tensor, is_scalar
from fartensor_protos import dtypes
from fartensor_protos.dtypes import DType, any_dtype, as_dtype, is_bfloat16
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, quote
from fartensor_protos.ops.arguments import common_dtype
from fartensor_protos.spec import Spec

__all__ = [
    "can_cast", "common_type", "finfo", "iinfo", "iscomplexobj", "isdtype", "isrealobj", "isscalar",
    "issubdtype", "min_scalar_type", "ndim", "promote_types", "result_type", "shape", "size",
]  # fmt: skip

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo:
    """The limits of a floating dtype, as Python numbers. Other attributes are NumPy's."""

    def __init__(self, dtype: DType) -> None:
        limits = import_module("ml_dtypes" if is_bfloat16(dtype) else "numpy").finfo(dtype)
        self._limits = limits
        self.dtype: DType = dtype
        self.bits: int = limits.bits
        self.eps = float(limits.eps)
        self.max = float(limits.max)
        self.min = float(limits.min)
        self.smallest_normal = self.tiny = float(limits.tiny)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_limits"), name)

    def __repr__(self) -> str:
        return repr(self._limits)


def finfo(type: DTypeLike | Tensor, /) -> FloatInfo:
    """The limits of a floating dtype; for a complex one, those of its parts."""
    dtype = _dtype_of(type)
    if dtypes.kind(dtype) not in "fc":
        raise ArgumentError(f"{dtype} is not a floating dtype")
    return FloatInfo(dtypes.real_part(dtype))


def iinfo(type: DTypeLike | Tensor, /) -> np.iinfo[Any]:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.kind not in "iu":
        raise ArgumentError(f"{dtype} is not an integer dtype")
    return np.iinfo(dtype)


def isdtype(dtype: DTypeLike, kind: Any) -> bool:
    """Whether `dtype` is of a kind, such as "integral" or "real floating", or is that dtype.

    `kind` may be a tuple of those.
    """
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return bool(any_dtype(dtype) == any_dtype(kind))
    if kind not in _KINDS:
        raise ArgumentError(f"kind {quote(kind)} is not one of {', '.join(_KINDS)}")
    return dtypes.kind(any_dtype(dtype)) in _KINDS[kind]


def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> bool:
    """NumPy's `issubdtype`, for which bfloat16 is `floating`."""
    given, arg2 = (any_dtype(x).type if isinstance(x, str | np.dtype) else x for x in (arg1, arg2))
    abstract = arg2 in (np.floating, np.inexact, np.number)
    is_half = getattr(given, "__name__", None) == "bfloat16"
    return (abstract and is_half) or np.issubdtype(given, arg2)


def result_type(*arrays_and_dtypes: DTypeLike | Operand) -> DType:
    """The dtype of arithmetic on these, by the `promotion` of their session or the current."""
    if not arrays_and_dtypes:
        raise ArgumentError("give at least one tensor, dtype or number")
    specs = [SCALAR_SPECS.get(type(x)) or Spec((), _dtype_of(x)) for x in arrays_and_dtypes]
    device = next((x.device for x in arrays_and_dtypes if isinstance(x, Tensor)), None)
    session = device.session if device else connections.existing_session()
    compact = session is not None and session.promotion == "compact"
    dtype = compact_dtype(specs) if compact else common_dtype(specs)
    return dtypes.narrowed(dtype, device.dtypes) if device else dtype


def weak_or_else(given: Iterable[Any], tensors: Iterable[Tensor]) -> list[Any]:
    """The tensors that were made of operands, but Python's numbers still, which adopt a dtype."""
    pairs = zip(given, tensors, strict=True)
    return [x if type(x) in (int, float, complex) else tensor for x, tensor in pairs]


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> DType:
    """`result_type` of two dtypes."""
    return result_type(as_dtype(type1), as_dtype(type2))


def common_type(*arrays: Operand) -> type:
    """The floating scalar type that holds them all. Integers need float64."""
    return np.common_type(*[np.zeros(0, _dtype_of(x)) for x in arrays])


def min_scalar_type(a: Operand, /) -> DType:
    """The smallest dtype that holds a single value, for which it waits; or else the dtype."""
    if isinstance(a, Tensor):
        return a.dtype if a.ndim else np.min_scalar_type(a.item())
    return np.min_scalar_type(a)


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, casting: Any = "safe") -> bool:
    """Whether the one dtype converts to the other under NumPy's rule `casting`."""
    source, target = _dtype_of(from_), as_dtype(to)
    if not any(map(is_bfloat16, (source, target))):
        return np.can_cast(from_.dtype if isinstance(from_, Tensor) else from_, to, casting)
    if casting == "safe":
        return bool(dtypes.promote((source, target)) == target)
    return (
        dtypes.can_hold(target, source)
        if casting == "same_kind"
        else np.can_cast(source, target, casting)
    )


def shape(a: Operand) -> tuple[int, ...]:
    """The shape of a tensor, or of anything that could become one."""
    if isinstance(a, list | tuple) and recorder.holds_tensor(a):
        first, *others = map(shape, a)
        if different := [other for other in others if other != first]:
            raise ShapeError(f"the rows have shapes {first} and {different[0]}")
        return (len(a), *first)
    return a.shape if isinstance(a, Tensor) else np.shape(a)


def ndim(a: Operand) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Operand, axis: Axis = None) -> int:
    """The number of elements, or the number along some axes."""
    lengths = shape(a)
    return prod(lengths[i] for i in dimensions.axes_of(axis, len(lengths)))


def isscalar(element: object) -> bool:
    """Whether `element` is a number, or a computed 0-d result, which acts as one."""
    return is_scalar(element) if isinstance(element, Tensor) else np.isscalar(element)


def iscomplexobj(x: Operand) -> bool:
    """Whether the dtype is complex."""
    return x.dtype.kind == "c" if isinstance(x, Tensor) else np.iscomplexobj(x)


def isrealobj(x: Operand) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def _dtype_of(x: Any) -> DType:
    if x is None:
        raise DTypeError("None is not a dtype")
    return as_dtype(x.dtype if isinstance(x, Tensor | np.ndarray | np.generic) else x)
