"""Finds the GPUs that work, or says why there is none."""

import logging

import cupy
import numpy as np

from fartensor_backends.cuda import libraries, memory
from fartensor_backends.cuda.backend import CudaBackend
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.interface import NoDeviceError
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.spec import Spec

# In 14.0, a sort that runs out of memory gives garbage (cupy#9894).
_OLDEST_CUPY = (14, 1)
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # Values of cudaError_t.

_log = logging.getLogger(__name__)


def open_gpus() -> list[CudaBackend]:
    """A backend for each visible GPU. One that fails a first kernel is left out."""
    if tuple(map(int, cupy.__version__.split(".")[:2])) < _OLDEST_CUPY:
        oldest = ".".join(map(str, _OLDEST_CUPY))
        raise NoDeviceError(f"CuPy {cupy.__version__} is too old; install CuPy {oldest} or later")
    cupy.cuda.set_allocator(memory.allocate)
    backends, troubles, count = [], [], _count_gpus()
    try:
        libraries.load()
    except ImportError as error:
        advice = "install fartensor's extra cuda12 or cuda13"
        raise NoDeviceError(f"a CUDA library cannot be loaded ({error}); {advice}") from None
    for index in range(count):
        try:
            backends.append(_tried(CudaBackend(Gpu(index))))
        except Exception as error:
            troubles.append(f"cuda:{index} cannot run a kernel: {error}")
    if not backends:
        raise NoDeviceError(troubles[0] if troubles else "the driver sees no GPU")
    for trouble in troubles:
        _log.warning("%s", trouble)
    return backends


def _count_gpus() -> int:
    runtime = cupy.cuda.runtime
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        if error.status == _NO_DEVICE:
            reason = "the driver sees no GPU; check CUDA_VISIBLE_DEVICES"
        elif error.status != _INSUFFICIENT_DRIVER:
            reason = f"CUDA does not start: {error}"
        elif version := runtime.driverGetVersion():
            supported = f"{version // 1000}.{version % 1000 // 10}"
            reason = f"the NVIDIA driver supports CUDA {supported}, too old for this CuPy"
        else:
            reason = "there is no NVIDIA driver; a container must be started with --gpus"
        raise NoDeviceError(reason) from None


def _tried(backend: CudaBackend) -> CudaBackend:
    """Compile and run a kernel, so that a broken install shows now and not in a user's op."""
    backend.open_stream().activate()
    sent = np.arange(8, dtype="int32").tobytes()
    array = backend.allocate(Spec((8,), DTYPES["int32"]))
    backend.copy_in(array, 0, sent)
    if b"".join(backend.copy_out(backend.duplicate(array))) != sent:
        raise RuntimeError("a copy came back changed")
    return backend
