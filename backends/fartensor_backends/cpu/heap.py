"""Settings for glibc's allocator. With another C library, these do nothing."""

import ctypes
import platform

from fartensor_protos.limits import MIB

MAPPED_BYTES = 32 * MIB
"""An allocation this large gets pages of its own, and cannot use what is free in the heap."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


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
    """Return the heap's free pages to the system."""
    if _glibc:
        _glibc.malloc_trim(0)
