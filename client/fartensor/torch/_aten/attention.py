"""Attention, and the fused layers that `torch.nn` takes any device from outside to have."""

from math import inf
from typing import Any

import torch
from torch.nn import functional as F

from fartensor._core.recorder import apply
from fartensor._core.tensor import Tensor
from fartensor.torch._table import computes, differentiated, lowered, lowers
from fartensor_protos.commands import Params
from fartensor_protos.errors import ArgumentError

_aten = torch.ops.aten


@differentiated("scaled_dot_product_attention.default")
def _attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Our op, unless the scores are needed: for dropout, or for the gradient of the mask.

    PyTorch's op for the CPU stands for ours, because autograd knows its gradient.
    """
    if enable_gqa and q.ndim > 2:
        k, v = (_with_heads(x, q.shape[-3]) for x in (k, v))
    if causal and mask is not None:
        raise ArgumentError("give attn_mask or is_causal=True, not both")
    learns_mask = mask is not None and mask.requires_grad and torch.is_grad_enabled()
    is_plain = q.shape[:-2] == k.shape[:-2] == v.shape[:-2] and q.ndim in (3, 4)
    is_wanted = torch.backends.cuda.flash_sdp_enabled()  # `sdpa_kernel(MATH)` turns it off.
    if is_plain and is_wanted and k.numel() and v.numel() and not (dropout_p or learns_mask):
        if q.ndim == 3:
            return _attention(q[None], k[None], v[None], mask, 0.0, causal, scale=scale)[
                0
            ].contiguous()
        fused = _aten._scaled_dot_product_flash_attention_for_cpu
        return fused(
            q, k, v, 0.0, causal, attn_mask=None if mask is None else mask.detach(), scale=scale
        )[0]
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=q.dtype).masked_fill(~mask, -inf)
    return _aten._scaled_dot_product_attention_math(q, k, v, mask, dropout_p, causal, scale=scale)[
        0
    ]


def _with_heads(x: torch.Tensor, heads: int) -> torch.Tensor:
    return x if x.shape[-3] == heads else x.repeat_interleave(heads // x.shape[-3], -3)


def _attend(
    op: str,
    operands: list[Tensor],
    q: Tensor,
    dropout_p: float,
    causal: bool,
    mask: Any,
    scale: Any,
) -> list[Tensor]:
    if dropout_p:
        raise ArgumentError("this form of attention has no dropout")
    masks = [] if mask is None else [mask[(None,) * (4 - mask.ndim)]]
    params: Params = (("scale", q.shape[3] ** -0.5 if scale is None else scale), ("causal", causal))
    more: list[Tensor] = []
    return [apply(op, operands + masks, params, more=more, arranged=True), *more]


def _by_length(*tensors: Tensor) -> list[Tensor]:
    """From (batch, heads, length, features) to the order of our op, or back."""
    return [x.swapaxes(1, 2) for x in tensors]


def _like_queries(q: torch.Tensor, *_: Any) -> tuple[int, ...]:
    return (0, 2, 1, 3) if q.stride(1) < q.stride(2) else ()


@lowers("_scaled_dot_product_flash_attention_for_cpu", layout=_like_queries)
def _fused(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    p: float = 0.0,
    causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    out, total = _attend("nn.attention", _by_length(q, k, v), q, p, causal, attn_mask, scale)
    return *_by_length(out), total


@computes("_scaled_dot_product_flash_attention_for_cpu_backward")
def _fused_backward(*args: Any, attn_mask: Any = None, scale: Any = None) -> Any:
    """All three keep the layout of our op, which is the one that their projections have."""
    (g, q, k, v, out, total, p, causal, mask), _ = lowered((*args, attn_mask), {}, [])
    operands = [*_by_length(g, out), total, *_by_length(q, k, v)]
    return tuple(_by_length(*_attend("nn.attention_backward", operands, q, p, causal, mask, scale)))


@computes("_native_multi_head_attention")
def _multi_head(
    q: Any,
    k: Any,
    v: Any,
    width: int,
    heads: int,
    w_in: Any,
    b_in: Any,
    w_out: Any,
    b_out: Any,
    mask: Any = None,
    needs_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> Any:
    q, k, v = (
        F.linear(x, w, b).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, w, b in zip((q, k, v), w_in.chunk(3), b_in.chunk(3), strict=True)
    )
    if mask is not None:  # Any value but 0 forbids. A mask of type 1 is of each batch's keys.
        mask = (mask[:, None, None] if mask_type == 1 else mask) == 0
    weights = None
    if needs_weights:
        scores = q @ k.mT * q.shape[-1] ** -0.5
        weights = (scores if mask is None else scores.masked_fill(~mask, -inf)).softmax(-1)
    out = _attention(q, k, v, mask) if weights is None else weights @ v
    out = F.linear(out.transpose(1, 2).flatten(2), w_out, b_out)
    return out, weights.mean(1) if weights is not None and averages else weights


@computes("_transformer_encoder_layer_fwd")
def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    w_in, b_in, w_out, b_out, has_gelu, norm_first, eps = rest[:7]
    norms, dense = (rest[7:9], rest[9:11]), rest[11:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(y: Any) -> Any:
        how = w_in, b_in, w_out, b_out, mask, False, False, mask_type
        return _multi_head(y, y, y, width, heads, *how)[0]

    def feed(y: Any) -> Any:
        return F.linear((F.gelu if has_gelu else F.relu)(F.linear(y, *dense[:2])), *dense[2:])

    for block, norm in zip((attend, feed), norms, strict=True):
        if norm_first:
            x = x + block(F.layer_norm(x, (width,), *norm, eps))
        else:
            x = F.layer_norm(x + block(x), (width,), *norm, eps)
    return x


@computes("_nested_tensor_from_mask_left_aligned")
def _can_nest(x: torch.Tensor, mask: torch.Tensor) -> bool:
    """`TransformerEncoder` asks whether it may use nested tensors, which the device lacks."""
    return False


def _biased(gates: Any, bias: Any) -> Any:
    return gates if bias is None else gates + bias


@differentiated("_thnn_fused_lstm_cell")
def _lstm_cell(
    given: Any, hidden: Any, cell: Any, bias: Any = None, hidden_bias: Any = None
) -> Any:
    gates = _biased(given, bias) + _biased(hidden, hidden_bias)
    admit, forget, new, show = gates.chunk(4, -1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell, gates


@differentiated("_thnn_fused_gru_cell")
def _gru_cell(
    given: Any, hidden: Any, state: Any, bias: Any = None, hidden_bias: Any = None
) -> Any:
    x, h = _biased(given, bias).chunk(3, -1), _biased(hidden, hidden_bias).chunk(3, -1)
    new = (x[2] + (x[0] + h[0]).sigmoid() * h[2]).tanh()
    return new + (x[1] + h[1]).sigmoid() * (state - new), new
