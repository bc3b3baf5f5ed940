"""Copies between a GPU and the host, through pinned memory, and between two GPUs."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from fartensor_backends.cuda import memory, programs
from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.errors import translating
from fartensor_backends.cuda.gpu import Gpu
from fartensor_protos.chunks import Block, blocks
from fartensor_protos.limits import CHUNK_BYTES
from fartensor_protos.spec import contiguous

# Apart from the limited pool, so that a view can be downloaded from a GPU that is full.
_gathering = cupy.cuda.MemoryPool()


def upload(gpu: Gpu, array: GpuArray, offset: int, data: bytes | memoryview) -> None:
    """Queue a copy from the host. It waits only if several earlier ones are still queued."""
    for start in range(0, len(data), CHUNK_BYTES):
        piece = np.frombuffer(data, np.uint8)[start : start + CHUNK_BYTES]
        gpu.stream.enter()
        staged = memory.pinned(piece.size)
        staged[...] = piece
        (array.memory + (offset + start)).copy_from_host_async(staged.ctypes.data, piece.size)
        gpu.stream.keep_staged(staged)


def download(gpu: Gpu, array: GpuArray) -> Iterator[memoryview]:
    """The row-major bytes of an array. No copy is left queued when a piece is given out."""
    for block in blocks(array.shape, CHUNK_BYTES // array.dtype.itemsize):
        yield _fetch(gpu, _select(array, block)).data


def value_of(gpu: Gpu, array: GpuArray) -> Any:
    """The one element of an array, once it has been computed."""
    return _fetch(gpu, array).view(array.dtype).item()


def copy_between(source: Gpu, array: GpuArray, target: Gpu, out: GpuArray) -> None:
    """Queue a copy of contiguous memory. CUDA takes it over a direct link where there is one."""
    ready = source.stream.mark()
    target.stream.enter().wait_event(ready)
    out.memory.copy_from_device_async(array.memory, array.spec.nbytes)
    done = target.stream.mark()
    source.stream.enter().wait_event(done)  # Or the source could be overwritten or reused first.


def trim() -> None:
    _gathering.free_all_blocks()


@translating
def _fetch(gpu: Gpu, array: GpuArray) -> NDArray[np.uint8]:
    gpu.stream.enter()
    nbytes = array.spec.nbytes
    if not array.is_contiguous:
        strides = contiguous(array.spec).strides
        scattered, array = array, GpuArray(_gathering.malloc(CHUNK_BYTES), array.spec, strides)
        programs.convert(gpu, scattered, array)
    staged = memory.pinned(nbytes)
    array.memory.copy_to_host_async(staged.ctypes.data, nbytes)
    gpu.stream.synchronize()
    return staged


def _select(array: GpuArray, block: Block) -> GpuArray:
    *outer, span = block
    if not isinstance(span, slice):
        return array
    axis = len(outer)
    chosen = range(array.shape[axis])[span]
    starts: list[Any] = [*outer, chosen.start]
    offset = sum(start * stride for start, stride in zip(starts, array.strides, strict=False))
    return array.part((len(chosen), *array.shape[axis + 1 :]), array.strides[axis:], offset)
