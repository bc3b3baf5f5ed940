"""Compiles generated source with NVRTC, and keeps a bounded number of the results.

CuPy's own `RawKernel` would flush subnormals to zero, and keep every kernel for ever.
"""

import threading
from collections import OrderedDict
from concurrent.futures import Future
from functools import cache
from importlib.resources import files
from typing import Any

import cupy
import numpy as np

from fartensor_backends.cuda.kernel_files import KernelFiles
from fartensor_protos.limits import MAX_CACHED_KERNELS

_PRELUDE = ("dtypes", "real_ops", "complex_ops", "derived_ops", "indexing", "checks")

_OPTIONS = (
    "--std=c++17",
    "--device-as-default-execution-space",
    # With these, + - * / and sqrt give NumPy's results to the last bit.
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
    "--prec-sqrt=true",
)

_files = KernelFiles()


def compile_for(capability: int, source: str) -> bytes:
    """A module for a GPU of this compute capability: 90 for sm_90."""
    nvrtc = cupy.cuda.nvrtc
    known = nvrtc.getSupportedArchs()
    # For a card that is newer than NVRTC, the driver finishes the job from PTX.
    native = capability in known
    older = max([arch for arch in known if arch < capability], default=capability)
    target = f"sm_{capability}" if native else f"compute_{older}"
    program = nvrtc.createProgram(_prelude() + source, "fartensor.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*_OPTIONS, f"--gpu-architecture={target}"])
        return bytes(nvrtc.getCUBIN(program) if native else nvrtc.getPTX(program))
    except nvrtc.NVRTCError:
        raise RuntimeError(f"NVRTC failed: {nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


@cache
def headers(*names: str) -> str:
    """The text of these files of `include`."""
    folder = files(__package__) / "include"
    return "".join((folder / f"{name}.cuh").read_text("ascii") for name in names)


@cache
def _prelude() -> str:
    # Releases of NumPy differ on this, and a GPU follows the server's.
    keeps_zero = not np.signbit(np.nextafter(np.float16(0.0), np.float16(-0.0)))
    setting = f"constexpr bool FLOAT16_KEEPS_ITS_ZERO = {int(keeps_zero)};"
    return f"{setting}\n{headers(*_PRELUDE)}#line 1\n"  # Errors count from the kernel's own source.


class KernelCache:
    """One GPU's loaded kernels, by source. The least recently used is dropped.

    Each is compiled once, and while it is, only the threads that want it wait.
    """

    def __init__(self, capability: int) -> None:
        self._capability = capability
        self._entries: OrderedDict[str, Future[Any]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, source: str) -> Any:
        """The function `kernel` of this source. The GPU must be the thread's current one."""
        with self._lock:
            entry = found = self._entries.get(source)
            if entry is None:
                entry = self._entries[source] = Future()
                if len(self._entries) > MAX_CACHED_KERNELS:
                    self._entries.popitem(last=False)
            self._entries.move_to_end(source)
        if found is None:
            try:
                module = cupy.cuda.Module()
                module.load(self._binary(source))
                entry.set_result(module.get_function("kernel"))
            except Exception as error:
                with self._lock:
                    self._entries.pop(source, None)  # The GPU may only have been short of memory.
                entry.set_exception(error)
        return entry.result()

    def _binary(self, source: str) -> bytes:
        key = f"{cupy.cuda.nvrtc.getVersion()} {self._capability} {_OPTIONS}{_prelude()}{source}"
        if not (binary := _files.get(key)):
            binary = compile_for(self._capability, source)
            _files.put(key, binary)
        return binary
