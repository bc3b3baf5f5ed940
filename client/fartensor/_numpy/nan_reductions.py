"""Reductions that leave NaNs out."""

from __future__ import annotations

from math import inf, nan

from numpy.typing import DTypeLike

from fartensor._core import recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import elementwise, masks, precision
from fartensor._numpy.formulas import squared_sizes
from fartensor._numpy.statistics import Method, order_statistic
from fartensor_protos.dtypes import as_dtype, can_hold
from fartensor_protos.errors import ArgumentError, DTypeError

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin",
    "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
]  # fmt: skip


def nansum(
    x: Operand, /, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The sum, with NaNs as zeros."""
    return _filled(x, 0).sum(axis, dtype, keepdims=keepdims)


def nanprod(
    x: Operand, /, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The product, with NaNs as ones."""
    return _filled(x, 1).prod(axis, dtype, keepdims=keepdims)


def nancumsum(x: Operand, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum, with NaNs as zeros."""
    return _filled(x, 0).cumsum(axis, dtype)


def nancumprod(x: Operand, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product, with NaNs as ones."""
    return _filled(x, 1).cumprod(axis, dtype)


def nanmean(
    x: Operand, /, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The mean of the elements that are not NaN."""
    x = recorder.as_tensor(x)
    known = x == x if _may_be_nan(x, dtype) else None
    return x.mean(axis, dtype, keepdims=keepdims, where=known)


def nanvar(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The variance of the elements that are not NaN."""
    x = recorder.as_tensor(x)
    if not _may_be_nan(x, dtype):
        return x.var(axis, dtype, ddof=ddof, keepdims=keepdims)
    x = x if dtype is None else x.astype(dtype)
    wide, known = precision.in_single(x), x == x
    squares = squared_sizes(masks.where(known, wide - nanmean(wide, axis, keepdims=True), 0))
    freedom = known.sum(axis, keepdims=keepdims).astype(squares.dtype) - ddof
    spread = squares.sum(axis, keepdims=keepdims) / masks.where(freedom > 0, freedom, 1)
    return masks.where(freedom > 0, spread, nan).astype(x.real.dtype, copy=False)


def nanstd(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The standard deviation of the elements that are not NaN."""
    spread = nanvar(x, axis, dtype, ddof=ddof, keepdims=keepdims)
    if not spread.requires_grad:
        return elementwise.sqrt(spread)
    flat = spread == 0  # As for `std`, the gradient there is zero.
    return masks.where(flat, 0, elementwise.sqrt(masks.where(flat, 1, spread)))


def nanmin(x: Operand, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element that is not NaN; or NaN, if all are."""
    return recorder.apply("nanmin", (x,), params_of(axis=axis, keepdims=keepdims))


def nanmax(x: Operand, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The largest element that is not NaN; or NaN, if all are."""
    return recorder.apply("nanmax", (x,), params_of(axis=axis, keepdims=keepdims))


def nanargmin(x: Operand, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the smallest element that is not NaN. It waits, and raises if all are."""
    return _filled(_some(x, axis), inf).argmin(axis, keepdims=keepdims)


def nanargmax(x: Operand, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The index of the largest element that is not NaN. It waits, and raises if all are."""
    return _filled(_some(x, axis), -inf).argmax(axis, keepdims=keepdims)


def nanmedian(x: Operand, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The median of the elements that are not NaN."""
    return order_statistic("nanmedian", x, 0.5, axis, None, keepdims)


def nanquantile(
    x: Operand, q: Operand, axis: Axis = None, *, method: Method = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return order_statistic("nanquantile", x, q, axis, method, keepdims)


def nanpercentile(
    x: Operand, q: Operand, axis: Axis = None, *, method: Method = "linear", keepdims: bool = False
) -> Tensor:
    """`percentile` of the elements that are not NaN."""
    return order_statistic("nanpercentile", x, q, axis, method, keepdims)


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
