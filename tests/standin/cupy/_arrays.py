"""Arrays, and the routines on them that are not in `linalg`."""

import ctypes
from functools import partial
from math import prod

import numpy as np

from cupy._hardware import current_stream, note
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


def sort(a, axis=-1):
    return routine(lambda x: np.take_along_axis(x, _order(x, axis), axis), a)


def argsort(a, axis=-1):
    return routine(partial(_order, axis=axis), a)


def _order(x, axis):
    """As in `cupy/cuda/cupy_thrust.cu`. It is stable, and the two zeros are equal."""
    if x.ndim == 1 and x.dtype.char in "fd":
        # CUB's radix sort, which takes a float for a sign and a size, and knows of no NaN.
        bits = x.view(f"i{x.itemsize}")
        size = bits & np.iinfo(bits.dtype).max
        x = np.where(bits < 0, -size, size)
    elif x.ndim > 1 and x.dtype.kind == "c":
        # With several lanes, numbers that have a NaN in either part all count as equal.
        x = np.where(np.isnan(x), np.nan, x)
    return np.argsort(x, axis, stable=True)


def routine(function, *operands, errors=None):
    """Queue a NumPy function, and give its results. If it breaks down, they hold garbage."""
    given = [on_host(x) for x in operands]
    assert all(x.dtype.name != "bfloat16" for x in given), "CuPy's routines have gaps there"
    # The values are not there yet, so harmless ones show the results' shapes.
    harmless = [np.zeros_like(x) for x in given]
    if given[0].ndim > 1:
        harmless[0][...] = np.eye(*given[0].shape[-2:])
    trial = function(*harmless)
    several = isinstance(trial, tuple)
    results = [ndarray(x.shape, x.dtype, order="F") for x in (trial if several else [trial])]
    outs = [on_host(x) for x in results]

    def work():
        try:
            with np.errstate(all="ignore"):
                values = function(*given)
        except np.linalg.LinAlgError as error:
            errors.append(str(error))
        else:
            for out, value in zip(outs, values if several else [values], strict=True):
                out[...] = value

    note("library")
    current_stream()._queue(work)
    return tuple(results) if several else results[0]
