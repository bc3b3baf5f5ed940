"""Memory pools and pointers. Queued work holds bare addresses, so it keeps nothing alive."""

import ctypes
import threading
import weakref
from collections import defaultdict, deque

import numpy as np

from cupy import _hardware
from cupy._hardware import current, current_stream

_UNIT = 512
_DIRT = 0xA5


class OutOfMemoryError(MemoryError):
    pass


class _Block:
    """What `cudaMalloc` gives, with room after it that nothing may write."""

    def __init__(self, size):
        self.size = size
        self._bytes = np.empty(size + 2 * _UNIT, np.uint8)
        self.ptr = self._bytes.ctypes.data + -self._bytes.ctypes.data % _UNIT


class _Allocation:
    def __init__(self, pool, block, size, stream):
        self.ptr, self.size, self.device = block.ptr, size, stream._device
        stream._queue(lambda: ctypes.memset(block.ptr, _DIRT, block.size + _UNIT))
        weakref.finalize(self, _release, pool, block, size, stream).atexit = False


def _release(pool, block, size, stream):
    def check():
        if ctypes.string_at(block.ptr + size, _UNIT).strip(bytes([_DIRT])):
            _hardware.dead.add(device)

    device = stream._device
    stream._queue(check)
    pool._free[device].setdefault((stream, block.size), deque()).append(block)


class MemoryPool:
    """As in CuPy, a freed block is at once given out again, but only on its own stream."""

    def __init__(self):
        self._free = defaultdict(dict)
        self._held = defaultdict(int)
        self._limits = defaultdict(lambda: _hardware.MEMORY)
        self._lock = threading.Lock()

    def malloc(self, size):
        stream, rounded = current_stream(), size + -size % _UNIT
        try:
            block = self._free[current.device][stream, rounded].pop()
        except LookupError:
            if not self._reserve(rounded):
                self.free_all_blocks()
                if not self._reserve(rounded):
                    raise OutOfMemoryError from None
            block = _Block(rounded)
        return MemoryPointer(_Allocation(self, block, size, stream), 0)

    def set_limit(self, size=None):
        self._limits[current.device] = min(size, _hardware.MEMORY)

    def free_all_blocks(self):
        free = self._free.pop(current.device, {})
        blocks = [block for same in list(free.values()) for block in list(same)]
        self._reserve(-sum(block.size for block in blocks))
        if blocks:
            _hardware.synchronize_device()  # So does `cudaFree`.

    def _reserve(self, size):
        with self._lock:
            fits = size <= 0 or self._held[current.device] + size <= self._limits[current.device]
            self._held[current.device] += size * fits
            return fits


class MemoryPointer:
    def __init__(self, mem, offset):
        assert 0 <= offset <= mem.size, "the pointer is outside its allocation"
        self.mem, self.ptr = mem, mem.ptr + offset

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def memset_async(self, value, size):
        to = self._address(size)
        current_stream()._queue(lambda: ctypes.memset(to, value, size))

    def copy_from_host_async(self, mem, size):
        _queue_copy(self._address(size), _pinned_address(mem, size), size)

    def copy_to_host_async(self, mem, size):
        _queue_copy(_pinned_address(mem, size), self._address(size), size)

    def copy_from_device_async(self, src, size):
        _queue_copy(self._address(size), src._address(size, src.mem.device), size)

    def _address(self, size=0, device=None):
        """The address of `size` bytes, which must be on `device`, or else on the current one."""
        expected = current.device if device is None else device
        assert self.mem.device == expected, "the memory belongs to another device"
        assert self.ptr + size <= self.mem.ptr + self.mem.size, "past the end of the allocation"
        return self.ptr


def _queue_copy(to, source, size):
    current_stream()._queue(lambda: ctypes.memmove(to, source, size))


_default_pool = MemoryPool()


def get_default_memory_pool():
    return _default_pool


def alloc(size):
    return _default_pool.malloc(size)


_pinned = {}
_free_pinned = defaultdict(deque)


def alloc_pinned_memory(size):
    """Pinned memory is spoiled the moment that it is dropped, whatever copy is still queued."""
    _hardware.check_alive(current.device)
    rounded = 1 << size.bit_length()
    try:
        block = _free_pinned[rounded].pop()
    except IndexError:
        block = _Block(rounded)
    memory = (ctypes.c_char * size).from_address(block.ptr)
    _pinned[block.ptr] = size
    weakref.finalize(memory, _release_pinned, block).atexit = False
    return memory


def _release_pinned(block):
    ctypes.memset(block.ptr, _DIRT, _pinned.pop(block.ptr))
    _free_pinned[block.size].append(block)


def _pinned_address(address, size):
    assert size <= _pinned.get(address, -1), "a copy from pageable memory is not asynchronous"
    return address
