"""Memory pools and pointers. Queued work holds bare addresses, so it keeps nothing alive."""

import ctypes
import threading
import weakref
from collections import defaultdict, deque

import numpy as np

from cupy import _hardware
from cupy._hardware import current, current_stream, note

_UNIT = 512
_DIRT = 0xA5

_live = weakref.WeakSet()
_live_lock = threading.Lock()


class _Block:
    """Aligned bytes, with room after them that nothing may write."""

    def __init__(self, size):
        self.size = size
        self._bytes = np.empty(size + 2 * _UNIT, np.uint8)
        self.ptr = self._bytes.ctypes.data + -self._bytes.ctypes.data % _UNIT


class Memory(_Block):
    """What `cudaMalloc` gives."""

    def __init__(self, size):
        _hardware.check_alive(current.device)
        note("malloc")
        super().__init__(size)
        self.device = current.device
        with _live_lock:
            if size + sum(x.size for x in _live if x.device == self.device) > _hardware.MEMORY:
                raise _hardware.CUDARuntimeError(2)
            _live.add(self)


class _Allocation:
    """A block while it is given out."""

    def __init__(self, pool, block, size, stream):
        ptr, device, whole = block.ptr, block.device, block.size + _UNIT
        self.ptr, self.size, self.device = ptr, size, device

        def check():
            if ctypes.string_at(ptr + size, _UNIT).strip(bytes([_DIRT])):
                _hardware.dead.add(device)

        def release():
            stream._queue(check, bookkeeping=True)
            pool._freed.append((stream, block))

        stream._queue(lambda: ctypes.memset(ptr, _DIRT, whole), bookkeeping=True)
        weakref.finalize(self, release).atexit = False


class MemoryPool:
    """As in CuPy, a freed block is at once given out again, but only on its own stream.

    It may go to a smaller request, and is then held whole until that is freed.
    """

    def __init__(self, allocator=None):
        self._allocator = allocator or (lambda size: MemoryPointer(Memory(size), 0))
        self._freed = deque()  # A finalizer may append to this, with no lock.
        self._free = []
        self._held = defaultdict(int)
        self._lock = threading.Lock()

    def malloc(self, size):
        stream, rounded = current_stream(), size + -size % _UNIT
        blocks = self._take(lambda owner, block: owner is stream and block.size >= rounded, most=1)
        if not blocks:
            self._count(rounded)
            try:
                blocks = [self._allocator(rounded).mem]
            except BaseException:
                self._count(-rounded)
                raise
        return MemoryPointer(_Allocation(self, blocks[0], size, stream), 0)

    def total_bytes(self):
        return self._held[current.device]

    def free_all_blocks(self):
        if blocks := self._take(lambda owner, block: block.device == current.device):
            self._count(-sum(block.size for block in blocks))
            _hardware.synchronize_device()  # So does `cudaFree`.

    def _count(self, size):
        with self._lock:
            self._held[current.device] += size

    def _take(self, suits, most=None):
        """Remove the smallest free blocks that suit."""
        with self._lock:
            while self._freed:
                self._free.append(self._freed.pop())
            taken = sorted((x for x in self._free if suits(*x)), key=lambda x: x[1].size)[:most]
            self._free = [x for x in self._free if x not in taken]
            return [block for _, block in taken]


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


_allocators = []


def set_allocator(allocator=None):
    _allocators.append(allocator)


def alloc(size):
    return _allocators[-1](size)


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
