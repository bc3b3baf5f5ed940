"""Scaled dot-product attention."""

from __future__ import annotations

from math import inf

from fartensor import _numpy as xp
from fartensor._core.recorder import as_tensor, as_tensors
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy.precision import in_single
from fartensor.nn.functional._layers import dropout
from fartensor.nn.functional._settings import setting
from fartensor_protos.dtypes import kind
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError
from fartensor_protos.ops.arguments import broadcasts_to


def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale) @ value`, where each is `(..., length, features)`.

    `scale` is by default `1 / sqrt(features)`. `attn_mask` is added to the scores, or is true where
    attention is allowed. With `is_causal`, query `i` sees the keys up to `i`. A query that may see
    no key gives zeros.
    """
    q, k, v = as_tensors(query, key, value)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ShapeError(
            f"shapes {q.shape}, {k.shape} and {v.shape} are not those of queries, keys and values"
        )
    mask = None if attn_mask is None else checked_mask(attn_mask, q)
    if is_causal:
        if mask is not None:
            raise ArgumentError("give attn_mask or is_causal=True, not both")
        queries, keys = (xp.arange(x.shape[-2], device=q.device) for x in (q, k))
        mask = queries[:, None] >= keys
    return attend(q, k, v, mask, dropout_p, scale)[0]


def attend(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout_p: float, scale: float | None
) -> tuple[Tensor, Tensor]:
    """The output, and the weights. Those of halves are left in float32."""
    weights = _weights(in_single(q), in_single(k), mask, dropout_p, scale)
    output, dtype = weights @ in_single(v), xp.result_type(q, k, v)
    return output.astype(dtype, copy=False) if kind(dtype) == "f" else output, weights


def _weights(
    q: Tensor, k: Tensor, mask: Tensor | None, dropout_p: float, scale: float | None
) -> Tensor:
    scale = max(q.shape[-1], 1) ** -0.5 if scale is None else setting("scale", scale)
    scores = (q * scale) @ k.mT
    if mask is None:
        return dropout(xp.softmax(scores), dropout_p)
    if not broadcasts_to(mask.shape, scores.shape):
        raise ShapeError(
            f"a mask of shape {mask.shape} does not suit scores of shape {scores.shape}"
        )
    if mask.dtype == bool:
        allowed, scores = mask, xp.where(mask, scores, -inf)
    else:
        mask = mask.astype(scores.dtype, copy=False)
        allowed, scores = mask != -inf, scores + mask
    sees = xp.atleast_1d(allowed).any(-1, keepdims=True)
    return dropout(xp.where(sees, xp.softmax(xp.where(sees, scores, 0)), 0), dropout_p)


def checked_mask(mask: Operand, beside: Tensor) -> Tensor:
    x = as_tensor(mask, beside)
    if kind(x.dtype) not in "bf":
        raise DTypeError(f"a mask is of bools or floats, not {x.dtype}; use astype(bool)")
    return x
