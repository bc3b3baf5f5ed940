"""Reductions, scans and softmax."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from fartensor import _numpy as xp
from fartensor._core.recorder import apply
from fartensor._core.tensor import Tensor
from fartensor._numpy.precision import in_single
from fartensor.torch._places import ours
from fartensor.torch._promotion import common
from fartensor.torch._table import lowers, mutates
from fartensor_protos.dtypes import FLOAT32, FLOAT64, INT64, DType, kind, real_part
from fartensor_protos.errors import DTypeError
from fartensor_protos.ops.arguments import axes_of, axis_of


def axes(x: Tensor, dims: Any) -> tuple[int, ...]:
    """No axes are all of them, and a 0-d tensor is taken to have one."""
    named = axes_of(tuple(dims) if type(dims) is list else dims, max(x.ndim, 1))
    return named if named and x.ndim else tuple(range(x.ndim))


def lane(x: Tensor, dim: int) -> tuple[Tensor, int]:
    """The same for an op along one axis, whose result then needs the shape of `x` again."""
    return (x if x.ndim else x.reshape(1)), axis_of(dim, max(x.ndim, 1))


def _total_type(x: Tensor, dtype: Any) -> DType:
    return ours(dtype) if dtype else INT64 if kind(x.dtype) in "biu" else x.dtype


def _total(
    op: Callable[..., Tensor], x: Tensor, dims: Any = None, keep: bool = False, *, dtype: Any = None
) -> Tensor:
    result = _total_type(x, dtype)
    terms = in_single(x if x.dtype == result else x.astype(result))
    return op(terms, axes(x, dims), dtype=terms.dtype, keepdims=keep).astype(result, copy=False)


lowers("sum")(partial(_total, xp.sum))
lowers("prod")(partial(_total, xp.prod))
lowers("nansum")(
    lambda x, *args, **kwargs: _total(xp.sum, xp.where(x != x, x.dtype.type(0), x), *args, **kwargs)
)


@lowers("mean")
def _mean(x: Tensor, dims: Any = None, keep: bool = False, *, dtype: Any = None) -> Tensor:
    if kind(_total_type(x, dtype)) not in "fc":
        raise DTypeError(f"does not take {x.dtype}; convert it with float()")
    return _total(xp.mean, x, dims, keep, dtype=dtype)


def _extreme(op: Callable[..., Tensor], x: Tensor, dims: Any = None, keep: bool = False) -> Tensor:
    return op(x, axes(x, dims), keepdims=keep)


def _position(op: Callable[..., Tensor], x: Tensor, dim: Any = None, keep: bool = False) -> Tensor:
    return op(x, dim if x.ndim else None, keepdims=keep)


def _with_position(op: Callable[..., Tensor], x: Tensor, dim: int, keep: bool = False) -> Any:
    along, axis = lane(x, dim)
    at = op(along, axis, keepdims=True)
    found = xp.take_along_axis(along, at, axis), at
    return found if keep and x.ndim else tuple([y.squeeze(axis) for y in found])


lowers("amax max.default")(partial(_extreme, xp.max))
lowers("amin min.default")(partial(_extreme, xp.min))
lowers("argmax")(partial(_position, xp.argmax))
lowers("argmin")(partial(_position, xp.argmin))
lowers("max.dim")(partial(_with_position, xp.argmax))
lowers("min.dim")(partial(_with_position, xp.argmin))
lowers("count_nonzero")(lambda x, dims=None: xp.count_nonzero(x, axes(x, dims)))


@lowers("aminmax")
def _aminmax(x: Tensor, *, dim: Any = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _extreme(xp.min, x, dim, keepdim), _extreme(xp.max, x, dim, keepdim)


def _truth(op: Callable[..., Tensor], x: Tensor, dims: Any = None, keep: bool = False) -> Tensor:
    result = op(x, () if dims == [] else axes(x, dims), keepdims=keep)
    return result.astype(x.dtype) if x.dtype == "uint8" else result


lowers("all")(partial(_truth, xp.all))
lowers("any")(partial(_truth, xp.any))


@lowers("equal")
def _equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(xp.equal(*common(a, b)).all())


def _spread(
    op: Callable[..., Tensor],
    x: Tensor,
    dims: Any = None,
    *,
    correction: Any = None,
    keepdim: bool = False,
) -> Tensor:
    if kind(x.dtype) not in "fc":
        raise DTypeError(f"does not take {x.dtype}; convert it with float()")
    return op(
        x, axes(x, dims), correction=1 if correction is None else correction, keepdims=keepdim
    )


def _with_mean(op: Callable[..., Tensor], x: Tensor, dims: Any = None, **options: Any) -> Any:
    return _spread(op, x, dims, **options), _mean(x, dims, options.get("keepdim", False))


lowers("var.correction", wide=True)(partial(_spread, xp.var))
lowers("std.correction", wide=True)(partial(_spread, xp.std))
lowers("var_mean.correction", wide=True)(partial(_with_mean, xp.var))
lowers("std_mean.correction", wide=True)(partial(_with_mean, xp.std))


@lowers("linalg_vector_norm norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype")
def _norm(x: Tensor, p: Any = 2, dims: Any = None, keep: bool = False, *, dtype: Any = None) -> Any:
    x, over, p = x.astype(ours(dtype)) if dtype else x, axes(x, dims), 2 if p is None else p
    if kind(x.dtype) not in "fc":
        raise DTypeError(f"does not take {x.dtype}; convert it with float()")
    sizes = abs(in_single(x))
    if math.isinf(p):
        norm = (xp.max if p > 0 else xp.min)(sizes, over, keepdims=keep)
    elif p in (0, 1):
        norm = (sizes if p else sizes != 0).sum(over, keepdims=keep)
    elif p == 2:
        norm = xp.sqrt((sizes * sizes).sum(over, keepdims=keep))
    else:
        norm = (sizes**p).sum(over, keepdims=keep) ** (1 / p)
    return norm.astype(real_part(x.dtype), copy=False)


def _scan(op: Callable[..., Tensor], x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """As on PyTorch's CPU, the running total of float32 is a double."""
    result = _total_type(x, dtype)
    along, axis = lane(in_single(x.astype(result, copy=False)), dim)
    totals = op(along, axis, dtype=FLOAT64 if along.dtype == FLOAT32 else along.dtype)
    return totals.astype(result, copy=False).reshape(x.shape)


lowers("cumsum")(partial(_scan, xp.cumsum))
lowers("cumprod")(partial(_scan, xp.cumprod))


def _running_extreme(op: str, x: Tensor, values: Tensor, indices: Tensor, dim: int) -> None:
    """Each came from the latest element that equals it."""
    along, axis = lane(x, dim)
    params = (("axis", axis),)
    best = apply(op, (along,), params)
    places = xp.arange(along.shape[axis], device=x.device)[:, *[None] * (along.ndim - 1 - axis)]
    records = xp.where((along == best) | (along != along), places, 0)
    values[...] = best.reshape(x.shape)
    indices[...] = apply("cumulative_max", (records,), params).reshape(x.shape)


mutates("_cummax_helper")(partial(_running_extreme, "cumulative_max"))
mutates("_cummin_helper")(partial(_running_extreme, "cumulative_min"))


@lowers("_logcumsumexp", wide=True)
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """By doubling, since no one shift suits all the terms."""
    along, axis = lane(x, dim)
    totals, reach = xp.moveaxis(along, axis, 0), 1
    while reach < len(totals):
        totals = xp.concat([totals[:reach], xp.logaddexp(totals[reach:], totals[:-reach])])
        reach *= 2
    return xp.moveaxis(totals, 0, axis).reshape(x.shape)


def _softmax(finish: Callable[..., Tensor], x: Tensor, dim: int, to_float: bool) -> Tensor:
    along, axis = lane(in_single(x), dim)
    if kind(x.dtype) != "f":
        raise DTypeError(f"does not take {x.dtype}; convert it with float()")
    if x.size:
        along = finish(along - along.max(axis, keepdims=True), axis)
    return along.astype(FLOAT32 if to_float else x.dtype, copy=False).reshape(x.shape)


def _normalised(shifted: Tensor, axis: int) -> Tensor:
    weights = xp.exp(shifted)
    return weights / weights.sum(axis, keepdims=True)


lowers("_softmax")(partial(_softmax, _normalised))
lowers("_log_softmax")(
    partial(_softmax, lambda x, at: x - xp.log(xp.exp(x).sum(at, keepdims=True)))
)


@lowers("_safe_softmax")
def _safe_softmax(x: Tensor, dim: int, dtype: Any = None) -> Any:
    x = x.astype(ours(dtype)) if dtype else x
    is_masked = (x == -math.inf).all(axes(x, dim), keepdims=True)
    return xp.where(is_masked, 0, _softmax(_normalised, x, dim, False))


@lowers("_softmax_backward_data")
def _softmax_backward(g: Tensor, y: Tensor, dim: int, dtype: Any) -> Tensor:
    g, y = in_single(g), in_single(y)
    return (y * (g - (g * y).sum(axes(g, dim), keepdims=True))).astype(ours(dtype), copy=False)


@lowers("_log_softmax_backward_data")
def _log_softmax_backward(g: Tensor, y: Tensor, dim: int, dtype: Any) -> Tensor:
    g, y = in_single(g), in_single(y)
    return (g - xp.exp(y) * g.sum(axes(g, dim), keepdims=True)).astype(ours(dtype), copy=False)
