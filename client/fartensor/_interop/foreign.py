"""Operators, with an operand that is neither a tensor nor one of Python's numbers."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import numpy as np

from fartensor._core import recorder
from fartensor._core.tensor import Tensor
from fartensor._interop import fallback
from fartensor._numpy import creation, flat
from fartensor_protos.errors import DTypeError
from fartensor_protos.leaving import is_left_to_numpy

_ARRAYS = np.ndarray, np.generic, list, tuple, range
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv, "floor_divide": operator.floordiv, "remainder": operator.mod,
    "pow": operator.pow, "matmul": operator.matmul, "bitwise_and": operator.and_,
    "bitwise_or": operator.or_, "bitwise_xor": operator.xor, "bitwise_left_shift": operator.lshift,
    "bitwise_right_shift": operator.rshift, "less": operator.lt, "less_equal": operator.le,
    "greater": operator.gt, "greater_equal": operator.ge, "equal": operator.eq,
    "not_equal": operator.ne,
}  # fmt: skip


def operate(op: str, x: Tensor, other: Any, reflected: bool = False) -> Any:
    """`x op other`, if NumPy would make an array of `other`; else `NotImplemented`."""
    if isinstance(other, (*_ARRAYS, date, timedelta)):
        return _here_or_in_numpy(op, (other, x) if reflected else (x, other))
    if _has_own_operators(other) or (operand := _as_numbers(other)) is None:
        return NotImplemented
    return recorder.apply(op, (operand, x) if reflected else (x, operand))


def _here_or_in_numpy(op: str, operands: tuple[Any, Any]) -> Any:
    try:
        return recorder.apply(op, operands)
    except DTypeError as error:
        if not is_left_to_numpy(error):
            raise
        reason = error.reason.partition(";")[0]
    return fallback.run(op, _OPERATORS[op], operands, {}, reason)


def compare(op: str, x: Tensor, other: Any) -> Any:
    """`==` or `!=`. Given `NotImplemented`, Python would compare identities, and say nothing."""
    if isinstance(other, _ARRAYS):
        return _here_or_in_numpy(op, (x, other))
    method = "__eq__" if op == "equal" else "__ne__"
    theirs = getattr(type(other), method)
    if _has_own_operators(other) and (answer := theirs(other, x)) is not NotImplemented:
        return answer
    if (operand := _as_numbers(other)) is not None:
        return recorder.apply(op, (x, operand))
    held = np.asarray(other)
    if not held.ndim and (held.dtype != object or _compares_by_identity(other)):
        return creation.full_like(x, op != "equal", bool)  # Text, None and the like.
    # Only Python can compare such objects as fractions.
    return recorder.as_tensor(getattr(x.detach().numpy(), method)(held), beside=x)


def _has_own_operators(other: Any) -> bool:
    """Whether NumPy would leave the operator to it, as to a pandas Series."""
    return any(hasattr(type(other), name) for name in ("__array_ufunc__", "__array_priority__"))


def _compares_by_identity(other: object) -> bool:
    return other is None or not any("__eq__" in vars(kind) for kind in type(other).__mro__[:-1])


def _as_numbers(other: Any) -> Any:
    if isinstance(other, flat.Flat):
        return other.base.reshape(-1)
    if isinstance(other, deque):
        return list(other)  # Any tensors in it need not be downloaded.
    array = np.asarray(other)
    return array if array.dtype.kind in "buifc" else None
