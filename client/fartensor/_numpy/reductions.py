"""Reductions. Each is over `axis`, or over all axes; `keepdims` leaves those at length 1.

Where they are taken, `where` says which elements count, and `initial` is one more.
"""

from __future__ import annotations

from typing import Any, TypeGuard, cast

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import creation, manipulation, precision
from fartensor._numpy.outputs import deliver
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import as_dtype, kind, promote, widened
from fartensor_protos.errors import ArgumentError, DTypeError

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "max", "mean", "min", "prod", "std", "sum",
    "var",
]  # fmt: skip

_INTEGER = frozenset({int})
_AVERAGES = ("mean", "std", "var")
# The op that joins two results, and the element that changes none.
_FOLDS = {
    "sum": ("add", 0),
    "prod": ("multiply", 1),
    "min": ("minimum", None),
    "max": ("maximum", None),
    "nanmin": ("fmin", None),
    "nanmax": ("fmax", None),
    "all": ("logical_and", 1),
    "any": ("logical_or", 0),
}


def all(
    a: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: Operand | None = None,
) -> Tensor:
    """Whether all elements are nonzero."""
    return reduce("all", a, axis, keepdims, out, where)


def any(
    a: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: Operand | None = None,
) -> Tensor:
    """Whether any element is nonzero."""
    return reduce("any", a, axis, keepdims, out, where)


def argmax(
    a: Operand, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The index of the first largest element; with no axis, in the flattened tensor."""
    return reduce("argmax", a, axis, keepdims, out)


def argmin(
    a: Operand, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The index of the first smallest element; with no axis, in the flattened tensor."""
    return reduce("argmin", a, axis, keepdims, out)


def count_nonzero(
    a: Operand, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """How many elements are nonzero."""
    return reduce("count_nonzero", a, axis, keepdims, out)


def max(
    a: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The largest element, or NaN if there is one."""
    return reduce("max", a, axis, keepdims, out, where, initial)


def mean(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: Operand | None = None,
) -> Tensor:
    """The arithmetic mean. That of integers is float64."""
    return reduce("mean", a, axis, keepdims, out, where, dtype=dtype)


def min(
    a: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The smallest element, or NaN if there is one."""
    return reduce("min", a, axis, keepdims, out, where, initial)


def prod(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The product. Integers are multiplied in 64 bits, unless `dtype` says otherwise."""
    return reduce("prod", a, axis, keepdims, out, where, initial, dtype=dtype)


def std(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Operand | None = None,
    mean: Operand | None = None,
    correction: float = 0,
) -> Tensor:
    """The standard deviation, with `n - ddof` as the divisor. The standard says `correction`."""
    return _spread("std", a, axis, dtype, out, either(correction, ddof), keepdims, where, mean)


def sum(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The sum. Integers are added in 64 bits, unless `dtype` says otherwise."""
    return reduce("sum", a, axis, keepdims, out, where, initial, dtype=dtype)


def var(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Operand | None = None,
    mean: Operand | None = None,
    correction: float = 0,
) -> Tensor:
    """The variance, with `n - ddof` as the divisor. The standard says `correction`."""
    return _spread("var", a, axis, dtype, out, either(correction, ddof), keepdims, where, mean)


def reduce(
    op: str,
    x: Operand,
    axis: Axis,
    keepdims: bool,
    out: Tensor | None,
    where: Operand | None = None,
    initial: Operand | None = None,
    **params: Any,
) -> Tensor:
    if axis is not None and op not in _AVERAGES and _is_of_nothing(x, axis):
        axis = None
    if out is where is initial is None and _is_plain(axis, keepdims, params):
        given = () if axis is None else (("axis", axis),)
        return recorder.apply(op, (x,), (*given, ("keepdims", keepdims)))
    params["axis"], params["keepdims"] = axis, keepdims
    if op in ("sum", "prod", "mean") and params["dtype"] is None and isinstance(out, Tensor):
        x = recorder.as_tensor(x)
        if kind(out.dtype) in "fc" and (op != "mean" or kind(x.dtype) in "fc"):
            params["dtype"] = promote((x.dtype, out.dtype))  # A wider `out` widens the total.
    if initial is None and (where is None or where is True):
        return deliver(recorder.apply(op, (x,), params_of(**params)), out)
    x, mask = recorder.as_tensors(x, True if where is None else where)
    if mask.dtype != bool and isinstance(where, Tensor | np.ndarray):
        raise DTypeError(f"where must be bools, not {mask.dtype}")
    mask = manipulation.broadcast_to(mask, x.shape)
    if op == "mean":
        return deliver(_masked_mean(x, mask, **params), out)
    return deliver(_fold(op, x, None if where is None else mask, initial, params), out)


def _is_plain(axis: Axis, keepdims: bool, params: dict[str, Any]) -> TypeGuard[Value]:
    """Whether they are params as they stand. Small reductions are often in inner loops."""
    if type(keepdims) is not bool or "correction" in params or params.get("dtype") is not None:
        return False
    if type(axis) is tuple:
        return _INTEGER.issuperset(map(type, axis))
    return axis is None or type(axis) is int


def _is_of_nothing(x: Any, axis: Axis) -> bool:
    """NumPy lets a 0-d array be reduced along the axis that it would have as a vector."""
    return not getattr(x, "ndim", 1) and type(axis) is int and axis in (0, -1)


def _spread(
    op: str,
    x: Operand,
    axis: Axis,
    dtype: DTypeLike | None,
    out: Tensor | None,
    ddof: float,
    keepdims: bool,
    where: Operand | None,
    centre: Operand | None,
) -> Tensor:
    if dtype is not None and as_dtype(dtype).kind == "c":
        real = _spread(
            op, creation.asarray(x, dtype), axis, None, None, ddof, keepdims, where, centre
        )
        return deliver(real.astype(dtype), out)
    if centre is None and (where is None or where is True):
        return reduce(op, x, axis, keepdims, out, dtype=dtype, correction=ddof)
    x = precision.as_floating(x if dtype is None else creation.asarray(x, dtype))
    squares, count = squared_deviations(x, axis, keepdims, where, centre)
    spread = squares / (count - ddof).clip(0)
    return deliver((root(spread) if op == "std" else spread).astype(x.real.dtype), out)


def squared_deviations(
    x: Tensor, axis: Axis, keepdims: bool, where: Operand | None, centre: Operand | None
) -> tuple[Tensor, Tensor]:
    """Their sum and their number, in single precision at least."""
    wide, mask = recorder.as_tensors(precision.in_single(x), True if where is None else where)
    mask = manipulation.broadcast_to(mask, x.shape)
    centre = mean(wide, axis, keepdims=True, where=mask) if centre is None else centre
    squares = precision.squared_sizes(recorder.apply("where", (mask, wide - centre, 0)))
    total = sum(squares, axis, keepdims=keepdims)
    return total, count_nonzero(mask, axis, keepdims=keepdims).astype(total.dtype)


def root(variance: Tensor) -> Tensor:
    """As for the op `std`, the gradient at zero is zero."""
    if not variance.requires_grad:
        return variance**0.5
    flat = variance == 0
    return recorder.apply("where", (flat, 0, recorder.apply("where", (flat, 1, variance)) ** 0.5))


def _masked_mean(x: Tensor, mask: Tensor, dtype: DTypeLike | None, **params: Any) -> Tensor:
    result = precision.as_floating(x).dtype if dtype is None else as_dtype(dtype)
    total = sum(x, dtype=widened(result), where=mask, **params)
    return (total / count_nonzero(mask, **params)).astype(result)


def _fold(op: str, x: Tensor, mask: Tensor | None, initial: Operand | None, params: Any) -> Tensor:
    combine, neutral = _FOLDS[op]
    if neutral is None and initial is None:
        raise ArgumentError("with where=, give initial= too")
    if mask is not None:
        left_out = creation.asarray(
            initial if neutral is None else neutral, x.dtype, device=x.device
        )
        x = recorder.apply("where", (mask, x, left_out))
    if neutral is None and not x.size:
        return creation.full_like(any(x, **params), cast(Operand, initial), x.dtype)[()]
    result = recorder.apply(op, (x,), params_of(**params))
    if initial is None:
        return result
    return recorder.apply(
        combine, (result, creation.asarray(initial, result.dtype, device=x.device))
    )


def either(correction: float, ddof: float) -> float:
    if correction and ddof:
        raise ArgumentError("give correction or ddof, not both")
    return correction or ddof
