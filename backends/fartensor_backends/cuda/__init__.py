"""The `cuda:N` devices, on CuPy. Importing this package does not import CuPy."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from fartensor_backends.interface import Backend, NoDeviceError, Options, Plugin

__all__ = ["plugin"]


def _open(options: Options) -> Sequence[Backend[Any]]:
    if find_spec("cupy") is None:
        raise NoDeviceError("CuPy is not installed; install fartensor's extra cuda12 or cuda13")
    try:
        from fartensor_backends.cuda.discovery import open_gpus
    except ImportError as error:
        reason = next(filter(None, (line.strip(" =") for line in str(error).splitlines())), "")
        raise NoDeviceError(f"CuPy is installed, but cannot be imported: {reason}") from None
    return open_gpus()


plugin = Plugin(interface=1, open=_open)
