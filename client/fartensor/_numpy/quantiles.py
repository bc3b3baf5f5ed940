"""Medians and quantiles. With `overwrite_input`, the operand may be left sorted."""

from __future__ import annotations

from math import nan
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from fartensor._core import dimensions, hooks, recorder, views
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import creation, elementwise, joining, manipulation, masks, selection, sorting
from fartensor._numpy.conditions import provided, values_of
from fartensor._numpy.outputs import deliver
from fartensor._numpy.precision import as_double, as_floating, index_dtype
from fartensor._numpy.statistics import spread_weights
from fartensor_protos.dtypes import FLOAT64, DType, floating_or_double, kind, narrowed, promote
from fartensor_protos.errors import ArgumentError, DTypeError, OutOfRangeError, quote
from fartensor_protos.ops.arguments import choice
from fartensor_protos.spec import collapsed

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

Method: TypeAlias = Literal[
    "inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf",
    "hazen", "weibull", "linear", "median_unbiased", "normal_unbiased", "lower", "higher",
    "midpoint", "nearest",
]  # fmt: skip

# The methods that choose an element, by rounding its place.
_ROUNDINGS = {
    "lower": "floor",
    "higher": "ceil",
    "nearest": "rint",
    "inverted_cdf": "ceil",
    "closest_observation": "rint",
}
# Hyndman and Fan's alpha and beta, for the methods that do not spread q evenly over the elements.
_POSITIONS = {
    "inverted_cdf": (0, 1),
    "averaged_inverted_cdf": (0, 1),
    "closest_observation": (0, 1),
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def median(
    a: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The middle element, or the mean of the middle two."""
    return deliver(_statistic("median", a, 0.5, axis, None, keepdims, None, overwrite_input), out)


def nanmedian(
    a: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The median of the elements that are not NaN."""
    return deliver(
        _statistic("nanmedian", a, 0.5, axis, None, keepdims, None, overwrite_input), out
    )


def quantile(
    a: Operand,
    q: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    weights: Operand | None = None,
) -> Tensor:
    """The values below which the shares `q`, from 0 to 1, of the elements lie. `q`'s axes lead.

    It waits for a `q` that is a tensor. Only the method "inverted_cdf" takes `weights`.
    """
    return deliver(
        _statistic("quantile", a, q, axis, method, keepdims, weights, overwrite_input), out
    )


def nanquantile(
    a: Operand,
    q: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    weights: Operand | None = None,
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return deliver(
        _statistic("nanquantile", a, q, axis, method, keepdims, weights, overwrite_input), out
    )


def percentile(
    a: Operand,
    q: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    weights: Operand | None = None,
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return deliver(
        _statistic("percentile", a, q, axis, method, keepdims, weights, overwrite_input), out
    )


def nanpercentile(
    a: Operand,
    q: Operand,
    axis: Axis = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    weights: Operand | None = None,
) -> Tensor:
    """`percentile` of the elements that are not NaN."""
    return deliver(
        _statistic("nanpercentile", a, q, axis, method, keepdims, weights, overwrite_input), out
    )


def _statistic(
    op: str,
    given: Operand,
    q: Any,
    axis: Axis,
    method: Method | None,
    keepdims: bool,
    weights: Operand | None,
    overwrite: bool,
) -> Tensor:
    """A median has no method. An op whose name starts with "nan" leaves NaNs out."""
    x = recorder.as_tensor(given, beside=q)
    if "median" not in op:
        choice("method", method, get_args(Method))
        if x.dtype.kind == "c":
            raise DTypeError(f"does not take {x.dtype}")
    if weights is not None and method != "inverted_cdf":
        raise ArgumentError(f"only the method 'inverted_cdf' takes weights, not {method!r}")
    shares, precision = _shares(op, q, x)
    if method == "linear" and precision.kind != "f":
        method = "lower"  # The quantiles 0 and 1 are elements, and keep their dtype.
    axes = dimensions.axes_of(axis, x.ndim)
    lanes = manipulation.lanes_of(x, axes)
    kept, inexact = lanes.shape[:-1], kind(x.dtype) in "fc"
    if not lanes.shape[-1]:
        if op in ("quantile", "percentile"):
            raise OutOfRangeError(f"an empty axis of shape {x.shape} has no quantiles")
        lanes, weights = creation.full((*kept, 1), nan, as_floating(x).dtype, device=x.device), None

    skips = op.startswith("nan") and inexact
    if weights is None:
        ranked = sorting.sort(lanes)
        if overwrite and lanes.flags.writeable and not lanes.requires_grad:
            lanes[...] = ranked
        count = (ranked == ranked).sum(-1, keepdims=True).clip(1) if skips else ranked.shape[-1]
        places = _places(shares.reshape(-1), count, method)
        places = manipulation.broadcast_to(places, (*kept, shares.size))
        weak = type(q) in (int, float)
        result = _read_off(ranked, places, count - 1, method, weak=weak)
        if not weak and method not in _ROUNDINGS:
            dtype = narrowed(promote((x.dtype, precision)), x.device.dtypes)
            result = result.astype(dtype, copy=False)
    else:
        order = sorting.argsort(lanes)
        ranked = selection.take_along_axis(lanes, order)
        masses = selection.take_along_axis(
            manipulation.lanes_of(_masses(x, weights, axis), axes), order
        )
        result = _by_weight(ranked, masses, shares.reshape(-1), skips=skips)
    if inexact and not skips:
        result = masks.where(elementwise.isnan(ranked[..., -1:]), ranked[..., -1:], result)
    shape = shares.shape + (collapsed(x.shape, axes) if keepdims else kept)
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


def _places(shares: Tensor, count: Tensor | int, method: Method | None) -> Tensor:
    """Where the quantiles lie among `count` sorted elements. They may be outside them."""
    if method not in _POSITIONS:
        return shares * (count - 1)
    alpha, beta = _POSITIONS[method]
    ranks = shares * count + (alpha + shares * (1 - alpha - beta))
    # A tie goes to the even one of the ranks, which count from 1.
    return (elementwise.rint(ranks) if method == "closest_observation" else ranks) - 1


def _read_off(
    ranked: Tensor, places: Tensor, last: Tensor | int, method: Method | None, *, weak: bool
) -> Tensor:
    """The values at fractional places along the last axis."""

    def at(rounding: str, further: int = 0) -> Tensor:
        whole = recorder.apply(rounding, (places,)).astype(index_dtype(places))
        return selection.take_along_axis(ranked, (whole + further).clip(0, last))

    if method in _ROUNDINGS:
        return at(_ROUNDINGS[method])
    below, share = as_floating(at("floor")), places % 1
    above = as_floating(at("floor", 1) if method == "averaged_inverted_cdf" else at("ceil"))
    if method is None:
        return masks.where(below == above, below, joining.stack([below, above]).mean(0))
    if method in ("midpoint", "averaged_inverted_cdf"):
        share = ((share > 0).astype(places.dtype) + (method != "midpoint")) / 2
    share, gap = share.astype(below.dtype) if weak else share, above - below
    return masks.where(share < 0.5, below + gap * share, above - gap * (1 - share))


def _masses(x: Tensor, weights: Operand, axis: Axis) -> Tensor:
    w = recorder.as_tensor(weights, beside=x)
    w = provided(~(values_of(weights, w) < 0), w, ArgumentError("weights must not be negative"))
    return manipulation.broadcast_to(as_double(spread_weights(x, w, axis)), x.shape)


def _by_weight(ranked: Tensor, masses: Tensor, shares: Tensor, *, skips: bool) -> Tensor:
    """The first elements at which the masses so far reach these shares, and are not zero."""
    known = ranked == ranked
    reached = (masks.where(known, masses, 0) if skips else masses).cumsum(-1)
    reached = reached / reached[..., -1:]
    is_usable = (reached[..., -1] == 1) | ~known[..., 0]
    reached = provided(is_usable, reached, ArgumentError("weights must have a finite, nonzero sum"))
    short = (reached[..., None, :] < shares[:, None]) | (reached[..., None, :] == 0)
    return selection.take_along_axis(ranked, short.sum(-1).clip(0, ranked.shape[-1] - 1))
