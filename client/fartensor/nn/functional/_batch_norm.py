"""Batch normalisation."""

from __future__ import annotations

from math import prod

from fartensor import _numpy as xp
from fartensor._core.recorder import apply, as_tensor
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy.precision import as_floating, in_single
from fartensor.nn.functional._settings import setting
from fartensor_protos.dtypes import widened
from fartensor_protos.errors import ArgumentError, ShapeError
from fartensor_protos.spec import Shape


def affine(x: Tensor, given: Tensor | None, default: int, shape: Shape) -> Tensor:
    """A weight or a bias as `nn.normalise` takes it for `x`, with this shape if there is one."""
    if given is None:
        return xp.full((1, 1, 1), default, widened(x.dtype), device=x.device)
    if given.size != prod(shape):
        raise ShapeError(f"a tensor of shape {given.shape} does not suit {prod(shape)} features")
    return given.astype(widened(x.dtype), copy=False).reshape(shape)


def normalise(
    lanes: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape, eps: float
) -> tuple[Tensor, ...]:
    """The normalised `lanes[:, i, :]`, and their means and variances."""
    operands = lanes, affine(lanes, weight, 1, shape), affine(lanes, bias, 0, shape)
    statistics: list[Tensor] = []
    y = apply("nn.normalise", operands, (("eps", float(eps)),), more=statistics, arranged=True)
    return y, *statistics


def by_channel(x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise ShapeError(f"shape {x.shape} is not that of a batch with channels")
    return x.reshape(*x.shape[:2], prod(x.shape[2:]))


def batch_norm_and_statistics(
    x: Tensor,
    running: tuple[Tensor | None, Tensor | None],
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float | Tensor,
    eps: float,
) -> tuple[Tensor, ...]:
    """With the batch's mean and variance, in training."""
    lanes = by_channel(x)
    count = lanes.shape[0] * lanes.shape[2]
    if training:
        y, *statistics = normalise(lanes, weight, bias, (1, x.shape[1], 1), eps)
        factors = 1, count / (count - 1) if count > 1 else float("nan")
        for old, new, factor in zip(running, statistics, factors, strict=True):
            if old is not None:
                kept = in_single(old.detach()) * (1 - momentum)
                old.detach()[...] = kept + new.detach().reshape(old.shape) * (momentum * factor)
        return y.reshape(x.shape), *statistics
    if running[0] is None or running[1] is None:
        raise ArgumentError("outside training, it needs running_mean and running_var")
    # With the shape of `x`, the result fuses with what follows.
    shape = (x.shape[1], *[1] * (x.ndim - 2))
    mean, variance = (affine(x, given, 0, shape) for given in running)
    scale = 1 / xp.sqrt(variance + eps)
    scale = scale if weight is None else scale * affine(x, weight, 1, shape)
    shift = -mean * scale if bias is None else affine(x, bias, 0, shape) - mean * scale
    return ((in_single(x) * scale + shift).astype(x.dtype, copy=False),)


def batch_norm(
    input: Operand,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Each channel, which is axis 1, with mean 0 and variance 1, times `weight`, plus `bias`.

    In training it uses the batch's statistics, and moves the running ones towards those by
    `momentum`. Otherwise it uses the running ones.
    """
    x = as_floating(as_tensor(input, beside=running_mean if weight is None else weight))
    if training and x.ndim > 1 and x.size <= x.shape[1]:
        raise ShapeError(f"training needs several values for each channel, not shape {x.shape}")
    scale, shift = (None if given is None else as_tensor(given, x) for given in (weight, bias))
    running, eps = (running_mean, running_var), setting("eps", eps)
    return batch_norm_and_statistics(x, running, scale, shift, training, momentum, eps)[0]
