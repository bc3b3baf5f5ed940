"""Settings for glibc's allocator. With another C library, these do nothing."""

import ctypes
import mmap
import platform

from fartensor_protos.limits import MIB

MAPPED_BYTES = 32 * MIB
"""An allocation this large gets pages of its own, and cannot use what is free in the heap."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MADV_NOHUGEPAGE = 15

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _end() -> int:
    """Where the heap ends now, rounded down to a page."""
    if not _glibc:
        return 0
    sbrk = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_ssize_t)(("sbrk", _glibc))
    return int(sbrk(0)) & -mmap.PAGESIZE


_START = _end()


def tune() -> None:
    """Keep freed memory for reuse, in one heap. Call this before starting threads.

    By default each thread's heap shrinks and grows again with every few messages, and the page
    faults halve the speed of an upload.
    """
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)
        _glibc.mallopt(_M_MMAP_THRESHOLD, MAPPED_BYTES)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 8 * MAPPED_BYTES)


def trim() -> None:
    """Return the heap's free pages to the system.

    NumPy asks for huge pages for each large array, and that advice outlives the array. Unless it is
    withdrawn, the kernel slowly fills the holes again, to make whole huge pages of them.
    """
    if _glibc:
        start, length = ctypes.c_void_p(_START), ctypes.c_size_t(max(_end() - _START, 0))
        _glibc.madvise(start, length, _MADV_NOHUGEPAGE)
        _glibc.malloc_trim(0)
