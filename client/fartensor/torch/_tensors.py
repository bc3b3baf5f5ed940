"""A tensor on the device is a plain `torch.Tensor`, whose storage has no memory but a `Block`.

So PyTorch works out every view itself, and an op sees whatever shape and strides its operand has.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch
from torch._C import DispatchKey

from fartensor._core import recorder, uploads
from fartensor._core.restriding import restrided, whole_of
from fartensor._core.session import Device
from fartensor._core.tensor import Tensor, layout_of, spec_of, storage_of
from fartensor._core.views import permuted
from fartensor._numpy.manipulation import broadcast_to
from fartensor.torch import _layouts
from fartensor.torch._places import theirs
from fartensor.torch._release import NAME
from fartensor_protos.dtypes import DTYPES, name_of
from fartensor_protos.errors import HandleError
from fartensor_protos.spec import Shape, Spec, Strides, contiguous, repeats_elements

# Libraries tell storages apart by their addresses. No process has memory at these.
_FIRST_ADDRESS, _ALIGNMENT = 1 << 60, 256

_aten = torch.ops.aten
_alias, _set = _aten._reshape_alias.default._op_dk, _aten.set_.source_Storage_storage_offset._op_dk
_next_address = _FIRST_ADDRESS
_lock = threading.RLock()


class Later(NamedTuple):
    """A result that is computed only if it is used, such as the indices of a pool."""

    device: Device
    spec: Spec
    compute: Callable[[], Tensor]
    """It must not read what may have been written since; a `copy()` moves no data."""


class Block:
    """The elements of a storage. One from `empty` gets them when it is first written or read."""

    __slots__ = ("__weakref__", "compute", "device", "memory", "nbytes", "whole")

    def __init__(
        self,
        device: Device,
        nbytes: int,
        whole: Tensor | None = None,
        compute: Callable[[], Tensor] | None = None,
    ) -> None:
        self.device, self.nbytes, self.whole, self.compute = device, nbytes, whole, compute
        self.memory: Any = None
        """What `_recall` knows of it."""

    def filled(self, like: Spec) -> Tensor:
        if self.whole is None:
            if self.compute:
                made = _layouts.laid_out(self.compute())
            else:
                count, odd = divmod(self.nbytes, like.dtype.itemsize)
                spec = Spec((self.nbytes,), DTYPES["uint8"]) if odd else Spec((count,), like.dtype)
                spec = like if like.nbytes == self.nbytes else spec
                made = uploads.blank(spec.shape, spec.dtype, self.device)
            self.whole, self.compute = whole_of(made), None
        return self.whole


_by_address = WeakValueDictionary[int, Block]()


def block_of(storage: Any) -> Block:
    """To pickle a storage, PyTorch makes another from its address."""
    block: Block | None = getattr(storage, "block", None) or _by_address.get(storage.data_ptr())
    if block is None:
        raise HandleError(f"this is not a whole storage on device {NAME}")
    return block


def new_storage(block: Block, index: int) -> torch.UntypedStorage:
    global _next_address
    with _lock:
        address = _next_address
        _next_address += block.nbytes - block.nbytes % _ALIGNMENT + _ALIGNMENT
    storage = torch._C._construct_storage_from_data_pointer(address, _device(index), block.nbytes)
    storage.block = _by_address[address] = block
    return storage


def over(
    block: Block, index: int, dtype: torch.dtype, shape: Shape, strides: Strides, offset: int = 0
) -> torch.Tensor:
    """A tensor with a new storage. The CPU's kernels for views touch no element."""
    # Autograd has a thread only for device 0, and that thread would not see a pinned session.
    torch._C._set_multithreading_enabled(False)
    model = _model(index, dtype, torch.is_inference_mode_enabled())
    blank, storage = _alias(DispatchKey.CPU, model, (0,), (1,)), new_storage(block, index)
    tensor: torch.Tensor = _set(DispatchKey.CPU, blank, storage, offset, shape, strides)
    return tensor


@cache
def _device(index: int) -> torch.device:
    return torch.device(NAME, index)


class _Wrapper(torch.Tensor):  # type: ignore[misc]
    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:
        return NotImplemented


@cache
def _model(index: int, dtype: torch.dtype, in_inference: bool) -> torch.Tensor:
    """From Python, only a subclass can be made with no kernel. This is a plain alias of one."""
    wrapper = torch.Tensor._make_wrapper_subclass(
        _Wrapper, (0,), dtype=dtype, device=_device(index)
    )
    with torch._C._DisableTorchDispatch():
        return torch.Tensor._make_subclass(torch.Tensor, wrapper)


def wrap(x: Tensor | Later, index: int) -> torch.Tensor:
    """A tensor that shows what `x` does, whose strides must not be negative."""
    if isinstance(x, Later):
        spec, layout, block = x.spec, None, Block(x.device, x.spec.nbytes, None, x.compute)
    else:
        spec, layout, whole = spec_of(x), layout_of(x), whole_of(x)
        block = Block(x.device, spec_of(whole).nbytes, whole)
    offset = layout.offset // spec.dtype.itemsize if layout else 0
    strides = _layouts.strides_for(spec, layout)
    return over(block, index, theirs(spec.dtype), spec.shape, strides, offset)


def view_of(tensor: torch.Tensor) -> Tensor:
    """Its elements as they are stored."""
    spec, layout = _layouts.view_for(
        tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
    )
    block = block_of(tensor.untyped_storage())
    whole = block.filled(spec) if block.whole is None else block.whole
    if spec == spec_of(whole) and layout == contiguous(spec):
        return whole
    return restrided(whole, spec, layout)


def unwrap(tensor: torch.Tensor) -> Tensor:
    """Its values."""
    return _with_bits(tensor, view_of(tensor))


def _with_bits(tensor: torch.Tensor, x: Tensor) -> Tensor:
    """PyTorch conjugates and negates lazily, and leaves that to some kernels."""
    x = recorder.apply("conj", (x,)) if tensor.is_conj() else x
    return recorder.apply("negative", (x,)) if tensor.is_neg() else x


def store(tensor: torch.Tensor, values: Tensor, is_spare: bool = False) -> None:
    """Write values that broadcast to it. If they are spare, a blank tensor may just take them."""
    block = block_of(tensor.untyped_storage())
    spec, layout = _layouts.view_for(
        tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
    )
    if values.device is not block.device:
        raise recorder.mixed(block.device, values.device)
    values = _with_bits(tensor, values)
    if block.whole is None and spec.nbytes == block.nbytes and not repeats_elements(spec, layout):
        order = _layouts.order_like(tensor)
        if not (is_spare and spec_of(values) == spec):
            spread = values if values.shape == spec.shape else broadcast_to(values, spec.shape)
            values = _converted(permuted(spread, order) if order else spread, spec)
            order = ()
        block.whole, block.compute = whole_of(_layouts.laid_out(values, order)), None
        return
    target = view_of(tensor)
    if storage_of(values) is not storage_of(target) or _place(values) != _place(target):
        recorder.apply("astype", (values,), (("dtype", name_of(spec.dtype)),), out=target)


def _place(x: Tensor) -> object:
    return spec_of(x), layout_of(x) or contiguous(spec_of(x))


def _converted(x: Tensor, like: Spec) -> Tensor:
    return recorder.converted(x, "C", None if x.dtype == like.dtype else like.dtype)
