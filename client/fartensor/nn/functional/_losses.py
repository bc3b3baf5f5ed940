"""Losses. `reduction` is "mean", "sum", or "none" for the loss of each element."""

from __future__ import annotations

import warnings
from math import exp
from typing import Literal, TypeAlias

import fartensor as ft
from fartensor._dispatch import as_floating, as_tensor, as_tensors
from fartensor._tensor import Operand, Tensor
from fartensor.nn.functional._activations import logsigmoid
from fartensor.nn.functional._layers import as_indices, check_probability
from fartensor.nn.functional._settings import setting
from fartensor_protos.dtypes import kind, widened
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, quote

Reduction: TypeAlias = Literal["mean", "sum", "none"]

_LOWEST_LOG = -100.0
_USERS_FRAME = 3


def mse_loss(input: Operand, target: Operand, *, reduction: Reduction = "mean") -> Tensor:
    """The squared error."""
    return _reduced("mse_loss", _error("mse_loss", input, target) ** 2, reduction)


def l1_loss(input: Operand, target: Operand, *, reduction: Reduction = "mean") -> Tensor:
    """The absolute error."""
    return _reduced("l1_loss", abs(_error("l1_loss", input, target)), reduction)


def huber_loss(
    input: Operand, target: Operand, reduction: Reduction = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond."""
    delta = setting("huber_loss", "delta", delta)
    if not delta > 0:
        raise ArgumentError(f"huber_loss: delta must be positive, not {delta}")
    return _reduced("huber_loss", _huber(_error("huber_loss", input, target), delta), reduction)


def smooth_l1_loss(
    input: Operand, target: Operand, *, reduction: Reduction = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute error, rounded off within `beta` of zero."""
    beta = setting("smooth_l1_loss", "beta", beta)
    if not beta >= 0:
        raise ArgumentError(f"smooth_l1_loss: beta must not be negative, but is {beta}")
    error = _error("smooth_l1_loss", input, target)
    losses = _huber(error, beta) / beta if beta else abs(error)
    return _reduced("smooth_l1_loss", losses, reduction)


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
    x = as_tensor(input, beside=target)
    return _of_labels("nll_loss", x, target, weight, ignore_index, reduction, 0.0)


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
    op = "cross_entropy"
    smoothing = setting(op, "label_smoothing", label_smoothing)
    check_probability(op, smoothing)
    x = as_tensor(input, beside=target)
    axis = _class_axis(op, x)
    logs = ft.log_softmax(x, axis)
    if ft.shape(target) != x.shape:
        return _of_labels(op, logs, target, weight, ignore_index, reduction, smoothing)
    wanted = as_tensor(target, x)
    if kind(wanted.dtype) != "f":
        raise DTypeError(
            f"{op}: a target of the input's shape holds probabilities, not {wanted.dtype}; "
            "convert it with astype, or leave out the axis of classes"
        )
    shares = wanted * (1 - smoothing) + smoothing / x.shape[axis] if smoothing else wanted
    # A class that is impossible and not wanted adds nothing, where the product would be NaN.
    logs = ft.where((shares == 0) & ft.isinf(logs), 0, logs)
    return _reduced(op, -(_by_class(op, logs, weight) * shares).sum(axis), reduction)


def binary_cross_entropy(
    input: Operand, target: Operand, weight: Operand | None = None, *, reduction: Reduction = "mean"
) -> Tensor:
    """The cross-entropy of probabilities of "yes". No logarithm counts as less than -100."""
    op = "binary_cross_entropy"
    x, wanted = _alike(op, input, target)
    losses = -(wanted * _bounded_log(x) + (1 - wanted) * _bounded_log(1 - x))
    return _reduced(op, losses if weight is None else losses * weight, reduction)


def binary_cross_entropy_with_logits(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Operand | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, exact however large the logits are."""
    op = "binary_cross_entropy_with_logits"
    x, wanted = _alike(op, input, target)
    positive = wanted if pos_weight is None else wanted * pos_weight
    losses = -(positive * logsigmoid(x) + (1 - wanted) * logsigmoid(-x))
    return _reduced(op, losses if weight is None else losses * weight, reduction)


def kl_div(
    input: Operand,
    target: Operand,
    *,
    reduction: Reduction | Literal["batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`. With "batchmean" it is the mean divergence of a batch."""
    x, given = as_tensors(input, target)
    if log_target:
        losses = ft.exp(given) * (given - x)
    else:
        losses = given * (ft.log(ft.where(given == 0, 1, given)) - x)
    if reduction == "batchmean":
        return losses.sum() / (len(x) if x.ndim else 1)
    return _reduced("kl_div", losses, reduction)


def _reduced(op: str, losses: Tensor, reduction: Reduction) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ArgumentError(
            f"{op}: reduction must be 'mean', 'sum' or 'none', not {quote(reduction)}"
        )
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def _pair(input: Operand, target: Operand) -> tuple[Tensor, Tensor]:
    """Both as floats. Targets of bools or integers do not widen the loss."""
    x, wanted = as_tensors(input, target)
    x = as_floating(x)
    return x, wanted.astype(x.dtype) if kind(wanted.dtype) in "biu" else wanted


def _error(op: str, input: Operand, target: Operand) -> Tensor:
    x, wanted = _pair(input, target)
    error = x - wanted
    if error.shape != x.shape:
        warnings.warn(
            f"{op}: a target of shape {wanted.shape} broadcasts an input of shape {x.shape} to "
            f"{error.shape}; give them one shape",
            stacklevel=_USERS_FRAME,
        )
    return error


def _alike(op: str, input: Operand, target: Operand) -> tuple[Tensor, Tensor]:
    x, wanted = _pair(input, target)
    if x.shape != wanted.shape:
        raise ShapeError(f"{op}: the input has shape {x.shape}, but the target {wanted.shape}")
    return x, wanted


def _huber(error: Tensor, delta: float) -> Tensor:
    near = ft.clip(error, -delta, delta)
    return near * (error - near / 2)


def _bounded_log(x: Tensor) -> Tensor:
    vanishing = (x >= 0) & (x < max(exp(_LOWEST_LOG), ft.finfo(x).tiny))
    return ft.where(vanishing, _LOWEST_LOG, ft.log(ft.where(vanishing, 1, x)))


def _class_axis(op: str, x: Tensor) -> int:
    if not x.ndim:
        raise ShapeError(f"{op}: a 0-d input has no axis of classes")
    return min(x.ndim - 1, 1)


def _class_weights(op: str, x: Tensor, weight: Operand) -> Tensor:
    weights, classes = as_tensor(weight, x), x.shape[_class_axis(op, x)]
    if weights.shape != (classes,):
        raise ShapeError(f"{op}: a weight of shape {weights.shape} does not suit {classes} classes")
    return weights.astype(x.dtype, copy=False)


def _by_class(op: str, x: Tensor, weight: Operand | None) -> Tensor:
    return x if weight is None else x * _class_weights(op, x, weight)[:, *[None] * (x.ndim - 2)]


def _of_labels(
    op: str,
    logs: Tensor,
    target: Operand,
    weight: Operand | None,
    ignore_index: int,
    reduction: Reduction,
    smoothing: float,
) -> Tensor:
    axis = _class_axis(op, logs)
    shape, classes = ft.shape(target), logs.shape[axis]
    if shape != logs.shape[:axis] + logs.shape[axis + 1 :]:
        raise ShapeError(
            f"{op}: a target of shape {shape} does not suit an input of shape {logs.shape}, "
            f"whose classes are along axis {axis}"
        )
    labels = as_indices(op, target, logs, classes, ignore_index)
    counted = labels != ignore_index
    labels = ft.where(counted, labels, 0)
    picked = ft.take_along_axis(logs, ft.expand_dims(labels, axis), axis).squeeze(axis)
    weights = counted
    if weight is not None:
        weights = _class_weights(op, logs, weight)[labels] * counted
        picked = picked * weights
    if smoothing:
        picked = picked * (1 - smoothing) + _by_class(op, logs, weight).mean(axis) * smoothing
    losses = ft.where(counted, -picked, 0)
    if reduction != "mean":
        return _reduced(op, losses, reduction)
    wide = widened(losses.dtype)
    return (losses.sum(dtype=wide) / weights.sum(dtype=wide)).astype(losses.dtype, copy=False)
