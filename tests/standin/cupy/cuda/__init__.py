from cupy._hardware import Device, Event, Stream
from cupy._kernels import Module
from cupy._memory import MemoryPointer, MemoryPool, alloc, alloc_pinned_memory
from cupy.cuda import driver, nvrtc, runtime

__all__ = [
    "Device",
    "Event",
    "MemoryPointer",
    "MemoryPool",
    "Module",
    "Stream",
    "alloc",
    "alloc_pinned_memory",
    "driver",
    "nvrtc",
    "runtime",
]
