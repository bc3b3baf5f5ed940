"""Arrays, and the routines on them that are not in `linalg`."""

import ctypes
import time
from math import prod

import numpy as np

from cupy._hardware import CONTROL, current_stream
from cupy._memory import alloc


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, order="C"):
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.nbytes = prod(shape) * self.dtype.itemsize
        self.data = alloc(self.nbytes) if memptr is None else memptr
        self._order = order
        self.strides = on_host(self).strides


def on_host(array):
    """A NumPy view of an array, for queued work. It does not keep the memory allocated."""
    if not isinstance(array, ndarray):
        raise TypeError(f"Unsupported type {type(array)}")
    memory = (ctypes.c_char * array.nbytes).from_address(array.data._address(array.nbytes))
    return np.ndarray(array.shape, array.dtype, memory, order=array._order)


def matmul(x1, x2, /, *, out=None):
    a, b, product = map(on_host, (x1, x2, out))
    assert a.dtype == b.dtype == product.dtype, "CuPy would make copies that nobody accounted for"
    half = a.dtype.name in ("float16", "bfloat16")
    assert not half or a.ndim == b.ndim == 2, "CuPy would not accumulate in float32"

    def multiply():
        while (CONTROL / "hold").exists():
            (CONTROL / "held").touch()
            time.sleep(0.01)
        with np.errstate(all="ignore"):
            product[...] = a.astype("float32") @ b.astype("float32") if half else a @ b

    current_stream()._queue(multiply)


def take(a, indices, axis=None, out=None):
    values, where, taken = map(on_host, (a, indices, out))
    current_stream()._queue(lambda: np.take(values, where, axis, taken, mode="wrap"))
