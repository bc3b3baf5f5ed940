"""Reductions. Each is over `axis`, or over all axes; `keepdims` leaves those at length 1.

Where they are taken, `where` says which elements count, and `initial` is one more.
"""

from __future__ import annotations

from typing import Any, TypeGuard, cast

from numpy.typing import DTypeLike

from fartensor._core import recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import creation, manipulation, precision
from fartensor._numpy.outputs import deliver
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import as_dtype, kind, promote, widened
from fartensor_protos.errors import ArgumentError

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "max", "mean", "min", "prod", "std", "sum",
    "var",
]  # fmt: skip

_INTEGER = frozenset({int})
# The op that joins two results, and the element that changes none.
_FOLDS = {
    "sum": ("add", 0),
    "prod": ("multiply", 1),
    "min": ("minimum", None),
    "max": ("maximum", None),
    "all": ("logical_and", 1),
    "any": ("logical_or", 0),
}


def all(
    x: Operand,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
    where: Operand | None = None,
) -> Tensor:
    """Whether all elements are nonzero."""
    return _reduce("all", x, axis, keepdims, out, where)


def any(
    x: Operand,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
    where: Operand | None = None,
) -> Tensor:
    """Whether any element is nonzero."""
    return _reduce("any", x, axis, keepdims, out, where)


def argmax(
    x: Operand, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The index of the first largest element; with no axis, in the flattened tensor."""
    return _reduce("argmax", x, axis, keepdims, out)


def argmin(
    x: Operand, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The index of the first smallest element; with no axis, in the flattened tensor."""
    return _reduce("argmin", x, axis, keepdims, out)


def count_nonzero(
    x: Operand, /, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """How many elements are nonzero."""
    return _reduce("count_nonzero", x, axis, keepdims, out)


def max(
    x: Operand,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The largest element, or NaN if there is one."""
    return _reduce("max", x, axis, keepdims, out, where, initial)


def mean(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The arithmetic mean. That of integers is float64."""
    return _reduce("mean", x, axis, keepdims, out, where, dtype=dtype)


def min(
    x: Operand,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The smallest element, or NaN if there is one."""
    return _reduce("min", x, axis, keepdims, out, where, initial)


def prod(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The product. Integers are multiplied in 64 bits, unless `dtype` says otherwise."""
    return _reduce("prod", x, axis, keepdims, out, where, initial, dtype=dtype)


def std(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The standard deviation, with `n - correction` as the divisor. NumPy calls that `ddof`."""
    return _reduce("std", x, axis, keepdims, out, dtype=dtype, correction=_either(correction, ddof))


def sum(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The sum. Integers are added in 64 bits, unless `dtype` says otherwise."""
    return _reduce("sum", x, axis, keepdims, out, where, initial, dtype=dtype)


def var(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The variance, with `n - correction` as the divisor. NumPy calls that `ddof`."""
    return _reduce("var", x, axis, keepdims, out, dtype=dtype, correction=_either(correction, ddof))


def _reduce(
    op: str,
    x: Operand,
    axis: Axis,
    keepdims: bool,
    out: Tensor | None,
    where: Operand | None = None,
    initial: Operand | None = None,
    **params: Any,
) -> Tensor:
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


def _either(correction: float, ddof: float) -> float:
    if correction and ddof:
        raise ArgumentError("give correction or ddof, not both")
    return correction or ddof
