"""Activations. No branch that is left out overflows, since that would make the gradient NaN."""

from __future__ import annotations

from collections.abc import Callable
from math import pi, sqrt
from typing import Literal

import fartensor as ft
from fartensor._dispatch import as_floating, as_tensor
from fartensor._outputs import deliver, write_back
from fartensor._tensor import Operand, Tensor
from fartensor.nn.functional._precision import in_single
from fartensor.nn.functional._settings import setting
from fartensor_protos.errors import ArgumentError, quote

_SATURATED = 10
"""Past this, the tanh in `gelu` is 1 in every dtype, and its argument could overflow."""


def applied(
    op: str, function: Callable[[Tensor], Tensor], input: Operand, inplace: bool = False
) -> Tensor:
    """`function` of a float, rounded once to the dtype of `input`; and if asked, written to it."""
    x = as_tensor(input)
    real = as_floating(x.copy() if inplace else x)
    return _placed(op, function(in_single(real)).astype(real.dtype, copy=False), input, inplace)


def _placed(op: str, result: Tensor, input: Operand, inplace: bool) -> Tensor:
    if not inplace:
        return result
    return (
        deliver(op, result, input) if isinstance(input, Tensor) else write_back(op, result, input)
    )


def relu(input: Operand, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    x = as_tensor(input)
    return _placed("relu", ft.where(x <= 0, 0, x), input, inplace)


def leaky_relu(input: Operand, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    slope = setting("leaky_relu", "negative_slope", negative_slope)
    return applied("leaky_relu", lambda x: ft.where(x > 0, x, x * slope), input, inplace)


def elu(input: Operand, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    alpha = setting("elu", "alpha", alpha)

    def function(x: Tensor) -> Tensor:
        positive = x > 0
        return ft.where(positive, x, ft.expm1(ft.where(positive, 0, x)) * alpha)

    return applied("elu", function, input, inplace)


def gelu(input: Operand, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """`x` times the normal distribution function of `x`; with "tanh", GPT-2's approximation."""
    if approximate == "none":
        return applied("gelu", lambda x: x * (ft.erfc(x * -sqrt(0.5)) * 0.5), input)
    if approximate == "tanh":
        return applied("gelu", _gelu_by_tanh, input)
    raise ArgumentError(f"gelu: approximate must be 'none' or 'tanh', not {quote(approximate)}")


def _gelu_by_tanh(x: Tensor) -> Tensor:
    z = ft.clip(x, -_SATURATED, _SATURATED)
    return x * ((1 + ft.tanh(z * (sqrt(2 / pi) + sqrt(2 / pi) * 0.044715 * z * z))) * 0.5)


def silu(input: Operand, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return applied("silu", lambda x: x * _logistic(x), input, inplace)


def softplus(input: Operand, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`; or `x`, where `beta * x` is past `threshold`."""
    beta = setting("softplus", "beta", beta)

    def function(x: Tensor) -> Tensor:
        scaled = x * beta
        return ft.where(scaled > threshold, x, ft.logaddexp(scaled, 0) / beta)

    return applied("softplus", function, input)


def sigmoid(input: Operand) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    y = applied("sigmoid", _logistic, input)
    if not y.requires_grad:
        return y
    # As in PyTorch, it is flat where it has rounded to an end. The gradient of
    # `binary_cross_entropy` is huge there, and counts on that.
    return ft.where((y == 0) | (y == 1), y.detach(), y)


def _logistic(x: Tensor) -> Tensor:
    positive = x >= 0
    small = ft.exp(ft.where(positive, -x, x))
    return ft.where(positive, 1, small) / (1 + small)


def logsigmoid(input: Operand) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return applied("logsigmoid", lambda x: -ft.logaddexp(-x, 0), input)


def tanh(input: Operand) -> Tensor:
    """The hyperbolic tangent."""
    return ft.tanh(input)


def softmax(input: Operand, dim: int | None = None) -> Tensor:
    """`exp(x)`, scaled to add up to 1 along an axis."""
    return ft.softmax(input, _axis("softmax", input, dim))


def log_softmax(input: Operand, dim: int | None = None) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    return ft.log_softmax(input, _axis("log_softmax", input, dim))


def _axis(op: str, input: Operand, dim: int | None) -> int:
    """PyTorch's guess at a missing `dim` is the last axis only for a vector or a matrix."""
    if dim is None and ft.ndim(input) > 2:
        raise ArgumentError(f"{op}: give dim, to say which axis of shape {ft.shape(input)}")
    return -1 if dim is None else dim
