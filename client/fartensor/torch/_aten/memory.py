"""Allocation, views, copies and reads."""

from functools import partial
from math import prod
from typing import Any

import torch
from torch._C import DispatchKey

from fartensor import _numpy as xp
from fartensor._core import recorder
from fartensor._core.prepare import params_of
from fartensor._core.restriding import restrided, whole_of
from fartensor._core.tensor import Tensor
from fartensor.torch._places import device_at, ours
from fartensor.torch._promotion import as_number, check_fits
from fartensor.torch._recall import recalled, remember
from fartensor.torch._table import TABLE, differentiated, has_kernel, kernel, mutates, named
from fartensor.torch._tensors import Block, block_of, new_storage, over, store, unwrap
from fartensor.torch._transfers import download, upload
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.errors import ShapeError, UnsupportedError
from fartensor_protos.ops.arguments import broadcasts_to
from fartensor_protos.spec import Layout, Shape, Spec

_aten = torch.ops.aten

# The CPU's kernels for these touch no element.
for _op in named("""
    _reshape_alias as_strided is_set_to set_.source_Storage set_.source_Storage_storage_offset
    set_.source_Tensor unfold view.default view_as_complex view_as_real
"""):
    assert has_kernel(_op, "CPU"), _op
    TABLE.kernels[_op] = partial(_op._op_dk, DispatchKey.CPU)


@differentiated("_has_compatible_shallow_copy_type.default")
def _can_take_data(x: torch.Tensor, other: torch.Tensor) -> bool:
    """So `Module.to` moves each parameter in place, which keeps those that are tied so."""
    return all(y.layout == torch.strided and not (y.is_meta or y.is_quantized) for y in (x, other))


def _reach(shape: Shape, strides: Shape) -> int:
    """The elements that a storage needs."""
    if min(shape, default=0) < 0:
        raise ShapeError(f"shape {tuple(shape)} has a negative length")
    return 0 if 0 in shape else 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))


def _dense(shape: Shape, memory_format: torch.memory_format | None) -> Shape:
    if memory_format in (None, torch.contiguous_format):
        return tuple([prod([max(n, 1) for n in shape[at + 1 :]]) for at in range(len(shape))])
    return tuple(torch.empty(shape, device="meta", memory_format=memory_format).stride())


@kernel("empty_strided")
def _empty_strided(
    shape: Shape, strides: Shape, *, dtype: Any = None, device: Any, layout: Any = None, **_: Any
) -> torch.Tensor:
    if layout not in (None, torch.strided):
        raise UnsupportedError(f"the device has no tensors of layout {layout}")
    dtype, index = dtype or torch.get_default_dtype(), device.index or 0
    block = Block(device_at(index), _reach(shape, strides) * ours(dtype).itemsize)
    return over(block, index, dtype, shape, strides)


@kernel("empty.memory_format")
def _empty(shape: Shape, *, memory_format: Any = None, **options: Any) -> torch.Tensor:
    return _empty_strided(shape, _dense(shape, memory_format), **options)


@kernel("_efficientzerotensor")
def _zeros(shape: Shape, **options: Any) -> torch.Tensor:
    return _empty(shape, **options).zero_()


@kernel("set_.default")
def _clear(x: torch.Tensor) -> torch.Tensor:
    return x.set_(x.new_empty(0))


@kernel("resize_")
def _resize(x: torch.Tensor, shape: Shape, *, memory_format: Any = None) -> torch.Tensor:
    if x.shape == tuple(shape) and memory_format is None:
        return x
    storage, offset, strides = x.untyped_storage(), x.storage_offset(), _dense(shape, memory_format)
    needed = (offset + _reach(shape, strides)) * x.itemsize
    if needed > storage.nbytes():
        # A storage of PyTorch's cannot grow. Its block does, so its other views still follow.
        _grow(block := block_of(storage), needed)
        storage = new_storage(block, x.get_device())
    _aten.set_.source_Storage_storage_offset._op_dk(
        DispatchKey.CPU, x, storage, offset, shape, strides
    )
    return x


def _grow(block: Block, nbytes: int) -> None:
    if nbytes <= block.nbytes:
        return
    if block.nbytes and (block.whole is not None or block.compute):
        spec = Spec((block.nbytes,), DTYPES["uint8"])
        larger = xp.zeros(nbytes, spec.dtype, device=block.device)
        larger[: block.nbytes] = restrided(block.filled(spec), spec, Layout((1,), 0))
        block.whole = whole_of(larger)
    else:
        block.whole = block.compute = None
    block.nbytes = nbytes


@kernel("copy_")
def _copy(target: torch.Tensor, source: Any, non_blocking: bool = False) -> torch.Tensor:
    if not isinstance(source, torch.Tensor):
        return _fill(target, source)
    if not broadcasts_to(source.shape, target.shape):
        raise ShapeError(f"cannot copy shape {tuple(source.shape)} into {tuple(target.shape)}")
    if target.is_cpu:
        download(unwrap(source), target)
        return target
    device, known = block_of(target.untyped_storage()).device, recalled(source)
    if source.is_cpu:
        is_exact = target.dtype == source.dtype or target.itemsize > source.itemsize
        store(target, upload(source if is_exact else source.to(target.dtype), device), True)
    else:
        x = unwrap(source)
        store(target, recorder.to(x, device), x.device is not device)
    remember(target, known)
    return target


@kernel("_to_copy")
def _to_copy(x: torch.Tensor, *, non_blocking: bool = False, **options: Any) -> Any:
    """Without `non_blocking`, for which PyTorch would want pinned memory."""
    x = x.data if torch.nn.parameter.is_lazy(x) else x
    return _aten._to_copy.default._op_dk(DispatchKey.CompositeExplicitAutograd, x, **options)


@kernel("conj_physical.out conj_physical_.default")
def _conjugate_into(x: torch.Tensor, *, out: torch.Tensor | None = None) -> torch.Tensor:
    return _copy(x if out is None else _resize(out, x.shape), x.conj())


@kernel("fill_ zero_")
def _fill(x: torch.Tensor, value: Any = 0) -> torch.Tensor:
    if isinstance(value, torch.Tensor) and value.ndim:
        raise ShapeError(f"takes one value, not a tensor of shape {tuple(value.shape)}")
    once = x
    if 0 in x.stride():  # These two alone may write to a broadcast.
        shape = [n if step else min(n, 1) for n, step in zip(x.shape, x.stride(), strict=True)]
        once = x.as_strided(shape, x.stride())
    if isinstance(value, torch.Tensor) and not value.is_cpu:
        _copy(once, value)
        return x
    dtype, device = ours(x.dtype), block_of(x.untyped_storage()).device
    check_fits(value, dtype)
    number = as_number(value.item() if isinstance(value, torch.Tensor) else value, dtype)
    filled = recorder.apply(
        "full", (number,), params_of(shape=tuple(once.shape), dtype=dtype), device
    )
    store(once, filled, True)
    return x


@kernel("_local_scalar_dense")
def _item(x: torch.Tensor) -> Any:
    known = recalled(x)
    return (unwrap(x) if known is None else known).item()


@mutates("_assert_async")
def _assert(holds: Tensor, reason: str = "an assertion has failed") -> None:
    """The failure is raised by the next `synchronize`."""
    one_line = " ".join(reason.split())[:200]
    recorder.apply("require", (holds.astype(bool).all(),), params_of(reason=one_line))
