"""Statistics that are made of several ops."""

from __future__ import annotations

from math import nan, prod
from typing import Any, Literal, TypeAlias

import numpy as np

from fartensor._core import dimensions, hooks, recorder, views
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import creation, elementwise, joining, manipulation, masks, selection, sorting
from fartensor._numpy.conditions import provided, values_of
from fartensor._numpy.precision import as_floating, index_dtype
from fartensor_protos.dtypes import FLOAT64, DType, floating_or_double, kind, narrowed, promote
from fartensor_protos.errors import (
    ArgumentError,
    DTypeError,
    OutOfRangeError,
    ShapeError,
    UnsupportedError,
    ZeroWeightsError,
    quote,
)
from fartensor_protos.spec import collapsed

__all__ = ["average", "corrcoef", "cov", "median", "percentile", "ptp", "quantile"]

Method: TypeAlias = Literal["linear", "lower", "higher", "nearest", "midpoint"]

_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}


def ptp(x: Operand, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    x = recorder.as_tensor(x)
    return x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims)


def average(
    x: Operand,
    /,
    axis: Axis = None,
    weights: Operand | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; with `returned`, the sum of the weights too.

    Weights that sum to zero are a `ZeroDivisionError`: for a tensor, when the result is read.
    """
    x = as_floating(recorder.as_tensor(x, beside=weights))
    if weights is None:
        mean = x.mean(axis, keepdims=keepdims)
        count = prod(x.shape[i] for i in dimensions.axes_of(axis, x.ndim))
        return (mean, creation.full_like(mean, count)[()]) if returned else mean
    mean, total = _weighted_mean(x, weights, axis, keepdims)
    return (mean, manipulation.broadcast_to(total, mean.shape).copy()) if returned else mean


def _weighted_mean(
    x: Tensor, weights: Operand, axis: Axis, keepdims: bool
) -> tuple[Tensor, Tensor]:
    """The mean, and the sum of the weights."""
    w = recorder.as_tensor(weights, beside=x)
    given, axes = values_of(weights, w), dimensions.axes_of(axis, x.ndim)
    summed = axes  # The same axes, as the weights have them.
    if w.shape != x.shape:
        if axis is None or w.shape != tuple(x.shape[i] for i in axes):
            raise ArgumentError(f"weights of shape {w.shape} do not suit axis {axis} of {x.shape}")
        summed = tuple(range(w.ndim))
        w = manipulation.moveaxis(w[(..., *[None] * (x.ndim - w.ndim))], summed, axes)
    weighted = (x * w).sum(axes, keepdims=keepdims)
    total = w.sum(axes, weighted.dtype, keepdims=keepdims)
    with np.errstate(all="ignore"):
        nonzero = (total if isinstance(given, Tensor) else given.sum(summed, total.dtype)) != 0
    total = provided(nonzero, total, ZeroWeightsError("the weights sum to zero"))
    return weighted / total, total


def median(x: Operand, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two."""
    return order_statistic("median", x, 0.5, axis, None, keepdims)


def quantile(
    x: Operand, q: Operand, axis: Axis = None, *, method: Method = "linear", keepdims: bool = False
) -> Tensor:
    """The values below which the shares `q`, from 0 to 1, of the elements lie. `q`'s axes lead.

    It waits for a `q` that is a tensor.
    """
    return order_statistic("quantile", x, q, axis, method, keepdims)


def percentile(
    x: Operand, q: Operand, axis: Axis = None, *, method: Method = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return order_statistic("percentile", x, q, axis, method, keepdims)


def order_statistic(
    op: str, x: Operand, q: Any, axis: Axis, method: Method | None, keepdims: bool
) -> Tensor:
    """A median has no method. An op whose name starts with "nan" leaves NaNs out."""
    x = recorder.as_tensor(x, beside=q)
    if "median" not in op and method not in ("linear", "midpoint", *_ROUNDINGS):
        raise UnsupportedError(f"there is no method {quote(method)}")
    if x.dtype.kind == "c":
        raise DTypeError(f"does not take {x.dtype}")
    shares, precision = _shares(op, q, x)
    if method == "linear" and precision.kind != "f":
        method = "lower"  # The quantiles 0 and 1 are elements, and keep their dtype.
    axes = dimensions.axes_of(axis, x.ndim)
    kept = [n for i, n in enumerate(x.shape) if i not in axes]
    lanes = manipulation.moveaxis(x, axes, range(-len(axes), 0))
    lanes = lanes.reshape(*kept, prod(x.shape[i] for i in axes))
    if not lanes.shape[-1]:
        if op in ("quantile", "percentile"):
            raise OutOfRangeError(f"an empty axis of shape {x.shape} has no quantiles")
        lanes = creation.full((*kept, 1), nan, as_floating(x).dtype, device=x.device)
    ranked = sorting.sort(lanes)

    skips = op.startswith("nan") and kind(x.dtype) == "f"
    last = (
        ((ranked == ranked).sum(-1, keepdims=True) - 1).clip(0) if skips else ranked.shape[-1] - 1
    )
    places = manipulation.broadcast_to(shares.reshape(-1) * last, (*kept, shares.size))
    weak = type(q) in (int, float)
    result = _read_off(ranked, places, method, weak=weak)
    if not weak and method not in _ROUNDINGS:
        result = result.astype(narrowed(promote((x.dtype, precision)), x.device.dtypes), copy=False)
    if not skips and kind(ranked.dtype) == "f":
        result = masks.where(elementwise.isnan(ranked[..., -1:]), nan, result)
    shape = shares.shape + (collapsed(x.shape, axes) if keepdims else tuple(kept))
    return views.doubt(manipulation.moveaxis(result, -1, 0).reshape(shape).copy())[()]


def _shares(op: str, q: Any, x: Tensor) -> tuple[Tensor, DType]:
    """`q` from 0 to 1, and the dtype that NumPy would have it in."""
    whole = 100 if "percentile" in op else 1
    with hooks.observer.paused():
        values = np.asarray(q)
    if values.dtype.kind not in "biuf" or not ((values >= 0) & (values <= whole)).all():
        raise ArgumentError(f"q must be from 0 to {whole}, not {quote(values)}")
    shares = creation.asarray(q, narrowed(FLOAT64, x.device.dtypes), device=x.device) / whole
    return shares, values.dtype if whole == 1 else floating_or_double(values.dtype)


def _read_off(ranked: Tensor, places: Tensor, method: Method | None, *, weak: bool) -> Tensor:
    """The values at fractional places along the last axis."""

    def at(rounding: str) -> Tensor:
        whole = recorder.apply(rounding, (places,)).astype(index_dtype(places))
        return selection.take_along_axis(ranked, whole)

    if method in _ROUNDINGS:
        return at(_ROUNDINGS[method])
    below, above = (as_floating(at(rounding)) for rounding in ("floor", "ceil"))
    if method is None:
        return masks.where(below == above, below, joining.stack([below, above]).mean(0))
    share = places % 1 if method == "linear" else (places % 1 > 0).astype(places.dtype) / 2
    share, gap = share.astype(below.dtype) if weak else share, above - below
    return masks.where(share < 0.5, below + gap * share, above - gap * (1 - share))


def cov(
    m: Operand,
    y: Operand | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Operand | None = None,
    aweights: Operand | None = None,
) -> Tensor:
    """The covariance matrix of variables that are rows, or with `rowvar=False` columns.

    `fweights` say how often each observation counts, and `aweights` how much it matters.
    """
    given = recorder.as_tensors(*[m] if y is None else [m, y])
    if any(x.ndim > 2 for x in given):
        raise ShapeError("the data must have at most two axes")
    dtype = narrowed(promote([FLOAT64, *[x.dtype for x in given]]), given[0].device.dtypes)
    rows = [manipulation.atleast_2d(x if rowvar else x.T).astype(dtype, copy=False) for x in given]
    data = joining.concat(rows) if len(rows) > 1 else rows[0]
    lost = int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        centred = data - data.mean(1, keepdims=True)
        weighted, freedom = centred, recorder.as_tensor(data.shape[1] - lost, beside=data)
    else:
        counts = _observation_weights("fweights", fweights, data)
        trust = _observation_weights("aweights", aweights, data)
        weights = counts * trust
        centred = data - _weighted_mean(data, weights, 1, keepdims=True)[0]
        weighted, freedom = (
            centred * weights,
            weights.sum() - lost * (weights @ trust) / weights.sum(),
        )
    return (centred @ weighted.T.conj() / freedom.clip(0)).squeeze()


def _observation_weights(name: str, given: Operand | None, data: Tensor) -> Tensor:
    ones = creation.ones(data.shape[1], device=data.device)
    if given is None:
        return ones
    w = recorder.as_tensor(given, beside=data)
    if w.shape != ones.shape:
        raise ShapeError(f"{name} of shape {w.shape} do not suit {len(ones)} observations")
    if w.dtype.kind == "c":
        raise DTypeError(f"{name} must be real, not {w.dtype}")
    values = values_of(given, w)
    w = provided(~(values < 0), w, ArgumentError(f"{name} must not be negative"))
    if name == "fweights" and kind(w.dtype) == "f":
        w = provided(values == values.round(), w, ArgumentError("fweights must be whole"))
    return ones * w


def corrcoef(x: Operand, y: Operand | None = None, rowvar: bool = True) -> Tensor:
    """Pearson's correlations of variables that are rows, or with `rowvar=False` columns."""
    c = cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    deviations = elementwise.sqrt(c.diagonal().real)
    r = c / deviations[:, None] / deviations
    return r if r.dtype.kind == "c" else r.clip(-1, 1)
