"""Initial weights, with PyTorch's names. Each writes to its tensor, unrecorded, and gives it."""

from __future__ import annotations

from math import prod, sqrt

from fartensor._core.tensor import Tensor
from fartensor.nn._weights import fill_normal, uniform_like
from fartensor_protos.errors import ShapeError
from fartensor_protos.ops.arguments import choice

__all__ = [
    "calculate_gain", "constant_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_",
    "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip

_GAINS = {
    **dict.fromkeys(("linear", "conv1d", "conv2d", "sigmoid"), 1.0),
    **{"tanh": 5 / 3, "relu": sqrt(2), "selu": 0.75},  # noqa: PIE800
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for an activation. `param` is the slope of "leaky_relu"."""
    choice("nonlinearity", nonlinearity, (*_GAINS, "leaky_relu"))
    return _GAINS.get(nonlinearity) or sqrt(2 / (1 + (0.01 if param is None else param) ** 2))


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value."""
    tensor.detach().fill(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Ones."""
    return constant_(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Uniformly from `a` up to `b`."""
    tensor.detach().copy_(uniform_like(tensor) * (b - a) + a)
    return tensor


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """From a normal distribution."""
    fill_normal(tensor, std, mean)
    return tensor


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniformly, with a variance of `gain**2` over the mean of the fans."""
    bound = gain * sqrt(6 / sum(_fans(tensor).values()))
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normally, with a variance of `gain**2` over the mean of the fans."""
    return normal_(tensor, 0, gain * sqrt(2 / sum(_fans(tensor).values())))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Uniformly, with a variance of the gain's square over one fan."""
    bound = sqrt(3) * _kaiming(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Normally, with a variance of the gain's square over one fan."""
    return normal_(tensor, 0, _kaiming(tensor, a, mode, nonlinearity))


def _kaiming(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    choice("mode", mode, tuple(fans))
    return calculate_gain(nonlinearity, slope) / sqrt(fans[mode])


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ShapeError(f"a weight of shape {tensor.shape} has no inputs and outputs to count")
    outputs, inputs, *window = tensor.shape
    return {"fan_in": max(inputs * prod(window), 1), "fan_out": max(outputs * prod(window), 1)}
