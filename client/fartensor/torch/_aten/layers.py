"""Convolutions, pools and normalisation."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from fartensor import _numpy as xp
from fartensor._autograd.rules.neural import unpool
from fartensor._core.prepare import params_of
from fartensor._core.recorder import apply
from fartensor._core.tensor import Tensor
from fartensor._numpy.precision import in_single
from fartensor.nn.functional._batch_norm import (
    affine,
    batch_norm_and_statistics,
    by_channel,
    normalise,
)
from fartensor.nn.functional._windows import Pool, avg_pool, batched, per_axis, with_bias
from fartensor.torch._layouts import format_like
from fartensor.torch._table import lowers
from fartensor.torch._tensors import Later
from fartensor_protos.dtypes import INT64, DType, kind
from fartensor_protos.errors import DTypeError, ShapeError
from fartensor_protos.spec import Shape, Spec


def _like_first(x: Any, *_: Any) -> Any:
    return format_like(x)


def _like_either(x: Any, other: Any, *_: Any) -> Any:
    return format_like(x, other)


def _sliding(op: str, a: Tensor, b: Tensor, how: tuple[Any, ...], **more: Shape) -> Tensor:
    named = zip(("stride", "padding", "dilation", "groups"), how, strict=True)
    return apply(op, (a, b), params_of(**dict(named), **more), arranged=True)


@lowers("convolution convolution_overrideable", layout=_like_either)
def _convolution(x: Tensor, w: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    *steps, transposed, extra, groups = options
    if bias is not None and bias.dtype != x.dtype:
        raise DTypeError(f"a bias of {bias.dtype} does not suit an input of {x.dtype}")
    if not transposed:
        return with_bias(_sliding("nn.conv", x, w, (*steps, groups)), bias)
    each = [per_axis("stride and padding", given, x.ndim - 2) for given in (*steps, extra)]
    axes = zip(x.shape[2:], w.shape[2:], *each, strict=True)
    lengths = tuple([(n - 1) * s - 2 * p + d * (k - 1) + 1 + more for n, k, s, p, d, more in axes])
    return with_bias(_sliding("nn.conv_transpose", x, w, (*steps, groups), lengths=lengths), bias)


@lowers("convolution_backward", layout=lambda g, x, w, *_: format_like(x, w))
def _convolution_backward(g: Tensor, x: Tensor, w: Tensor, bias_shape: Any, *options: Any) -> Any:
    *steps, transposed, _, groups, wanted = options
    how, of_x, of_w, of_bias = (*steps, groups), None, None, None
    if wanted[0] and transposed:
        of_x = _sliding("nn.conv", g, w, how, places=x.shape[2:])
    elif wanted[0]:
        of_x = _sliding("nn.conv_transpose", g, w, how, lengths=x.shape[2:])
    if wanted[1]:
        large, small = (g, x) if transposed else (x, g)
        of_w = _sliding("nn.conv_weights", large, small, how, size=w.shape[2:])
    if wanted[2]:
        of_bias = in_single(g).sum((0, *range(2, g.ndim))).astype(g.dtype, copy=False)
    return of_x, of_w, of_bias


def _max_pool(
    rank: int,
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    apart: Any = 1,
    ceil: bool = False,
) -> tuple[Tensor, Later]:
    pool = Pool.over(batched(x, rank).shape[2:], size, stride, padding, apart, ceil)
    y = pool.apply("nn.max_pool", x)
    return y, Later(x.device, Spec(y.shape, INT64), partial(pool.apply, "nn.argmax_pool", x.copy()))


def _avg_pool(rank: int, x: Tensor, *options: Any) -> Tensor:
    if kind(x.dtype) != "f":
        raise DTypeError(f"does not take {x.dtype}; convert it with float()")
    return avg_pool(rank, x, *options)


def _avg_pool_backward(rank: int, g: Tensor, x: Tensor, *options: Any) -> Tensor:
    size, stride, padding, ceil, with_padding, divisor = options
    pool = Pool.over(x.shape[-rank:], size, stride, padding, 1, ceil)
    return pool.apply("nn.sum_pool_transpose", pool.divided(g, with_padding, divisor))


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices", layout=_like_first)(partial(_max_pool, _rank))
    lowers(
        f"max_pool{_rank}d_with_indices_backward adaptive_max_pool{_rank}d_backward",
        layout=_like_either,
    )(lambda g, x, *rest, rank=_rank: unpool(g, rest[-1], x.shape, rank))
    lowers(f"avg_pool{_rank}d", layout=_like_first)(partial(_avg_pool, _rank))
    lowers(f"avg_pool{_rank}d_backward", layout=_like_either, wide=True)(
        partial(_avg_pool_backward, _rank)
    )


def _kept(x: Tensor, *parameters: Tensor | None) -> DType:
    """The dtype of the statistics, which is that of the parameters if those are wider."""
    return next((y.dtype for y in parameters if y is not None), x.dtype)


def _standardise(
    lanes: Tensor, weight: Any, bias: Any, shape: Shape, eps: float
) -> tuple[Tensor, ...]:
    """The result, the mean, and the scale `1 / sqrt(variance + eps)`."""
    if not lanes.size:
        nothing = xp.zeros(lanes.shape[1], lanes.dtype, device=lanes.device)
        return lanes, nothing, nothing / 0
    y, mean, variance = normalise(lanes, weight, bias, shape, eps)
    return y, mean, 1 / xp.sqrt(variance + eps)


def _of_lanes(g: Tensor, lanes: Tensor, weight: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    operands = g.reshape(lanes.shape).astype(lanes.dtype, copy=False), lanes, weight, mean, scale
    return apply("nn.normalise_backward", operands, arranged=True) if lanes.size else lanes


def _of_affine(g: Tensor, y: Any, axes: Any, like: Spec, wanted: list[bool]) -> list[Tensor | None]:
    """The gradients of the weight and the bias. `y` gives the standardised operand."""
    terms: list[Callable[[], Tensor]] = [lambda: in_single(g) * y(), lambda: in_single(g)]
    return [
        term().sum(axes).reshape(like.shape).astype(like.dtype, copy=False) if is_wanted else None
        for term, is_wanted in zip(terms, wanted[1:], strict=True)
    ]


def _rows(x: Tensor, shape: list[int]) -> Tensor:
    if not shape or list(x.shape[-len(shape) :]) != shape:
        raise ShapeError(f"shape {x.shape} does not end in {tuple(shape)}")
    return x.reshape(1, prod(x.shape[: -len(shape)]), prod(shape))


@lowers("native_layer_norm")
def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    y, *statistics = _standardise(_rows(x, shape), weight, bias, (1, 1, prod(shape)), eps)
    kept, dtype = (*x.shape[: -len(shape)], *[1] * len(shape)), _kept(x, weight, bias)
    return y.reshape(x.shape), *[s.reshape(kept).astype(dtype, copy=False) for s in statistics]


@lowers("native_layer_norm_backward")
def _layer_norm_backward(
    g: Tensor,
    x: Tensor,
    shape: list[int],
    mean: Tensor,
    scale: Tensor,
    weight: Any,
    bias: Any,
    wanted: list[bool],
) -> Any:
    rows = _rows(x, shape)
    mean, scale = (affine(x, s, 0, (1, rows.shape[1], 1)) for s in (mean, scale))
    weights, g = affine(x, weight, 1, (1, 1, prod(shape))), g.reshape(rows.shape)
    of_x = _of_lanes(g, rows, weights, mean, scale).reshape(x.shape) if wanted[0] else None
    like = Spec(tuple(shape), _kept(x, weight, bias))
    return of_x, *_of_affine(g, lambda: (in_single(rows) - mean) * scale, 1, like, wanted)


@lowers("native_group_norm", layout=_like_first)
def _group_norm(
    x: Tensor, weight: Any, bias: Any, n: int, channels: int, area: int, groups: int, eps: float
) -> Any:
    lanes = in_single(x).reshape(1, n * groups, channels // groups * area)
    y, *statistics = _standardise(lanes, None, None, (), eps)
    y, shape = y.reshape(x.shape), (channels, *[1] * (x.ndim - 2))
    y = y if weight is None else y * affine(x, weight, 1, shape)
    y = y if bias is None else y + affine(x, bias, 0, shape)
    dtype = _kept(x, weight, bias)
    return y.astype(x.dtype, copy=False), *[s.reshape(n, groups).astype(dtype) for s in statistics]


@lowers("native_group_norm_backward", layout=_like_either)
def _group_norm_backward(
    g: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Any, *sizes: Any
) -> Any:
    n, channels, area, groups, wanted = sizes
    lanes = in_single(x).reshape(1, n * groups, channels // groups * area)
    mean, scale = (affine(x, s, 0, (1, n * groups, 1)) for s in (mean, scale))
    g, of_x = in_single(g).reshape(n, channels, area), None
    if wanted[0]:
        weighted = g * affine(x, weight, 1, (1, channels, 1))
        of_x = _of_lanes(weighted, lanes, affine(x, None, 1, ()), mean, scale)
        of_x = of_x.reshape(x.shape).astype(x.dtype, copy=False)
    like = Spec((channels,), _kept(x, weight))
    return of_x, *_of_affine(
        g, lambda: ((lanes - mean) * scale).reshape(g.shape), (0, 2), like, wanted
    )


@lowers("native_batch_norm _native_batch_norm_legit.default", layout=_like_first)
def _batch_norm(
    x: Tensor,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    y, *found = batch_norm_and_statistics(
        x, (mean, variance), weight, bias, training, momentum, eps
    )
    dtype = _kept(x, weight, bias, mean, variance)
    if not training:
        return y, *[xp.zeros(0, dtype, device=x.device) for _ in range(2)]
    return y, *[s.reshape(-1).astype(dtype) for s in (found[0], 1 / xp.sqrt(found[1] + eps))]


lowers("_native_batch_norm_legit.no_stats", layout=_like_first)(
    lambda x, weight, bias, *how: _batch_norm(x, weight, bias, None, None, *how)
)


@lowers("native_batch_norm_backward", layout=_like_either)
def _batch_norm_backward(g: Tensor, x: Tensor, weight: Any, *rest: Any) -> Any:
    running_mean, running_variance, mean, scale, training, eps, wanted = rest
    lanes, shape = by_channel(x), (1, x.shape[1], 1)
    g, weights, of_x = g.reshape(lanes.shape), affine(x, weight, 1, shape), None
    if training:
        mean, scale = (affine(x, s, 0, shape) for s in (mean, scale))
    else:
        mean = affine(x, running_mean, 0, shape)
        scale = 1 / xp.sqrt(affine(x, running_variance, 1, shape) + eps)
    if wanted[0]:
        of_x = _of_lanes(g, lanes, weights, mean, scale) if training else g * (weights * scale)
        of_x = of_x.reshape(x.shape).astype(x.dtype, copy=False)
    like = Spec(x.shape[1:2], _kept(x, weight))
    return of_x, *_of_affine(g, lambda: (in_single(lanes) - mean) * scale, (0, 2), like, wanted)
