"""Losses. `reduction` is "mean", "sum", or "none" for the loss of each element."""

from __future__ import annotations

import warnings
from typing import Literal, TypeAlias

import numpy as np

from fartensor import _numpy as xp
from fartensor._core.recorder import as_tensor, as_tensors
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy.conditions import provided, values_of
from fartensor._numpy.precision import as_floating, in_single
from fartensor.nn.functional._activations import logsigmoid
from fartensor.nn.functional._layers import as_indices, check_probability
from fartensor.nn.functional._settings import setting
from fartensor_protos.dtypes import DType, kind, widened
from fartensor_protos.errors import ArgumentError, DTypeError, Error, ShapeError
from fartensor_protos.ops.arguments import broadcasts_to, choice

Reduction: TypeAlias = Literal["mean", "sum", "none"]

# PyTorch's bounds for `binary_cross_entropy`: on a logarithm, and on the gradient's divisor.
_LOWEST_LOG, _LEAST_DIVISOR = -100.0, 1e-12
_USERS_FRAME = 3


def mse_loss(input: Operand, target: Operand, *, reduction: Reduction = "mean") -> Tensor:
    """The squared error."""
    error, dtype = _error(input, target)
    return _reduced(error**2, reduction, dtype)


def l1_loss(input: Operand, target: Operand, *, reduction: Reduction = "mean") -> Tensor:
    """The absolute error."""
    error, dtype = _error(input, target)
    return _reduced(abs(error), reduction, dtype)


def huber_loss(
    input: Operand, target: Operand, reduction: Reduction = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond."""
    delta = setting("delta", delta)
    if not delta > 0:
        raise ArgumentError(f"delta must be positive, not {delta}")
    error, dtype = _error(input, target)
    return _reduced(_huber(error, delta), reduction, dtype)


def smooth_l1_loss(
    input: Operand, target: Operand, *, reduction: Reduction = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute error, rounded off within `beta` of zero."""
    beta = setting("beta", beta)
    if not beta >= 0:
        raise ArgumentError(f"beta must not be negative, but is {beta}")
    error, dtype = _error(input, target)
    losses = _huber(error, beta) / beta if beta else abs(error)
    return _reduced(losses, reduction, dtype)


def nll_loss(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """The negative of the log-probability that `input` has for each class in `target`.

    `input` is `(classes,)` or `(batch, classes, ...)`, and `target` lacks the axis of classes.
    `weight` has a weight for each class, and the mean is weighted by it. A class that is out of
    range, and is not `ignore_index`, is an `OutOfRangeError`: for a tensor, at a later read.
    """
    x = as_floating(as_tensor(input, beside=target))
    loss = _of_labels(in_single(x), target, weight, ignore_index, reduction, 0.0)
    return loss.astype(x.dtype, copy=False)


def cross_entropy(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the `log_softmax` of logits. `target` may be probabilities, shaped like those.

    `label_smoothing` is the share of each target that is spread evenly over all classes.
    """
    smoothing = setting("label_smoothing", label_smoothing)
    check_probability(smoothing)
    x = as_floating(as_tensor(input, beside=target))
    axis = _class_axis(x)
    logs = xp.log_softmax(in_single(x), axis)
    if xp.shape(target) != x.shape:
        loss = _of_labels(logs, target, weight, ignore_index, reduction, smoothing)
        return loss.astype(x.dtype, copy=False)
    wanted = as_tensor(target, x)
    if kind(wanted.dtype) != "f":
        raise DTypeError(
            f"a target of the input's shape holds probabilities, not {wanted.dtype}; "
            "convert it with astype, or leave out the axis of classes"
        )
    if ignore_index >= 0:
        raise ArgumentError(
            f"ignore_index={ignore_index} needs a target of classes, not of probabilities"
        )
    dtype, wanted = xp.result_type(x, wanted), in_single(wanted)
    shares = wanted * (1 - smoothing) + smoothing / x.shape[axis] if smoothing else wanted
    # A class that is impossible and not wanted adds nothing, where the product would be NaN.
    logs = xp.where((shares == 0) & xp.isinf(logs), 0, logs)
    return _reduced(-(_by_class(logs, weight) * shares).sum(axis), reduction, dtype)


def binary_cross_entropy(
    input: Operand, target: Operand, weight: Operand | None = None, *, reduction: Reduction = "mean"
) -> Tensor:
    """The cross-entropy of probabilities of "yes". No logarithm counts as less than -100.

    An input or a target outside 0 to 1 is an `ArgumentError`: for a tensor, at a later read.
    """
    x, wanted, dtype = _alike(input, target)
    x = _probabilities(
        input, x, "an input is not from 0 to 1; for logits, use binary_cross_entropy_with_logits"
    )
    wanted = _probabilities(target, wanted, "a target is not from 0 to 1")
    # At the ends the logarithms have no gradient of use. PyTorch's is put in its place.
    end, constant = x * (1 - x) < _LEAST_DIVISOR, x.detach()
    inner = xp.where(end, constant, x)
    yes, no = (xp.maximum(logs, _LOWEST_LOG) for logs in (xp.log(inner), xp.log1p(-inner)))
    losses = -(wanted * yes + (1 - wanted) * no)
    if x.requires_grad:
        losses = losses + xp.where(end, (x - constant) * ((constant - wanted) / _LEAST_DIVISOR), 0)
    return _reduced(_weighted(losses, weight), reduction, dtype)


def binary_cross_entropy_with_logits(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Operand | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, exact however large the logits are."""
    x, wanted, dtype = _alike(input, target)
    positive = _weighted(wanted, pos_weight)
    losses = -(positive * logsigmoid(x) + (1 - wanted) * logsigmoid(-x))
    return _reduced(_weighted(losses, weight), reduction, dtype)


def kl_div(
    input: Operand,
    target: Operand,
    *,
    reduction: Reduction | Literal["batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`. With "batchmean" it is the mean divergence of a batch."""
    x, given, dtype = _pair(input, target)
    if log_target:
        losses = xp.exp(given) * (given - x)
    else:
        losses = given * (xp.log(xp.where(given == 0, 1, given)) - x)
    if reduction == "batchmean":
        return (losses.sum() / (len(x) if x.ndim else 1)).astype(dtype, copy=False)
    return _reduced(losses, reduction, dtype)


def _reduced(losses: Tensor, reduction: Reduction, dtype: DType) -> Tensor:
    if choice("reduction", reduction, ("mean", "sum", "none")) != "none":
        losses = losses.sum() if reduction == "sum" else losses.mean()
    return losses.astype(dtype, copy=False)


def _pair(input: Operand, target: Operand) -> tuple[Tensor, Tensor, DType]:
    """Both as floats to compute in, and the loss's dtype, which bools and integers do not widen."""
    x, wanted = as_tensors(input, target)
    x = as_floating(x)
    if kind(wanted.dtype) in "biu":
        return in_single(x), wanted.astype(widened(x.dtype)), x.dtype
    return in_single(x), in_single(wanted), xp.result_type(x, wanted)


def _error(input: Operand, target: Operand) -> tuple[Tensor, DType]:
    x, wanted, dtype = _pair(input, target)
    error = x - wanted
    if error.shape != x.shape:
        warnings.warn(
            f"{Error.find_subject()}: a target of shape {wanted.shape} broadcasts an input of "
            f"shape {x.shape} to {error.shape}; give them one shape",
            stacklevel=_USERS_FRAME,
        )
    return error, dtype


def _alike(input: Operand, target: Operand) -> tuple[Tensor, Tensor, DType]:
    x, wanted, dtype = _pair(input, target)
    if x.shape != wanted.shape:
        raise ShapeError(f"the input has shape {x.shape}, but the target {wanted.shape}")
    return x, wanted, dtype


def _probabilities(given: Operand, x: Tensor, complaint: str) -> Tensor:
    values = values_of(given, x)
    with np.errstate(invalid="ignore"):  # Comparing a NaN of bfloat16 sets that flag.
        return provided((values >= 0) & (values <= 1), x, ArgumentError(complaint))


def _weighted(x: Tensor, weight: Operand | None) -> Tensor:
    if weight is None:
        return x
    if not broadcasts_to(xp.shape(weight), x.shape):
        raise ShapeError(
            f"a weight of shape {xp.shape(weight)} does not suit an input of shape {x.shape}"
        )
    return x * as_tensor(weight, x).astype(x.dtype, copy=False)


def _huber(error: Tensor, delta: float) -> Tensor:
    near = xp.clip(error, -delta, delta)
    return near * (error - near / 2)


def _class_axis(x: Tensor) -> int:
    if not x.ndim:
        raise ShapeError("a 0-d input has no axis of classes")
    return min(x.ndim - 1, 1)


def _class_weights(x: Tensor, weight: Operand) -> Tensor:
    weights, classes = as_tensor(weight, x), x.shape[_class_axis(x)]
    if weights.shape != (classes,):
        raise ShapeError(f"a weight of shape {weights.shape} does not suit {classes} classes")
    return weights.astype(x.dtype, copy=False)


def _by_class(x: Tensor, weight: Operand | None) -> Tensor:
    return x if weight is None else x * _class_weights(x, weight)[:, *[None] * (x.ndim - 2)]


def _of_labels(
    logs: Tensor,
    target: Operand,
    weight: Operand | None,
    ignore_index: int,
    reduction: Reduction,
    smoothing: float,
) -> Tensor:
    axis = _class_axis(logs)
    shape, classes = xp.shape(target), logs.shape[axis]
    if shape != logs.shape[:axis] + logs.shape[axis + 1 :]:
        raise ShapeError(
            f"a target of shape {shape} does not suit an input of shape {logs.shape}, "
            f"whose classes are along axis {axis}"
        )
    labels = as_indices(target, logs, classes, ignore_index)
    counted = labels != ignore_index
    labels = xp.where(counted, labels, 0)
    picked = xp.take_along_axis(logs, xp.expand_dims(labels, axis), axis).squeeze(axis)
    weights = counted
    if weight is not None:
        weights = _class_weights(logs, weight)[labels] * counted
        picked = picked * weights
    if smoothing:
        picked = picked * (1 - smoothing) + _by_class(logs, weight).mean(axis) * smoothing
    losses = xp.where(counted, -picked, 0)
    if reduction != "mean":
        return _reduced(losses, reduction, losses.dtype)
    return losses.sum() / weights.sum(dtype=losses.dtype)
