"""Which of the server's devices a `torch.device` means, and which of our dtypes a `torch.dtype`."""

from functools import cache

import torch

from fartensor._core import connections
from fartensor._core.session import Device
from fartensor.torch._release import NAME
from fartensor_protos import dtypes
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import DeviceError, UnsupportedError


def device_at(index: int | None) -> Device:
    """PyTorch turns a bare name into number 0, so that number is always the default device."""
    return connections.resolve_device(f"cuda:{index}" if index else None)


def index_of(device: Device) -> int:
    if device is connections.resolve_device(None, device.session):
        return 0
    backend, _, number = device.name.partition(":")
    if backend != "cuda" or number == "0":
        raise DeviceError(
            f"PyTorch has no name for {device}: {NAME}:0 is the session's default device, and "
            f"{NAME}:N is cuda:N; move the tensor there with to()"
        )
    return int(number)


@cache
def ours(dtype: torch.dtype) -> DType:
    name = str(dtype).removeprefix("torch.")
    if name not in dtypes.DTYPES:
        raise UnsupportedError(f"device {NAME} does not have dtype {dtype}")
    return dtypes.DTYPES[name]


@cache
def theirs(dtype: DType) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtypes.name_of(dtype))
    return found


def default_float() -> DType:
    return ours(torch.get_default_dtype())
