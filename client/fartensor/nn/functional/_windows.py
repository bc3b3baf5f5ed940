"""Convolutions and pools."""

from __future__ import annotations

from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from fartensor import _numpy as xp
from fartensor._core import dimensions
from fartensor._core.prepare import params_of
from fartensor._core.recorder import apply, as_tensor, as_tensors
from fartensor._core.tensor import Operand, ShapeLike, Tensor
from fartensor._numpy.precision import as_floating, in_single
from fartensor_protos.errors import ArgumentError, ShapeError, quote
from fartensor_protos.spec import Shape

Padding = ShapeLike | Literal["valid", "same"]


def per_axis(name: str, given: Any, rank: int) -> Shape:
    """One integer for all the axes, or one for each."""
    each = dimensions.integers(name, given)
    if len(each) not in (1, rank):
        raise ArgumentError(f"{name} must be one integer or {rank}, not {quote(given)}")
    return each * (rank // len(each))


def batched(x: Tensor, rank: int) -> Tensor:
    if x.ndim not in (rank + 1, rank + 2):
        raise ShapeError(
            f"shape {x.shape} is not that of channels with {rank} more axes, or a batch"
        )
    return x if x.ndim == rank + 2 else x[None]


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is not None and bias.shape != y.shape[1:2]:
        raise ShapeError(f"a bias of shape {bias.shape} does not suit {y.shape[1]} channels")
    return y if bias is None else y + bias.reshape(len(bias), *[1] * (y.ndim - 2))


def _conv(
    rank: int,
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: ShapeLike,
    padding: Padding,
    dilation: ShapeLike,
    groups: int,
) -> Tensor:
    given, w = as_tensors(input, weight)
    given, w = as_floating(given), as_floating(w)
    dtype = xp.result_type(given, w)
    x, places = batched(given, rank).astype(dtype, copy=False), None
    steps, apart = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    if padding == "same":
        if set(steps) != {1}:
            raise ArgumentError(f"padding='same' needs a stride of 1, not {quote(stride)}")
        padding, places = (
            [d * (k - 1) // 2 for d, k in zip(apart, w.shape[2:], strict=False)],
            x.shape[2:],
        )
    before = per_axis("padding", 0 if padding == "valid" else padding, rank)
    params = params_of(stride=steps, padding=before, dilation=apart, groups=groups, places=places)
    y = apply("nn.conv", (x, w.astype(dtype, copy=False)), params, arranged=True)
    y = with_bias(y, None if bias is None else as_tensor(bias, x))
    return y if given.ndim == x.ndim else y[0]


def conv1d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: ShapeLike = 1,
    padding: Padding = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """Slides each filter of `weight` along `input`, which is `(batch, channels, length)`."""
    return _conv(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: ShapeLike = 1,
    padding: Padding = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """Slides each filter of `weight` over `input`, which is `(batch, channels, height, width)`."""
    return _conv(2, input, weight, bias, stride, padding, dilation, groups)


class Pool(NamedTuple):
    """A pool's windows over the last axes of some shape, in the terms of the ops."""

    lengths: Shape
    size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    places: Shape

    @classmethod
    def over(
        cls, lengths: Shape, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
    ) -> Pool:
        rank = len(lengths)
        size, padding = per_axis("kernel_size", size, rank), per_axis("padding", padding, rank)
        stride = size if stride in (None, (), []) else per_axis("stride", stride, rank)
        dilation, places = per_axis("dilation", dilation, rank), []
        for n, k, s, p, d in zip(lengths, size, stride, padding, dilation, strict=True):
            if s < 1 or 2 * p > k:
                raise ArgumentError(
                    f"a window of {size} cannot have stride {stride} and padding {padding}"
                )
            count = (n + 2 * p - d * (k - 1) - 1 + (s - 1) * ceil_mode) // s + 1
            places.append(count - (ceil_mode and (count - 1) * s >= n + p))  # It must start inside.
        return cls(lengths, size, stride, padding, dilation, tuple(places))

    def apply(self, op: str, x: Tensor) -> Tensor:
        """`x` may lack the axis of the batch."""
        params = self._asdict()
        del params["places" if op.endswith("transpose") else "lengths"]
        y = apply(op, (batched(x, len(self.size)),), params_of(**params), arranged=True)
        return y if x.ndim == y.ndim else y[0]

    def divided(self, x: Tensor, with_padding: bool, divisor: int | None) -> Tensor:
        """`x`, over the number of elements in each window."""
        if divisor == 0:
            raise ArgumentError("divisor_override must not be 0")
        counts = np.ones((), x.dtype)
        for n, k, s, p, count in zip(self.lengths, *self[1:4], self.places, strict=True):
            starts, edge = np.arange(count) * s - p, p * with_padding
            counts = np.multiply.outer(
                counts, np.minimum(starts + k, n + edge) - np.maximum(starts, -edge)
            )
        is_even = (counts == prod(self.size)).all()
        return x / (divisor or (prod(self.size) if is_even else counts.astype(x.dtype)))


def _max_pool(rank: int, input: Operand, *how: Any) -> Tensor:
    x = as_floating(input)
    return Pool.over(batched(x, rank).shape[2:], *how).apply("nn.max_pool", x)


def max_pool1d(
    input: Operand,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest element of each window along the last axis."""
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Operand,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest element of each window over the last two axes."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool(
    rank: int,
    input: Operand,
    size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    with_padding: bool = True,
    divisor: int | None = None,
) -> Tensor:
    x = as_floating(input)
    pool = Pool.over(batched(x, rank).shape[2:], size, stride, padding, 1, ceil_mode)
    means = pool.divided(pool.apply("nn.sum_pool", in_single(x)), with_padding, divisor)
    return means.astype(x.dtype, copy=False)


def avg_pool1d(
    input: Operand,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window along the last axis."""
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Operand,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window over the last two axes."""
    return avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def adaptive_avg_pool2d(input: Operand, output_size: ShapeLike) -> Tensor:
    """The means of even stretches of the last two axes, so that those get these lengths."""
    given = as_floating(input)
    x, counts = in_single(given), per_axis("output_size", output_size, 2)
    for axis, length, count in zip((-2, -1), batched(x, 2).shape[2:], counts, strict=True):
        ends = [(at * length // count, -(-(at + 1) * length // count)) for at in range(count)]
        x = xp.stack(
            [x[..., slice(*end), *[slice(None)] * (-1 - axis)].mean(axis) for end in ends], axis
        )
    return x.astype(given.dtype, copy=False)
