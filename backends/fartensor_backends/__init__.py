"""Backends: what owns a device's memory and runs kernels on it.

The names here are all that a plugin may import. `docs/backends.md` is the guide.
"""

from fartensor_backends.cancelling import check_cancelled
from fartensor_backends.interface import (
    INTERFACE,
    Backend,
    Kernel,
    NoDeviceError,
    Options,
    Plugin,
    Stream,
)
from fartensor_protos import errors
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.limits import CHUNK_BYTES
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Layout, Spec

__all__ = [
    "CHUNK_BYTES", "DTYPES", "INTERFACE", "Backend", "Bound", "Kernel", "Layout", "NoDeviceError",
    "Options", "Plugin", "Spec", "Stream", "check_cancelled", "errors",
]  # fmt: skip
