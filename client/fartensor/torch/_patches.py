"""The few things that PyTorch gives a device no way to register."""

import os
import sys
from typing import Any

import torch
from torch import _tensor_str

from fartensor.torch._device_module import synchronize
from fartensor.torch._places import device_at
from fartensor.torch._release import NAME
from fartensor.torch._tensors import Block, new_storage

_new_storage, _elements_as_text = torch.UntypedStorage.__new__, _tensor_str._tensor_str
_aten = torch.library.Library("aten", "IMPL")


def install() -> None:
    torch.UntypedStorage.__new__ = staticmethod(_storage)
    _tensor_str._tensor_str = _as_text
    # Once there is a device from outside, PyTorch asks it for all pinned memory.
    _aten.impl("_pin_memory", lambda x, device=None: x.clone(), "CPU")
    torch._C._accelerator_synchronizeDevice = synchronize
    # `DataParallel` would move any model here, and then fail. Without a device it passes calls on.
    parallel: Any = sys.modules["torch.nn.parallel.data_parallel"]
    available = parallel._get_available_device_type
    parallel._get_available_device_type = lambda: None if available() == NAME else available()
    # Transformers would look for compiled layers in `train()`, and raise for a device not its own.
    os.environ.setdefault("USE_HUB_KERNELS", "0")


def _storage(cls: Any, *args: Any, **kwargs: Any) -> Any:
    """`torch.load` and `deepcopy` ask an allocator, which only C++ can register."""
    device = kwargs.get("device")
    if not isinstance(device, str | torch.device) or torch.device(device).type != NAME:
        return _new_storage(cls, *args, **kwargs)
    if args and not isinstance(args[0], int):
        return torch.tensor(args[0], dtype=torch.uint8, device=device).untyped_storage()
    index = torch.device(device).index or 0
    return new_storage(Block(device_at(index), args[0] if args else 0), index)


def _as_text(self: torch.Tensor, indent: int) -> Any:
    """PyTorch would read the elements one by one. This fetches those that are shown, at once."""
    if self.device.type != NAME:
        return _elements_as_text(self, indent)
    options, shown = _tensor_str.PRINT_OPTS, self.detach()
    if self.numel() <= options.threshold:
        return _elements_as_text(shown.cpu(), indent)
    edge = options.edgeitems
    for axis, length in enumerate(self.shape):
        if length > 2 * edge:  # One more is kept, in whose place come the dots.
            ends = shown.narrow(axis, 0, edge + 1), shown.narrow(axis, length - edge, edge)
            shown = torch.cat(ends, axis)
    shown = shown.cpu()
    with _tensor_str.printoptions(threshold=0):
        return _elements_as_text(shown, indent)
