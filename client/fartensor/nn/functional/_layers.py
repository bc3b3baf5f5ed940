"""What the plain layers compute."""

from __future__ import annotations

from math import prod

import numpy as np

from fartensor import _numpy as xp
from fartensor._core import dimensions
from fartensor._core.recorder import as_tensor, as_tensors
from fartensor._core.tensor import Operand, ShapeLike, Tensor
from fartensor._numpy.precision import as_floating, in_single, index_dtype
from fartensor.nn._weights import uniform_like
from fartensor.nn.functional._activations import applied
from fartensor.nn.functional._settings import setting
from fartensor_protos.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError


def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Tensor:
    """`input @ weight.T + bias`, where `weight` is `(out_features, in_features)`."""
    x, w = as_tensors(input, weight)
    if w.ndim != 2 or x.shape[-1:] != w.shape[1:]:
        raise ShapeError(f"an input of shape {x.shape} does not suit a weight of shape {w.shape}")
    if x.ndim <= 2:
        y = x @ w.T
    else:  # One large product is quicker than a batch of small ones.
        y = (x.reshape(prod(x.shape[:-1]), x.shape[-1]) @ w.T).reshape(*x.shape[:-1], len(w))
    return y if bias is None else y + bias


def embedding(input: Operand, weight: Operand, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the integers of `input`. Row `padding_idx` gets no gradient.

    One that is negative or too large is an `OutOfRangeError`: for a tensor, at a later read.
    """
    table = as_tensor(weight, beside=input)
    if table.ndim != 2:
        raise ShapeError(f"a weight of shape {table.shape} is not a matrix")
    ids = as_indices(input, table, len(table))
    rows = xp.take(table, ids, 0)
    padding = None if padding_idx is None else padding_row(padding_idx, len(table))
    if padding is None or not rows.requires_grad:
        return rows
    return xp.where((ids == padding)[..., None], rows.detach(), rows)


def layer_norm(
    input: Operand,
    normalized_shape: ShapeLike,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`input` with mean 0 and variance 1 over its last axes, times `weight`, plus `bias`."""
    x = as_floating(as_tensor(input, beside=weight))
    shape = dimensions.integers("normalized_shape", normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ShapeError(f"shape {x.shape} does not end in {shape}")
    scale, shift = (None if given is None else as_tensor(given, x) for given in (weight, bias))
    affine = [part for part in (scale, shift) if part is not None]
    if wrong := [part.shape for part in affine if part.shape != shape]:
        raise ShapeError(f"a weight or a bias of shape {wrong[0]} does not suit {shape}")
    axes, wide = tuple(range(-len(shape), 0)), in_single(x)
    centred = wide - wide.mean(axes, keepdims=True)
    eps = setting("eps", eps)
    y = centred * xp.sqrt((centred**2).mean(axes, keepdims=True) + eps) ** -1
    y = y if scale is None else y * scale
    y = y if shift is None else y + shift
    return y.astype(xp.result_type(x, *affine), copy=False)


def dropout(input: Operand, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """If `training`, zero each element with probability `p`, and divide the rest by `1 - p`.

    The draws come from the global state of `fartensor.random`, on the device of `input`.
    """
    p = setting("p", p)
    check_probability(p)
    if not (training and p):
        return as_tensor(input)
    scale = 1 / (1 - p) if p < 1 else 0.0
    return applied(lambda x: xp.where(uniform_like(x) < p, 0, x * scale), input, inplace)


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ArgumentError(f"a probability must be from 0 to 1, not {p}")


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise OutOfRangeError(f"padding_idx={padding_idx} is not one of {rows} rows")
    return padding_idx % rows


def as_indices(given: Operand, beside: Tensor, length: int, ignored: int | None = None) -> Tensor:
    """Indices of which a negative one is out of range, and does not count from the end.

    Those on the host are checked now. In a tensor, one below zero becomes `length`.
    """
    x = as_tensor(given, beside)
    if x.dtype.kind not in "iu":
        raise DTypeError(f"indices must be integers, not {x.dtype}; convert them with astype")
    x = x.astype(index_dtype(x), copy=False)
    if isinstance(given, np.ndarray):
        outside = given[((given < 0) | (given >= length)) & (given != ignored)]
        if outside.size:
            raise OutOfRangeError(f"index {outside[0]} is not from 0 to {length - 1}")
        return x
    return xp.where(x < 0 if ignored is None else (x < 0) & (x != ignored), length, x)
