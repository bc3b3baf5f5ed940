"""Loads and launches kernels that were compiled for the host."""

import ctypes
import weakref
from pathlib import Path

import numpy as np

from cupy import _compiler, _hardware
from cupy._hardware import current, current_stream, note
from cupy._memory import MemoryPointer

_MAX_PARAMETER_BYTES = 4096


class Module:
    def load(self, cubin):
        _hardware.check_alive(current.device)
        self._device = current.device
        self._threads = _compiler.threads()
        self._library = ctypes.CDLL(cubin.decode())
        self._cooperates = "__shared__" in Path(cubin.decode()).with_suffix(".cu").read_text()
        with (_hardware.CONTROL / "loads").open("a") as log:
            print(cubin.decode(), file=log)

    def get_function(self, name):
        assert name == "kernel"
        return Function(self)


class Function:
    def __init__(self, module):
        self.module = module

    def __call__(self, grid, block, args):
        library, device, stream = self.module._library, self.module._device, current_stream()
        assert device == current.device, "the kernel was loaded on another device"
        (blocks,), (threads,) = grid, block
        assert 0 < blocks < 1 << 31
        assert 0 < threads <= 1024
        values = [_by_value(x) for x in args]
        sizes = (ctypes.c_int * _MAX_PARAMETER_BYTES)()
        assert [x.nbytes for x in values] == sizes[: library.parameter_sizes(sizes)]
        assert sum(x.nbytes for x in values) <= _MAX_PARAMETER_BYTES
        loaded = weakref.ref(self.module)
        launch, cooperates = self.module._threads.launch, self.module._cooperates

        def run():
            pointers = (ctypes.c_void_p * len(values))(*[x.ctypes.data for x in values])
            if not (loaded() and launch(library.call, pointers, blocks, threads, cooperates)):
                _hardware.dead.add(device)

        note("launch")
        stream._queue(run)


def _by_value(argument):
    if isinstance(argument, MemoryPointer):
        return np.array(argument._address(), np.uint64)
    if not isinstance(argument, np.ndarray | np.generic) or argument.size != 1:
        raise TypeError(f"a kernel cannot take {argument!r}")
    return np.array(argument)
