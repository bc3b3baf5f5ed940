"""`torch.fartensor`, which is to the device what `torch.cuda` is to a GPU."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

import torch
from torch.utils import backend_registration

from fartensor._core import connections
from fartensor.torch._generator import get_rng_state, initial_seed, manual_seed, set_rng_state
from fartensor.torch._places import device_at
from fartensor.torch._release import NAME
from fartensor_protos.errors import DeviceError

__all__ = [
    "current_device", "device", "device_count", "empty_cache", "get_amp_supported_dtype",
    "get_device_name", "get_rng_state", "initial_seed", "is_available", "is_bf16_supported",
    "is_initialized", "manual_seed", "manual_seed_all", "memory_allocated", "set_device",
    "set_rng_state", "synchronize",
]  # fmt: skip

DeviceLike: TypeAlias = torch.device | str | int | None

manual_seed_all = manual_seed
_initialized = True  # Or `checkpoint` would not restore the random state, and would draw anew.


def install() -> None:
    backend_registration._setup_privateuseone_for_python_backend(NAME, sys.modules[__name__])


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    """Whether there is a session yet."""
    return connections.existing_session() is not None


def device_count() -> int:
    """The server's GPUs, or 1. It never connects."""
    session = connections.existing_session()
    names = [x.name for x in session.devices()] if session else []
    return max(sum(name.startswith("cuda:") for name in names), 1)


def current_device() -> int:
    """PyTorch lets a device that is written in Python have no other."""
    return 0


def set_device(device: DeviceLike) -> None:
    if index := _index(device):
        raise DeviceError(f'the current device is always 0; use connect(device="cuda:{index}")')


def device(device: DeviceLike) -> AbstractContextManager[None]:
    """Libraries enter this around work on tensors that already have their device."""
    return nullcontext()


def get_device_name(device: DeviceLike = None) -> str:
    return device_at(_index(device)).description


def synchronize(device: DeviceLike = None) -> None:
    """Wait until the session's work is done, and raise its earliest failure."""
    connections.current_session().sync()


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that the session holds, on all devices. It waits."""
    return connections.current_session().stats().live_bytes


def empty_cache() -> None:
    """The client keeps no memory back, and the server trims its own."""


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_bf16_supported() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    """Seeding needs no session, so a `DataLoader`'s workers may do it."""
    return False


def _index(device: DeviceLike) -> int | None:
    return device if device is None or isinstance(device, int) else torch.device(device).index
