"""The activations of `functional`, as modules."""

from __future__ import annotations

from typing import Literal

from fartensor._core.tensor import Operand, Tensor
from fartensor.nn import functional as F
from fartensor.nn._module import Module


class _Activation(Module):
    def extra_repr(self) -> str:
        settings = [(k, x) for k, x in vars(self).items() if k != "training" and x is not False]
        return ", ".join(f"{name}={value!r}" for name, value in settings)


class ReLU(_Activation):
    """`max(x, 0)`."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Operand) -> Tensor:
        return F.relu(input, self.inplace)


class LeakyReLU(_Activation):
    """`x` where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: Operand) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(_Activation):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Operand) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)


class GELU(_Activation):
    """`x` times the normal distribution function of `x`, or an approximation of that."""

    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        self.approximate = approximate

    def forward(self, input: Operand) -> Tensor:
        return F.gelu(input, self.approximate)


class SiLU(_Activation):
    """`x * sigmoid(x)`."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Operand) -> Tensor:
        return F.silu(input, self.inplace)


class Softplus(_Activation):
    """`log(1 + exp(beta * x)) / beta`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Operand) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)


class Sigmoid(_Activation):
    """`1 / (1 + exp(-x))`."""

    def forward(self, input: Operand) -> Tensor:
        return F.sigmoid(input)


class LogSigmoid(_Activation):
    """`log(sigmoid(x))`."""

    def forward(self, input: Operand) -> Tensor:
        return F.logsigmoid(input)


class Tanh(_Activation):
    """The hyperbolic tangent."""

    def forward(self, input: Operand) -> Tensor:
        return F.tanh(input)


class Softmax(_Activation):
    """`exp(x)`, scaled to add up to 1 along an axis."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: Operand) -> Tensor:
        return F.softmax(input, self.dim)


class LogSoftmax(_Activation):
    """`log(softmax(x))`."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: Operand) -> Tensor:
        return F.log_softmax(input, self.dim)
