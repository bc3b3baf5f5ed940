"""Activations. No branch that is left out overflows, since that would make the gradient NaN."""

from __future__ import annotations

from collections.abc import Callable
from math import pi, sqrt
from typing import Literal

from fartensor import _numpy as xp
from fartensor._core.recorder import as_tensor
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy.outputs import deliver, write_back
from fartensor._numpy.precision import as_floating, in_single
from fartensor.nn.functional._settings import setting
from fartensor_protos.errors import ArgumentError, quote

_SATURATED = 10
"""Past this, the tanh in `gelu` is 1 in every dtype, and its argument could overflow."""


def applied(function: Callable[[Tensor], Tensor], input: Operand, inplace: bool = False) -> Tensor:
    """`function` of a float, rounded once to the dtype of `input`; and if asked, written to it."""
    x = as_tensor(input)
    real = as_floating(x.copy() if inplace else x)
    return _placed(function(in_single(real)).astype(real.dtype, copy=False), input, inplace)


def _placed(result: Tensor, input: Operand, inplace: bool) -> Tensor:
    if not inplace:
        return result
    return deliver(result, input) if isinstance(input, Tensor) else write_back(result, input)


def relu(input: Operand, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    x = as_tensor(input)
    return _placed(xp.where(x <= 0, 0, x), input, inplace)


def leaky_relu(input: Operand, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    slope = setting("negative_slope", negative_slope)
    return applied(lambda x: xp.where(x > 0, x, x * slope), input, inplace)


def elu(input: Operand, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    alpha = setting("alpha", alpha)

    def function(x: Tensor) -> Tensor:
        positive = x > 0
        return xp.where(positive, x, xp.expm1(xp.where(positive, 0, x)) * alpha)

    return applied(function, input, inplace)


def gelu(input: Operand, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """`x` times the normal distribution function of `x`; with "tanh", GPT-2's approximation."""
    if approximate == "none":
        return applied(lambda x: x * (xp.erfc(x * -sqrt(0.5)) * 0.5), input)
    if approximate == "tanh":
        return applied(_gelu_by_tanh, input)
    raise ArgumentError(f"approximate must be 'none' or 'tanh', not {quote(approximate)}")


def _gelu_by_tanh(x: Tensor) -> Tensor:
    z = xp.clip(x, -_SATURATED, _SATURATED)
    return x * ((1 + xp.tanh(z * (sqrt(2 / pi) + sqrt(2 / pi) * 0.044715 * z * z))) * 0.5)


def silu(input: Operand, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return applied(lambda x: x * _logistic(x), input, inplace)


def softplus(input: Operand, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`; or `x`, where `beta * x` is past `threshold`."""
    beta = setting("beta", beta)

    def function(x: Tensor) -> Tensor:
        scaled = x * beta
        return xp.where(scaled > threshold, x, xp.logaddexp(scaled, 0) / beta)

    return applied(function, input)


def sigmoid(input: Operand) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    y = applied(_logistic, input)
    if not y.requires_grad:
        return y
    # As in PyTorch, it is flat where it has rounded to an end. The gradient of
    # `binary_cross_entropy` is huge there, and counts on that.
    return xp.where((y == 0) | (y == 1), y.detach(), y)


def _logistic(x: Tensor) -> Tensor:
    positive = x >= 0
    small = xp.exp(xp.where(positive, -x, x))
    return xp.where(positive, 1, small) / (1 + small)


def logsigmoid(input: Operand) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return applied(lambda x: -xp.logaddexp(-x, 0), input)


def tanh(input: Operand) -> Tensor:
    """The hyperbolic tangent."""
    return xp.tanh(input)


def softmax(input: Operand, dim: int | None = None) -> Tensor:
    """`exp(x)`, scaled to add up to 1 along an axis."""
    return xp.softmax(input, _axis(input, dim))


def log_softmax(input: Operand, dim: int | None = None) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    return xp.log_softmax(input, _axis(input, dim))


def _axis(input: Operand, dim: int | None) -> int:
    """PyTorch's guess at a missing `dim` is the last axis only for a vector or a matrix."""
    if dim is None and xp.ndim(input) > 2:
        raise ArgumentError(f"give dim, to say which axis of shape {xp.shape(input)}")
    return -1 if dim is None else dim
