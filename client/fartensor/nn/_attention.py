"""`MultiheadAttention`."""

from __future__ import annotations

from math import inf, sqrt

from numpy.typing import DTypeLike

from fartensor import _numpy as xp
from fartensor._core import recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._link.sites import known_as
from fartensor._numpy.creation import DeviceLike
from fartensor.nn import functional as F
from fartensor.nn._layers import Linear
from fartensor.nn._module import Module
from fartensor.nn._weights import blank, fill_normal, fill_uniform
from fartensor.nn.functional._attention import attend, checked_mask
from fartensor.nn.functional._layers import check_probability
from fartensor_protos.dtypes import widened
from fartensor_protos.errors import ArgumentError, ShapeError


class MultiheadAttention(Module):
    """Attention by several heads, each over its own projection of the queries, keys and values.

    Those are `(length, batch, features)`; with `batch_first`, `(batch, length, features)`; or
    `(length, features)`.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ArgumentError(f"{num_heads} heads cannot share embed_dim={embed_dim}")
        check_probability(dropout)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if n is None else n for n in (kdim, vdim))
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def weight(wanted: bool, *shape: int) -> Tensor | None:
            return blank(shape, device, dtype) if wanted else None

        packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = weight(packed, 3 * embed_dim, embed_dim)
        self.q_proj_weight = weight(not packed, embed_dim, embed_dim)
        self.k_proj_weight = weight(not packed, embed_dim, self.kdim)
        self.v_proj_weight = weight(not packed, embed_dim, self.vdim)
        for x in self.parameters():
            fill_uniform(x, sqrt(6 / sum(x.shape)))  # Glorot's.
        self.in_proj_bias = weight(bias, 3 * embed_dim)
        self.bias_k, self.bias_v = (weight(add_bias_kv, 1, 1, embed_dim) for _ in "kv")
        for extra in (self.bias_k, self.bias_v):
            if extra is not None:
                fill_normal(extra, embed_dim**-0.5)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            self.out_proj.bias.detach().zero_()

    @known_as("MultiheadAttention")
    def forward(
        self,
        query: Operand,
        key: Operand,
        value: Operand,
        key_padding_mask: Operand | None = None,
        need_weights: bool = True,
        attn_mask: Operand | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, shaped like `query`, and the weights that each query gave to the keys.

        A mask is added to the scores, or is true where attention is *not* allowed.
        `key_padding_mask` is `(batch, keys)`. `attn_mask` is `(queries, keys)`, or one of those for
        each head of each batch; without it, `is_causal` hides from each query the keys after it.
        """
        given = recorder.as_tensors(self.out_proj.weight, query, key, value)[1:]
        batched = given[0].ndim == 3
        q, k, v = self._projected(self._batch_first(given))
        bias = self._bias(q, k.shape[1], key_padding_mask, attn_mask, is_causal)
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        if bias is not None and bias.shape[-1] < k.shape[1]:
            added = xp.zeros_like(bias, shape=(*bias.shape[:-1], k.shape[1] - bias.shape[-1]))
            bias = xp.concat([bias, added], -1)

        dropout = self.dropout if self.training else 0.0
        output, weights = attend(
            self._heads(q), self._heads(k), self._heads(v), bias, dropout, None
        )
        output = self.out_proj(output.swapaxes(1, 2).reshape(q.shape))
        output = output[0] if not batched else output if self.batch_first else output.swapaxes(0, 1)
        if not need_weights:
            return output, None
        weights = (weights.mean(1) if average_attn_weights else weights).astype(
            output.dtype, copy=False
        )
        return output, weights if batched else weights[0]

    def _batch_first(self, given: list[Tensor]) -> list[Tensor]:
        if {x.ndim for x in given} in ({2}, {3}):
            q, k, v = (
                x[None] if x.ndim == 2 else x if self.batch_first else x.swapaxes(0, 1)
                for x in given
            )
            if len(q) == len(k) and k.shape[:2] == v.shape[:2]:
                return [q, k, v]
        shapes = ", ".join(str(x.shape) for x in given)
        raise ShapeError(
            f"shapes {shapes} are not those of queries, keys and values of one batch "
            f"(batch_first is {self.batch_first})"
        )

    def _projected(self, inputs: list[Tensor]) -> list[Tensor]:
        apart = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        packed = self.in_proj_weight
        weights = [x for x in apart if x is not None] if packed is None else xp.split(packed, 3)
        biases = [None] * 3 if self.in_proj_bias is None else xp.split(self.in_proj_bias, 3)
        return list(map(F.linear, inputs, weights, biases))

    def _bias(
        self, q: Tensor, keys: int, padding: Operand | None, mask: Operand | None, causal: bool
    ) -> Tensor | None:
        """What the masks add to scores of shape `(batch, heads, queries, keys)`."""
        batch, queries, _ = q.shape

        def additive(name: str, given: Operand, *shapes: tuple[int, ...]) -> Tensor:
            x = checked_mask(given, q)
            if x.shape not in shapes:
                raise ShapeError(f"{name} has shape {x.shape}, not {shapes[0]}")
            return (xp.where(x, -inf, 0) if x.dtype == bool else x).astype(
                widened(q.dtype), copy=False
            )

        bias = None
        if mask is None and causal:
            mask = xp.arange(queries, device=q.device)[:, None] < xp.arange(keys, device=q.device)
        if mask is not None:
            each = (queries, keys)
            bias = additive("attn_mask", mask, each, (batch * self.num_heads, *each))
            bias = bias if bias.ndim == 2 else bias.reshape(batch, self.num_heads, *each)
        if padding is not None:
            shapes = [(batch, keys), (keys,)] if batch == 1 else [(batch, keys)]
            hidden = additive("key_padding_mask", padding, *shapes).reshape(batch, 1, 1, keys)
            bias = hidden if bias is None else bias + hidden
        return bias

    def _extended(self, x: Tensor, learnt: Tensor | None) -> Tensor:
        """Keys or values, followed by those of `add_bias_kv` and `add_zero_attn`."""
        shape = (len(x), 1, self.embed_dim)
        more = [] if learnt is None else [xp.broadcast_to(learnt, shape)]
        more += [xp.zeros_like(x, shape=shape)] if self.add_zero_attn else []
        return xp.concat([x, *more], 1) if more else x

    def _heads(self, x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:2], self.num_heads, self.head_dim).swapaxes(1, 2)
