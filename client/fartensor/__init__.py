"""Remote tensors that run NumPy-style code on a server.

import fartensor as ft

ft.connect("grpcs://gpu-box:7460/pin=...", token="...")  # Or nothing, for a private local server.
x = ft.asarray(data)
y = ft.tanh(x @ x.T) * 2 + 1  # Returns at once.
y.numpy()  # One round trip.
"""

import sys as _sys
import typing as _typing

import numpy as _np

from fartensor import _names, _numpy, fft, lib, linalg, nn, optim, random
from fartensor._autograd.graph import GradientError
from fartensor._autograd.mode import no_grad
from fartensor._autograd.transforms import grad, value_and_grad
from fartensor._core.connections import connect
from fartensor._core.jit import jit
from fartensor._core.session import Device, Session
from fartensor._core.stats import Stats
from fartensor._core.store import Store, StoredRows, StoredTensor
from fartensor._core.transfer import fetch
from fartensor._display.profiling import Profile, profile
from fartensor._interop import missing as _missing
from fartensor._interop.fallback import FallbackWarning
from fartensor._interop.info import __array_namespace_info__
from fartensor._interop.public import publish as _publish
from fartensor._interop.public import ufunc
from fartensor._io.loading import NpzFile, load
from fartensor._io.mapped import MappedArray
from fartensor._io.mounts import MountedArray
from fartensor._io.saving import save, savez, savez_compressed
from fartensor._lists.tensor_list import TensorList
from fartensor._methods import Tensor
from fartensor._numpy import *  # noqa: F403
from fartensor._polynomials import (
    poly,
    poly1d,
    polyadd,
    polyder,
    polydiv,
    polyfit,
    polyint,
    polymul,
    polysub,
    polyval,
)
from fartensor._saved.functions import Function, Functions
from fartensor._saved.jobs import Job, Jobs
from fartensor_protos.dtypes import bfloat16 as _bfloat16
from fartensor_protos.errors import (
    ArgumentError,
    AuthError,
    AxisError,
    CancelledError,
    DamagedError,
    DeviceError,
    DiskError,
    DTypeError,
    Error,
    FormatError,
    HandleError,
    InternalError,
    LimitError,
    LinAlgError,
    NotFoundError,
    OutOfMemoryError,
    OutOfRangeError,
    ProtocolError,
    SessionLostError,
    ShapeError,
    UnavailableError,
    UnsupportedError,
)
from fartensor_protos.version import VERSION as __version__

__array_api_version__ = "2025.12"
ndarray = Tensor

__all__ = [
    "ArgumentError", "AuthError", "AxisError", "CancelledError", "DTypeError", "DamagedError",
    "Device", "DeviceError", "DiskError", "Error", "FallbackWarning", "FormatError", "Function",
    "Functions", "GradientError", "HandleError", "InternalError", "Job", "Jobs", "LimitError",
    "LinAlgError", "MappedArray", "MountedArray", "NotFoundError", "NpzFile", "OutOfMemoryError",
    "OutOfRangeError", "Profile", "ProtocolError", "Session", "SessionLostError", "ShapeError",
    "Stats", "Store", "StoredRows", "StoredTensor", "Tensor", "TensorList", "UnavailableError",
    "UnsupportedError", "__array_api_version__", "__array_namespace_info__", "__version__",
    "bfloat16", "connect", "fetch", "fft", "grad", "jit", "lib", "linalg", "load", "ndarray", "nn",
    "no_grad", "optim", "poly", "poly1d", "polyadd", "polyder", "polydiv", "polyfit", "polyint",
    "polymul", "polysub", "polyval", "profile", "random", "save", "savez", "savez_compressed",
    "ufunc", "value_and_grad",
]  # fmt: skip

if _typing.TYPE_CHECKING:
    from ml_dtypes import bfloat16
else:  # `__getattr__` would make a type checker accept any name.
    __all__ += _numpy.__all__

    def __getattr__(name: str) -> object:
        return _bfloat16().type if name == "bfloat16" else _missing.find(name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_names.mark_public(_sys.modules[__name__])
for _ours, _numpys in [
    (_sys.modules[__name__], _np),
    (fft, _np.fft),
    (linalg, _np.linalg),
    (lib.stride_tricks, _np.lib.stride_tricks),
]:
    _publish(_ours, _numpys)
