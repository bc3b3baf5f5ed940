"""Convolutions and pools, with PyTorch's weights and defaults."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import ClassVar

from numpy.typing import DTypeLike

from fartensor._core.tensor import Operand, ShapeLike, Tensor
from fartensor._numpy.creation import DeviceLike
from fartensor.nn import functional as F
from fartensor.nn._module import Module
from fartensor.nn._weights import blank, fill_uniform
from fartensor.nn.functional._windows import Padding, per_axis
from fartensor_protos.errors import ArgumentError


class _Sliding(Module):
    _function: ClassVar[Callable[..., Tensor]]
    _settings: ClassVar[str]
    """The attributes that the function takes after the input."""

    def forward(self, input: Operand) -> Tensor:
        return type(self)._function(input, *[getattr(self, x) for x in self._settings.split()])  # noqa: SLF001

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._settings.split())


class _Conv(_Sliding):
    _rank: ClassVar[int]
    _settings = "weight bias stride padding dilation groups"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: ShapeLike,
        stride: ShapeLike = 1,
        padding: Padding = 0,
        dilation: ShapeLike = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ArgumentError(
                f"{in_channels} and {out_channels} channels do not make {groups} groups"
            )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank)
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        self.weight = blank((out_channels, in_channels // groups, *self.kernel_size), device, dtype)
        self.bias = blank(out_channels, device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw them anew, uniformly within `1 / sqrt(elements of a filter)` of zero."""
        for x in (self.weight, self.bias):
            if x is not None:
                fill_uniform(x, max(prod(self.weight.shape[1:]), 1) ** -0.5)

    def extra_repr(self) -> str:
        sizes = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        return f"{sizes}, stride={self.stride}, padding={self.padding}"


class Conv1d(_Conv):
    """Slides filters along `(batch, channels, length)`."""

    _rank, _function = 1, F.conv1d


class Conv2d(_Conv):
    """Slides filters over `(batch, channels, height, width)`."""

    _rank, _function = 2, F.conv2d


class _MaxPool(_Sliding):
    _settings = "kernel_size stride padding dilation ceil_mode"

    def __init__(
        self,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        padding: ShapeLike = 0,
        dilation: ShapeLike = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.dilation, self.ceil_mode = dilation, ceil_mode


class MaxPool1d(_MaxPool):
    """The largest element of each window along the last axis."""

    _function = F.max_pool1d


class MaxPool2d(_MaxPool):
    """The largest element of each window over the last two axes."""

    _function = F.max_pool2d


class _AvgPool(_Sliding):
    _settings = "kernel_size stride padding ceil_mode count_include_pad"

    def __init__(
        self,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        padding: ShapeLike = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad


class AvgPool1d(_AvgPool):
    """The mean of each window along the last axis."""

    _function = F.avg_pool1d


class AvgPool2d(_AvgPool):
    """The mean of each window over the last two axes."""

    _function = F.avg_pool2d


class AdaptiveAvgPool2d(_Sliding):
    """The means of even stretches of the last two axes, so that those get the given lengths."""

    _settings, _function = "output_size", F.adaptive_avg_pool2d

    def __init__(self, output_size: ShapeLike) -> None:
        self.output_size = output_size
