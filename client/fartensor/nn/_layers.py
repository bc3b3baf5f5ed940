"""The plain layers. Their weights have PyTorch's names, shapes and initial distributions."""

from __future__ import annotations

from math import prod
from typing import Any

from numpy.typing import DTypeLike

from fartensor._core import dimensions, recorder
from fartensor._core.tensor import Operand, ShapeLike, Tensor
from fartensor._numpy.creation import DeviceLike
from fartensor.nn import functional as F
from fartensor.nn._module import Module
from fartensor.nn._weights import blank, fill_normal, fill_uniform
from fartensor.nn.functional._layers import check_probability, padding_row
from fartensor_protos.errors import ArgumentError


class Linear(Module):
    """`input @ weight.T + bias`, over the last axis."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = blank((out_features, in_features), device, dtype)
        self.bias = blank(out_features, device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw them anew, uniformly within `1 / sqrt(in_features)` of zero."""
        for x in (self.weight, self.bias):
            if x is not None:
                fill_uniform(x, self.in_features**-0.5 if self.in_features else 0)

    def forward(self, input: Operand) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class Embedding(Module):
    """A table of vectors, looked up by integers. Row `padding_idx` starts at zero, and stays."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, num_embeddings)
        self.weight = blank((num_embeddings, embedding_dim), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the table anew, from the standard normal distribution."""
        fill_normal(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def forward(self, input: Operand) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class LayerNorm(Module):
    """Brings the last axes to mean 0 and variance 1, and then scales and shifts each element."""

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        shape = dimensions.integers("normalized_shape", normalized_shape)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.weight = blank(shape, device, dtype) if elementwise_affine else None
        self.bias = blank(shape, device, dtype) if elementwise_affine and bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros."""
        for x, value in ((self.weight, 1), (self.bias, 0)):
            if x is not None:
                x.detach().fill(value)

    def forward(self, input: Operand) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        affine = f"elementwise_affine={self.elementwise_affine}"
        return f"{self.normalized_shape}, eps={self.eps}, {affine}"


class Dropout(Module):
    """In training, zeroes each element with probability `p`, and scales up the rest."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        check_probability(p)
        self.p, self.inplace = p, inplace

    def forward(self, input: Operand) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim` into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Operand) -> Tensor:
        x = recorder.as_tensor(input)
        first, last = (dimensions.axis_of(at, x.ndim) for at in (self.start_dim, self.end_dim))
        if first > last:
            raise ArgumentError(f"axis {first} of shape {x.shape} is after axis {last}")
        return x.reshape(*x.shape[:first], prod(x.shape[first : last + 1]), *x.shape[last + 1 :])

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Identity(Module):
    """Gives its input. It takes any arguments, so as to stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input
