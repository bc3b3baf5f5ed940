"""Ops that are made of other ATen ops: by PyTorch's own decompositions, or by ours."""

from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.nn import functional as F

from fartensor._numpy.conditions import provided
from fartensor.torch._table import TABLE, computes, differentiated, kernel, named
from fartensor.torch._tensors import unwrap
from fartensor_protos.errors import ArgumentError

_DECOMPOSED = """
    _addmm_activation _batch_norm_with_update _prelu_kernel _prelu_kernel_backward addr
    batch_norm_backward binary_cross_entropy_backward channel_shuffle col2im
    elu elu_backward frac glu glu_backward hardshrink hardsigmoid hardsigmoid_backward hardswish
    hardswish_backward heaviside huber_loss huber_loss_backward im2col isneginf isposinf
    linalg_cross log_sigmoid_backward log_sigmoid_forward logaddexp2 logit logit_backward
    max_unpool2d max_unpool3d mish mish_backward.default mse_loss mse_loss_backward mvlgamma
    nan_to_num pixel_shuffle pixel_unshuffle renorm sinc smooth_l1_loss smooth_l1_loss_backward
    softplus softplus_backward softshrink special_entr special_xlog1py trace tril_indices
    triu_indices unfold_backward xlogy.Tensor
"""
# These have no decomposition for their gradients.
_DIFFERENTIATED = "grid_sampler_2d multi_margin_loss multilabel_margin_loss_forward"

_IMPOSSIBLE = -1e30  # A logarithm of 0 from which no gradient is NaN.
_SUM, _MEAN = 0, 1  # Of the modes of `embedding_bag`.

TABLE.computed |= {op: decomposition_table[op] for op in named(_DECOMPOSED)}
TABLE.differentiated |= {op: decomposition_table[op] for op in named(_DIFFERENTIATED)}


@differentiated("_weight_norm_interface")
def _weight_norm(v: torch.Tensor, g: torch.Tensor, dim: int = 0) -> Any:
    norms = torch.norm_except_dim(v, 2, dim)
    return v * (g / norms), norms


@differentiated("_cdist_forward")
def _cdist(a: torch.Tensor, b: torch.Tensor, p: float, mode: int | None) -> Any:
    if p == 2 and (mode == 1 or (not mode and max(a.shape[-2], b.shape[-2]) > 25)):
        return torch._euclidean_dist(a, b)
    differences = a[..., :, None, :] - b[..., None, :, :]
    return torch.linalg.vector_norm(differences, p, -1) if a.shape[-1] else differences.sum(-1)


@differentiated("_pdist_forward")
def _pdist(x: torch.Tensor, p: float = 2) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return _cdist(x[first, None], x[second, None], p, 2)[:, 0, 0]


@differentiated("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    table: Any,
    indices: Any,
    offsets: Any,
    by_count: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Any = None,
    has_end: bool = False,
    padding: int = -1,
) -> Any:
    count, indices = len(offsets) - has_end, indices.long()
    rows = F.embedding(indices, table, scale_grad_by_freq=by_count, sparse=sparse)
    rows = rows.float() if rows.itemsize == 2 else rows
    rows = rows if weights is None else rows * weights[:, None]
    bags = torch.bucketize(torch.arange(len(indices), device=table.device), offsets, right=True) - 1
    # What is in no bag goes into one more, which is dropped.
    into = bags.masked_fill((indices == padding) | (bags < 0), count)
    sizes = into.new_zeros(count + 1).index_add(0, into, torch.ones_like(into))
    totals = rows.new_zeros(count + 1, table.shape[1])
    chosen = sizes[:count].clone()
    if mode in (_SUM, _MEAN):
        totals = totals.index_add(0, into, rows)
        totals = totals / sizes.clamp(min=1)[:, None] if mode == _MEAN else totals
    elif len(indices):
        spread, places = into[:, None].expand_as(rows), torch.arange(len(rows), device=rows.device)
        peaks = totals.scatter_reduce(0, spread, rows.detach(), "amax", include_self=False)
        bids = places[:, None].where((rows == peaks[into]) | rows.isnan(), len(rows) - 1)
        first = torch.zeros_like(totals, dtype=torch.int64)
        first = first.scatter_reduce(0, spread, bids, "amin", include_self=False)
        totals, chosen = rows.gather(0, first).where(sizes[:, None] > 0, 0), indices[first[:count]]
    return totals[:count].to(table.dtype, copy=True), bags, sizes[:count].clone(), chosen


@computes("rrelu_with_noise")
def _rrelu(
    x: Any,
    noise: Any,
    low: float = 1 / 8,
    high: float = 1 / 3,
    training: bool = False,
    generator: Any = None,
) -> Any:
    if not training:
        return F.leaky_relu(x, (low + high) / 2)
    return x * noise.uniform_(low, high, generator=generator).masked_fill_(x > 0, 1)


@computes("nonzero_static")
def _nonzero_static(x: torch.Tensor, *, size: int, fill_value: int = -1) -> Any:
    found = x.nonzero()[:size]
    return torch.cat([found, found.new_full((size - len(found), x.ndim), fill_value)])


@computes("linalg_householder_product")
def _householder_product(x: torch.Tensor, scales: torch.Tensor) -> Any:
    q = torch.eye(*x.shape[-2:], dtype=x.dtype, device=x.device).expand_as(x)
    for at, v in reversed(list(enumerate((x.tril(-1) + q).split(1, -1)[: scales.shape[-1]]))):
        q = q - scales[..., at, None, None] * v @ (v.mH @ q)
    return q.contiguous()


@differentiated("_ctc_loss.default")
def _ctc_loss(
    scores: Any,
    targets: Any,
    lengths: list[int],
    counts: list[int],
    blank: int = 0,
    zeroes: bool = False,
) -> Any:
    """The forward recursion over the labels with blanks between them, a step for each frame."""
    device, most = scores.device, max(counts, default=0)
    targets = targets.to(device, torch.int64)
    rows = (
        targets.split(counts)
        if targets.ndim == 1
        else [x[:n] for x, n in zip(targets, counts, strict=True)]
    )
    labels = targets.new_full((len(counts), 2 * most + 1), blank)
    for own, row in zip(labels, rows, strict=True):
        own[1 : 2 * len(row) : 2] = row
    may_skip = labels != F.pad(labels, (2, 0), value=blank)[:, :-2]
    # PyTorch's gradient is that of a loss which has a log_softmax of its own. This adds it.
    shares = scores.double().exp().sum(-1, keepdim=True)
    emitted = scores.double().gather(2, labels.expand(len(scores), -1, -1)) - (
        shares - shares.detach()
    )
    frames, ends = (torch.tensor(x, device=device)[:, None] for x in (lengths, counts))
    totals = F.pad(emitted.new_zeros(len(counts), 1), (0, 2 * most), value=_IMPOSSIBLE)
    for frame, step in enumerate(emitted.clamp(min=_IMPOSSIBLE)[: max(lengths, default=0)]):
        before = F.pad(totals, (2, 0), value=_IMPOSSIBLE)
        ways = torch.stack([totals, before[:, 1:-1], before[:, :-2].where(may_skip, _IMPOSSIBLE)])
        totals = (ways.logsumexp(0) + step).where(frame < frames, totals)
    last = F.pad(totals, (1, 0), value=_IMPOSSIBLE).gather(
        1, torch.cat([2 * ends, 2 * ends + 1], 1)
    )
    losses = -last.logsumexp(1)
    return losses.where(losses < -_IMPOSSIBLE / 2, torch.inf).to(scores.dtype), totals.detach()


@differentiated("_ctc_loss.Tensor")
def _ctc_loss_of_tensors(scores: Any, targets: Any, lengths: Any, counts: Any, *rest: Any) -> Any:
    return _ctc_loss(scores, targets, lengths.tolist(), counts.tolist(), *rest)


@computes("binary_cross_entropy")
def _binary_cross_entropy(x: Any, target: Any, *rest: Any) -> Any:
    """PyTorch's decomposition lacks its kernel's check, and would take a mask of 0 and 255."""
    loss = decomposition_table[torch.ops.aten.binary_cross_entropy.default](x, target, *rest)
    holds = (x >= 0) & (x <= 1) & (target >= 0) & (target <= 1)
    error = ArgumentError("all elements of input and target should be between 0 and 1")
    return provided(unwrap(holds), unwrap(loss), error)


@kernel("embedding_renorm_")
def _embedding_renorm(table: Any, indices: Any, most: float, p: float) -> Any:
    rows = table[indices := indices.reshape(-1)]
    norms = torch.linalg.vector_norm(rows, p, 1, keepdim=True)
    return table.index_put_((indices,), rows.where(norms <= most, rows * (most / (norms + 1e-7))))
