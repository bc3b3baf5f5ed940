"""The loss of classifiers, the fused optimisers, and the ops of `GradScaler`."""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import Any

from fartensor import _numpy as xp
from fartensor._core.tensor import Tensor
from fartensor._numpy.precision import in_single
from fartensor.torch._aten.indexing import in_range
from fartensor.torch._promotion import cast
from fartensor.torch._table import lowers, mutates
from fartensor_protos.errors import ShapeError

_NONE, _MEAN = 0, 1  # Of PyTorch's reductions.


def _classes(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> tuple[Any, ...]:
    """The axis of the classes, the class of each sample, whether it counts, and its weight."""
    axis = min(x.ndim - 1, 1)
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    if target.shape != shape and not (x.ndim == 1 and target.size == 1):
        raise ShapeError(f"targets of shape {target.shape} do not suit scores of shape {x.shape}")
    if weight is not None and weight.shape != (x.shape[axis],):
        raise ShapeError(f"weights of shape {weight.shape} do not suit {x.shape[axis]} classes")
    counts = (target := target.reshape(shape)) != ignored
    chosen = in_range(xp.where(counts, target, 0), x.shape[axis])
    weights = (
        counts.astype(x.dtype) if weight is None else xp.where(counts, xp.take(weight, chosen), 0)
    )
    return axis, xp.expand_dims(chosen, axis), counts, weights


@lowers("nll_loss_forward nll_loss2d_forward", wide=True)
def _nll_loss(x: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int) -> Any:
    axis, chosen, counts, weights = _classes(x, target, weight, ignored)
    losses = xp.where(counts, -xp.take_along_axis(x, chosen, axis).squeeze(axis) * weights, 0)
    if reduction == _NONE and x.ndim > 1:
        return losses, xp.zeros((), x.dtype, device=x.device)
    total = weights.sum()
    return losses.sum() / total if reduction == _MEAN else losses.sum(), total


@lowers("nll_loss_backward nll_loss2d_backward", wide=True)
def _nll_loss_backward(
    g: Tensor, x: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int, total: Tensor
) -> Tensor:
    axis, chosen, counts, weights = _classes(x, target, weight, ignored)
    terms = xp.where(counts, -weights * (g / total if reduction == _MEAN else g), 0)
    result = xp.zeros(x.shape, x.dtype, device=x.device)
    xp.put_along_axis(result, chosen, xp.expand_dims(terms, axis), axis)
    return result


def _gradients(grads: list[Tensor], maximize: bool, grad_scale: Tensor | None) -> Iterator[Tensor]:
    for grad in grads:
        if grad_scale is not None:
            grad[...] = in_single(grad) / grad_scale.reshape(())
        yield -in_single(grad) if maximize else in_single(grad)


def _assign(target: Tensor, values: Tensor, found_inf: Tensor | None) -> None:
    """A step whose gradients have overflowed is skipped, with nobody waiting to hear of it."""
    target[...] = (
        values if found_inf is None else xp.where(found_inf.reshape(()) == 1, target, values)
    )


def _adam(
    decoupled: bool,
    weights: list[Tensor],
    grads: list[Tensor],
    *state: list[Tensor],
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> None:
    rows = zip_longest(weights, _gradients(grads, maximize, grad_scale), *state)
    for weight, g, mean, square, peak, step in rows:
        w, step = in_single(weight), step.astype("float64")
        rate = (lr / (1 - beta1**step)).astype(w.dtype).reshape(())
        correction = xp.sqrt(1 - beta2**step).astype(w.dtype).reshape(())
        if weight_decay and decoupled:
            w = w - w * cast(lr * weight_decay, w.dtype)
        elif weight_decay:
            g = g + w * weight_decay
        _assign(mean, in_single(mean) + (g - mean) * (1 - beta1), found_inf)
        _assign(square, in_single(square) * beta2 + g * g * (1 - beta2), found_inf)
        if amsgrad:
            _assign(peak, xp.maximum(peak, square), found_inf)
        size = xp.sqrt(in_single(peak if amsgrad else square)) / correction + eps
        _assign(weight, w - rate * mean / size, found_inf)


mutates("_fused_adam_")(partial(_adam, False))
mutates("_fused_adamw_")(partial(_adam, True))


@mutates("_fused_sgd_")
def _sgd(
    weights: list[Tensor],
    grads: list[Tensor],
    velocities: list[Tensor],
    *,
    weight_decay: float,
    momentum: float,
    lr: Any,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> None:
    for weight, g, velocity in zip_longest(
        weights, _gradients(grads, maximize, grad_scale), velocities
    ):
        w = in_single(weight)
        g = g + w * weight_decay if weight_decay else g
        if momentum:
            moved = g if is_first_step else in_single(velocity) * momentum + g * (1 - dampening)
            _assign(velocity, moved, found_inf)
            g = g + moved * momentum if nesterov else moved
        _assign(weight, w - g * cast(lr, w.dtype), found_inf)


@mutates("_amp_foreach_non_finite_check_and_unscale_")
def _unscale(grads: list[Tensor], found_inf: Tensor, inverse: Tensor) -> None:
    for grad in grads:
        found_inf[...] = xp.where(xp.isfinite(grad).all(), found_inf, 1)
        grad[...] = in_single(grad) * inverse.reshape(())


@mutates("_amp_update_scale_")
def _update_scale(
    scale: Tensor, streak: Tensor, found_inf: Tensor, growth: float, backoff: float, interval: int
) -> None:
    overflowed, grown = found_inf.reshape(()) != 0, scale * growth
    is_due = streak.reshape(()) + 1 == interval
    scale[...] = xp.where(
        overflowed, scale * backoff, xp.where(is_due & xp.isfinite(grown), grown, scale)
    )
    streak[...] = xp.where(overflowed | is_due, 0, streak + 1)
