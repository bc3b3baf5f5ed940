"""The allocator for all GPU memory, CuPy's own temporaries included.

One CuPy pool would cut a small tensor out of a large free block, and so keep all of that block
for as long as the tensor lives. With a pool for each class of sizes, it keeps an eighth at most.
"""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

_CLASS_BITS = 4

_pools: dict[tuple[int, int], Any] = {}
_limits: dict[int, int] = {}

on_trim: dict[int, Callable[[], None]] = {}
"""For each GPU: lets go of memory that is kept only for speed."""


def set_limit(device: int, nbytes: int) -> None:
    _limits[device] = nbytes


def allocate(nbytes: int) -> Any:
    """Memory on the current GPU, for the current stream."""
    length = int(nbytes).bit_length()
    size_class = length, nbytes >> max(length - _CLASS_BITS, 0)
    pool = _pools.get(size_class) or _pools.setdefault(size_class, cupy.cuda.MemoryPool(_fresh))
    return pool.malloc(nbytes)


def zeros_for_good(nbytes: int) -> Any:
    """A little memory for the current stream's own use, outside the limit."""
    pointer = cupy.cuda.MemoryPointer(cupy.cuda.Memory(nbytes), 0)
    pointer.memset_async(0, nbytes)
    return pointer


def pinned(nbytes: int) -> NDArray[np.uint8]:
    """Host memory that a GPU can copy to and from with no wait."""
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)


def trim() -> None:
    """Give the current GPU's free blocks back. That waits for all of its streams."""
    on_trim[cupy.cuda.runtime.getDevice()]()
    for pool in list(_pools.values()):
        pool.free_all_blocks()


def _fresh(nbytes: int) -> Any:
    """A new block for a pool that has none free, and that has already counted it."""
    if _over_limit():
        trim()
        if _over_limit():
            raise MemoryError
    try:
        block = cupy.cuda.Memory(nbytes)
    except cupy.cuda.runtime.CUDARuntimeError:
        trim()
        block = cupy.cuda.Memory(nbytes)
    return cupy.cuda.MemoryPointer(block, 0)


def _over_limit() -> bool:
    limit = _limits.get(cupy.cuda.runtime.getDevice())
    return limit is not None and sum(pool.total_bytes() for pool in list(_pools.values())) > limit
