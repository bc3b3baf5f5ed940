"""Reductions that leave NaNs out."""

from __future__ import annotations

from math import inf, nan

from numpy.typing import DTypeLike

from fartensor._core import recorder
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import datatypes, masks, reductions
from fartensor._numpy.outputs import deliver
from fartensor_protos.dtypes import as_dtype, can_hold
from fartensor_protos.errors import ArgumentError, DTypeError

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar",
]  # fmt: skip


def nansum(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The sum, with NaNs as zeros."""
    return _filled(a, 0).sum(axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The product, with NaNs as ones."""
    return _filled(a, 1).prod(axis, dtype, out, keepdims, initial, where)


def nancumsum(
    a: Operand, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """The running sum, with NaNs as zeros."""
    return _filled(a, 0).cumsum(axis, dtype, out)


def nancumprod(
    a: Operand, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """The running product, with NaNs as ones."""
    return _filled(a, 1).cumprod(axis, dtype, out)


def nanmean(
    a: Operand,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: Operand | None = None,
) -> Tensor:
    """The mean of the elements that are not NaN."""
    x = recorder.as_tensor(a)
    counted = _known(x, where) if _may_be_nan(x, dtype) else where
    return x.mean(axis, dtype, out, keepdims, where=counted)


def nanvar(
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
    """The variance of the elements that are not NaN."""
    x, ddof = recorder.as_tensor(a), reductions.either(correction, ddof)
    if not _may_be_nan(x, dtype):
        return x.var(axis, dtype, out, ddof, keepdims, where=where, mean=mean)
    wide = x if dtype is None else x.astype(datatypes.result_type(x, dtype))
    squares, count = reductions.squared_deviations(wide, axis, keepdims, _known(x, where), mean)
    spread = masks.where(count > ddof, squares / masks.where(count > ddof, count - ddof, 1), nan)
    return deliver(spread.astype(x.real.dtype if dtype is None else dtype, copy=False), out)


def nanstd(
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
    """The standard deviation of the elements that are not NaN."""
    spread = nanvar(
        a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction
    )
    return deliver(reductions.root(spread), out)


def nanmin(
    a: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The smallest element that is not NaN; or NaN, if all are."""
    return reductions.reduce("nanmin", a, axis, keepdims, out, where, initial)


def nanmax(
    a: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Tensor:
    """The largest element that is not NaN; or NaN, if all are."""
    return reductions.reduce("nanmax", a, axis, keepdims, out, where, initial)


def nanargmin(
    a: Operand, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The index of the smallest element that is not NaN. It waits, and raises if all are."""
    return _filled(_some(a, axis), inf).argmin(axis, out, keepdims=keepdims)


def nanargmax(
    a: Operand, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The index of the largest element that is not NaN. It waits, and raises if all are."""
    return _filled(_some(a, axis), -inf).argmax(axis, out, keepdims=keepdims)


def _known(x: Tensor, where: Operand | None) -> Tensor:
    return x == x if where is None else (x == x) & where


def _may_be_nan(x: Tensor, dtype: DTypeLike | None) -> bool:
    """Whether `x` is of floats. Then so must be the dtype to compute in."""
    inexact = x.dtype.kind not in "biu"
    if inexact and dtype is not None and not can_hold(as_dtype(dtype), x.dtype):
        raise DTypeError(f"cannot be computed in {as_dtype(dtype)} for {x.dtype}")
    return inexact


def _filled(x: Operand, value: float) -> Tensor:
    x = recorder.as_tensor(x)
    return x if x.dtype.kind in "biu" else masks.where(x == x, x, value)


def _some(x: Operand, axis: int | None) -> Tensor:
    x = recorder.as_tensor(x)
    if x.dtype.kind not in "biu" and (x != x).all(axis).any():
        raise ArgumentError("every element of a slice is NaN")
    return x
