"""Cutting an array into bounded pieces, whatever its strides."""

from collections.abc import Iterator
from itertools import product
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.dtypes import DType
from fartensor_protos.limits import CHUNK_BYTES
from fartensor_protos.spec import Shape

Block: TypeAlias = tuple[int | slice | EllipsisType, ...]


def blocks(shape: Shape, most: int) -> Iterator[Block]:
    """Indices that cut `shape` into views of at most `most` elements, in row-major order."""
    if 0 in shape:
        return
    axis, inner = len(shape), 1
    while axis and inner * shape[axis - 1] <= most:
        axis -= 1
        inner *= shape[axis]
    if axis == 0:
        yield (...,)
        return
    step = most // inner
    for outer in product(*map(range, shape[: axis - 1])):
        for start in range(0, shape[axis - 1], step):
            yield (*outer, slice(start, start + step))


def chunks(array: NDArray[Any], dtype: DType) -> Iterator[memoryview]:
    """The row-major bytes of `array` as `dtype`. A piece is copied only if it has to change."""
    if array.flags.c_contiguous and array.dtype == dtype:
        data = as_bytes(array)
        for start in range(0, len(data), CHUNK_BYTES):
            yield data[start : start + CHUNK_BYTES]
        return
    for block in blocks(array.shape, CHUNK_BYTES // dtype.itemsize):
        yield as_bytes(np.ascontiguousarray(array[block], dtype))


def as_bytes(array: NDArray[Any]) -> memoryview:
    """The memory of a contiguous array. (`memoryview` itself refuses bfloat16.)"""
    return np.ndarray(array.nbytes, np.uint8, array).data


def put_bytes(array: NDArray[Any], offset: int, data: bytes | memoryview) -> None:
    """Copy `data` into a contiguous array's memory. NumPy lets go of the GIL while it does."""
    np.ndarray(len(data), np.uint8, array, offset)[...] = np.frombuffer(data, np.uint8)
