"""Statistics that are made of several ops."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import dimensions, recorder
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import creation, elementwise, joining, manipulation
from fartensor._numpy.conditions import provided, values_of
from fartensor._numpy.outputs import deliver
from fartensor._numpy.precision import as_floating
from fartensor_protos.dtypes import FLOAT64, kind, narrowed, promote
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, ZeroWeightsError

__all__ = ["average", "corrcoef", "cov", "ptp"]


def ptp(a: Operand, axis: Axis = None, out: Tensor | None = None, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    x = recorder.as_tensor(a)
    return deliver(x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims), out)


def average(
    a: Operand,
    axis: Axis = None,
    weights: Operand | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; with `returned`, the sum of the weights too.

    Weights that sum to zero are a `ZeroDivisionError`: for a tensor, when the result is read.
    """
    a = as_floating(recorder.as_tensor(a, beside=weights))
    if weights is None:
        mean = a.mean(axis, keepdims=keepdims)
        count = prod(a.shape[i] for i in dimensions.axes_of(axis, a.ndim))
        return (mean, creation.full_like(mean, count)[()]) if returned else mean
    mean, total = _weighted_mean(a, weights, axis, keepdims)
    return (mean, manipulation.broadcast_to(total, mean.shape).copy()) if returned else mean


def _weighted_mean(
    x: Tensor, weights: Operand, axis: Axis, keepdims: bool
) -> tuple[Tensor, Tensor]:
    """The mean, and the sum of the weights."""
    w = recorder.as_tensor(weights, beside=x)
    given, axes = values_of(weights, w), dimensions.axes_of(axis, x.ndim)
    summed = axes if w.shape == x.shape else tuple(range(w.ndim))  # As the weights have them.
    w = spread_weights(x, w, axis)
    weighted = (x * w).sum(axes, keepdims=keepdims)
    total = w.sum(axes, weighted.dtype, keepdims=keepdims)
    with np.errstate(all="ignore"):
        nonzero = (total if isinstance(given, Tensor) else given.sum(summed, total.dtype)) != 0
    total = provided(nonzero, total, ZeroWeightsError("the weights sum to zero"))
    return weighted / total, total


def spread_weights(x: Tensor, w: Tensor, axis: Axis) -> Tensor:
    """Weights for all of `x`, or for these axes alone, so that they broadcast to it."""
    if w.shape == x.shape:
        return w
    axes = dimensions.axes_of(axis, x.ndim)
    if axis is None or w.shape != tuple(x.shape[i] for i in axes):
        raise ArgumentError(f"weights of shape {w.shape} do not suit axis {axis} of {x.shape}")
    return manipulation.moveaxis(w[(..., *[None] * (x.ndim - w.ndim))], range(w.ndim), axes)


def cov(
    m: Operand,
    y: Operand | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Operand | None = None,
    aweights: Operand | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The covariance matrix of variables that are rows, or with `rowvar=False` columns.

    `fweights` say how often each observation counts, and `aweights` how much it matters.
    """
    given = recorder.as_tensors(*[m] if y is None else [m, y])
    if any(x.ndim > 2 for x in given):
        raise ShapeError("the data must have at most two axes")
    if ddof is not None and ddof != int(ddof):
        raise ArgumentError(f"ddof must be whole, not {ddof}")
    if dtype is None:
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
    products = centred @ weighted.T.conj()
    return (products / freedom.clip(0)).astype(products.dtype, copy=False).squeeze()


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


def corrcoef(
    x: Operand, y: Operand | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Pearson's correlations of variables that are rows, or with `rowvar=False` columns."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = elementwise.sqrt(c.diagonal().real)
    r = c / deviations[:, None] / deviations
    return r if r.dtype.kind == "c" else r.clip(-1, 1)
