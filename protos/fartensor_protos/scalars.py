"""Scalar operands as the bytes that carry them."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.dtypes import BOOL, DType, is_bfloat16, kind
from fartensor_protos.errors import ArgumentError, DTypeError, ScalarOverflowError, quote


@cache
def packer(dtype: DType) -> Callable[[Any], bytes]:
    """A function that converts a number to `dtype`, as NumPy would, and gives its bytes."""
    if is_bfloat16(dtype) or dtype.kind == "c":
        return lambda value: _convert(value, dtype)
    quick = struct.Struct("<" + _struct_code(dtype)).pack

    def pack(value: Any) -> bytes:
        try:
            return quick(value)
        except (struct.error, OverflowError, TypeError):
            return _convert(value, dtype)

    return pack


def unpack(data: bytes, dtype: DType) -> NDArray[Any]:
    """The read-only 0-d array that `data` holds."""
    if dtype == BOOL:
        data = b"\1" if any(data) else b"\0"
    return np.ndarray((), dtype, data)


def _struct_code(dtype: DType) -> str:
    if dtype.kind in "iu" and dtype.itemsize >= 4:  # The size of NumPy's "l" varies by platform.
        code = "i" if dtype.itemsize == 4 else "q"
        return code.upper() if dtype.kind == "u" else code
    return dtype.char


def _convert(value: Any, dtype: DType) -> bytes:
    try:
        if isinstance(value, np.integer):
            value = int(value)  # Or one that a 32-bit device narrows would wrap around.
        if kind(dtype) == "f" and type(value) is int:
            value = float(value)  # ml_dtypes refuses integers past 64 bits.
        with np.errstate(all="ignore"):
            return np.array(value, dtype).tobytes()
    except OverflowError:
        raise ScalarOverflowError(f"{quote(value)} is out of bounds for {dtype}") from None
    except TypeError:
        raise DTypeError(f"cannot convert {quote(value)} to {dtype}") from None
    except ValueError:
        raise ArgumentError(f"cannot convert {quote(value)} to {dtype}") from None
