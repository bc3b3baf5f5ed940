"""`torch.autocast("fartensor")`, with the choices that PyTorch makes for CUDA."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch._ops import OpOverload

from fartensor.torch._release import NAME
from fartensor.torch._table import has_kernel, overloads_of

_IN_HALVES = """
    _convolution _thnn_fused_gru_cell _thnn_fused_lstm_cell addbmm addmm addmv addr baddbmm bmm
    chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution einsum gru_cell linalg_multi_dot linalg_vecdot linear lstm_cell matmul mm mv prelu
    rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention
"""
_IN_SINGLES = """
    _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d acos asin binary_cross_entropy
    binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity cumprod
    cumsum dist erfinv exp expm1 frobenius_norm group_norm hinge_embedding_loss huber_loss kl_div
    l1_loss layer_norm linalg_matrix_norm linalg_vector_norm log log10 log1p log2 log_softmax
    logsumexp margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss
    native_layer_norm nll_loss nll_loss2d norm nuclear_norm pdist poisson_nll_loss pow prod
    reciprocal renorm rms_norm rsqrt sinh smooth_l1_loss soft_margin_loss softmax softplus sum tan
    triplet_margin_loss upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d
    upsample_nearest2d upsample_nearest3d upsample_trilinear3d
"""
_IN_THE_WIDEST = """
    addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot
"""

_KEY = "AutocastPrivateUse1"
_KEYS = DispatchKeySet(DispatchKey.AutocastPrivateUse1)
_CONVERTED = (torch.float16, torch.bfloat16, torch.float32)

_aten, _everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")

_Policy = Callable[[tuple[Any, ...]], torch.dtype]


def install() -> None:
    policies: dict[str, _Policy] = {
        _IN_HALVES: lambda args: torch.get_autocast_dtype(NAME),
        _IN_SINGLES: lambda args: torch.float32,
        _IN_THE_WIDEST: _widest,
    }
    _everything.fallback(torch.library.fallthrough_kernel, _KEY)
    for names, policy in policies.items():
        for name in names.split():
            for op in overloads_of(name):
                if has_kernel(op, "AutocastCUDA"):
                    _aten.impl(op, partial(_run, op, policy), _KEY)


def _run(op: OpOverload, policy: _Policy, *args: Any, **kwargs: Any) -> Any:
    dtype = policy(args)
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        return op(*_cast(args, dtype), **{name: _cast(x, dtype) for name, x in kwargs.items()})


def _widest(args: tuple[Any, ...]) -> torch.dtype:
    dtypes = [x.dtype for x in args if _is_converted(x)]
    return reduce(torch.promote_types, dtypes, torch.get_autocast_dtype(NAME))


def _is_converted(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.dtype in _CONVERTED and not x.is_cpu


def _cast(x: Any, dtype: torch.dtype) -> Any:
    if isinstance(x, list | tuple):
        return [_cast(item, dtype) for item in x]
    return x.to(dtype) if _is_converted(x) else x
