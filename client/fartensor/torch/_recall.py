"""Remembers small tensors of integers and bools that came from the host, and follows a few ops.

Models ask about their masks, as in `if mask.all()`, which would be a wait in every step. The ops
still run on the server. They are exact, so no value depends on what was remembered.
"""

from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload

from fartensor._core.tensor import storage_of
from fartensor.torch._tensors import block_of
from fartensor_protos.limits import MAX_RECALLED_ELEMENTS

FOLLOWED = frozenset(
    f"aten::{name}"
    for name in ("all", "any", "bitwise_not", "eq", "ge", "gt", "le", "lt", "ne", "sum")
)
_EXACT = frozenset({torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})


class _Memory(NamedTuple):
    version: int
    """Of our storage, which any write changes."""
    elements: torch.Tensor


def recalled(x: torch.Tensor) -> torch.Tensor | None:
    """The same tensor on the CPU, if that is known."""
    if x.dtype not in _EXACT or x.is_neg():
        return None
    if x.is_cpu:
        return x
    block = block_of(x.untyped_storage())
    memory: _Memory | None = block.memory
    if memory is None or block.whole is None or memory.version != storage_of(block.whole).version:
        return None
    if memory.elements.dtype != x.dtype or memory.elements.nbytes != block.nbytes:
        return None
    return memory.elements.as_strided(x.shape, x.stride(), x.storage_offset())


def remember(x: torch.Tensor, values: torch.Tensor | None) -> None:
    """`x` has just been given these values."""
    if values is None or x.dtype not in _EXACT or x.is_neg() or x.numel() > MAX_RECALLED_ELEMENTS:
        return
    block = block_of(x.untyped_storage())
    if block.whole is not None and x.nbytes == block.nbytes:
        elements = torch.empty(x.numel(), dtype=x.dtype, device="cpu")
        elements.as_strided(x.shape, x.stride()).copy_(values)
        block.memory = _Memory(storage_of(block.whole).version, elements)


def follow(op: OpOverload, result: torch.Tensor, args: Any, kwargs: dict[str, Any]) -> None:
    given = [recalled(x) if isinstance(x, torch.Tensor) else x for x in args]
    is_known = all(new is not None or old is None for new, old in zip(given, args, strict=True))
    if is_known and not any(isinstance(x, float | complex) for x in args):
        remember(result, op(*given, **kwargs))
