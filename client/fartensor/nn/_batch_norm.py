"""Batch normalisation, with PyTorch's weights and buffers."""

from __future__ import annotations

from typing import ClassVar

from numpy.typing import DTypeLike

from fartensor import _numpy as xp
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy.creation import DeviceLike
from fartensor.nn import functional as F
from fartensor.nn._module import Module
from fartensor.nn._weights import blank
from fartensor_protos.errors import ShapeError


class _BatchNorm(Module):
    _ranks: ClassVar[tuple[int, ...]]
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = blank(num_features, device, dtype) if affine else None
        self.bias = blank(num_features, device, dtype) if affine else None
        real = dtype or "float32"
        for name, shape, own in (
            ("running_mean", (num_features,), real),
            ("running_var", (num_features,), real),
            ("num_batches_tracked", (), int),
        ):
            self.register_buffer(
                name, xp.zeros(shape, own, device=device) if track_running_stats else None
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros, and forget the running statistics."""
        zeros = self.bias, self.running_mean, self.num_batches_tracked
        for value, tensors in enumerate((zeros, (self.weight, self.running_var))):
            for x in tensors:
                if x is not None:
                    x.detach().fill(value)

    def forward(self, input: Operand) -> Tensor:
        if xp.ndim(input) not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ShapeError(f"takes {ranks} axes, not shape {xp.shape(input)}")
        count, running = self.num_batches_tracked, (self.running_mean, self.running_var)
        momentum: float | Tensor = self.momentum or 0.0
        if self.training and count is not None:
            count[...] += 1
            momentum = 1 / count if self.momentum is None else momentum
        by_batch = self.training or count is None
        return F.batch_norm(input, *running, self.weight, self.bias, by_batch, momentum, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of `(batch, channels)` or `(batch, channels, length)`.

    With `momentum=None`, the running statistics are the plain mean over all batches.
    """

    _ranks = 2, 3


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of `(batch, channels, height, width)`."""

    _ranks = (4,)
