"""Activations. No branch that is left out overflows, since that would make the gradient NaN."""

from __future__ import annotations

from collections.abc import Callable
from math import pi, sqrt
from typing import Literal

import fartensor as ft
from fartensor._dispatch import as_floating, as_tensor
from fartensor._tensor import Operand, Tensor
from fartensor.nn.functional._settings import setting
from fartensor_protos.errors import ArgumentError, quote

_SATURATED = 10
"""Past this, the tanh in `gelu` is 1 in every dtype, and its argument could overflow."""


def applied(function: Callable[[Tensor], Tensor], input: Operand, inplace: bool) -> Tensor:
    x = as_tensor(input)
    return x.copy_(function(x.copy())) if inplace else function(x)


def relu(input: Operand, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return applied(lambda x: ft.where(x <= 0, 0, x), input, inplace)


def leaky_relu(input: Operand, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    slope = setting("leaky_relu", "negative_slope", negative_slope)
    return applied(lambda x: ft.where(x > 0, x, x * slope), input, inplace)


def elu(input: Operand, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    alpha = setting("elu", "alpha", alpha)

    def function(x: Tensor) -> Tensor:
        positive = x > 0
        return ft.where(positive, x, ft.expm1(ft.where(positive, 0, x)) * alpha)

    return applied(function, input, inplace)


def gelu(input: Operand, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """`x` times the normal distribution function of `x`; with "tanh", GPT-2's approximation."""
    x = as_floating(input)
    if approximate == "none":
        return x * (ft.erfc(x * -sqrt(0.5)) * 0.5)
    if approximate == "tanh":
        z = ft.clip(x, -_SATURATED, _SATURATED)
        return x * ((1 + ft.tanh(z * (sqrt(2 / pi) + sqrt(2 / pi) * 0.044715 * z * z))) * 0.5)
    raise ArgumentError(f"gelu: approximate must be 'none' or 'tanh', not {quote(approximate)}")


def silu(input: Operand, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return applied(lambda x: x * sigmoid(x), input, inplace)


def softplus(input: Operand, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`; or `x`, where `beta * x` is past `threshold`."""
    x, beta = as_floating(input), setting("softplus", "beta", beta)
    scaled = x * beta
    return ft.where(scaled > threshold, x, ft.logaddexp(scaled, 0) / beta)


def sigmoid(input: Operand) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    x = as_floating(input)
    positive = x >= 0
    small = ft.exp(ft.where(positive, -x, x))
    return ft.where(positive, 1, small) / (1 + small)


def logsigmoid(input: Operand) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return -ft.logaddexp(-as_floating(input), 0)


def tanh(input: Operand) -> Tensor:
    """The hyperbolic tangent."""
    return ft.tanh(input)


def softmax(input: Operand, dim: int = -1) -> Tensor:
    """`exp(x)`, scaled to add up to 1 along an axis."""
    return ft.softmax(input, dim)


def log_softmax(input: Operand, dim: int = -1) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    return ft.log_softmax(input, dim)
