from cupy._hardware import Device, Event, Stream
from cupy._kernels import Module
from cupy._memory import Memory, MemoryPointer, MemoryPool, alloc_pinned_memory, set_allocator
from cupy.cuda import cublas, cufft, cusolver, driver, nvrtc, runtime

__all__ = [
    "Device",
    "Event",
    "Memory",
    "MemoryPointer",
    "MemoryPool",
    "Module",
    "Stream",
    "alloc_pinned_memory",
    "cublas",
    "cufft",
    "cusolver",
    "driver",
    "nvrtc",
    "runtime",
    "set_allocator",
]
