"""Integers between bounds, which may be numbers of any size, arrays or tensors."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core.prepare import plain
from fartensor._core.tensor import Tensor
from fartensor.random._bits import BitGenerator, Parameter, Size, refusals
from fartensor_protos.dtypes import BOOL, INT64, as_dtype, kind, narrowed
from fartensor_protos.errors import DTypeError
from fartensor_protos.ops.random import drawn_shape


@refusals()
def integers(
    bits: BitGenerator,
    low: Any,
    high: Any,
    size: Size,
    dtype: DTypeLike | None = None,
    endpoint: bool = False,
) -> Tensor:
    result = narrowed(INT64, bits.device.dtypes) if dtype is None else as_dtype(dtype)
    if kind(result) not in "biu":
        raise DTypeError(f"dtype must be an integer or bool, not {result}")
    low, high = (_whole(bits, x) for x in ((0, low) if high is None else (low, high)))
    shape = drawn_shape(plain(size, "size"), np.shape(low), np.shape(high))
    if not prod(shape):  # As in NumPy, bounds that nothing is drawn between need not make sense.
        low, high, endpoint = 0, 0, True
    if isinstance(low, Tensor) or isinstance(high, Tensor):
        low, high = (bits.operand(x) if isinstance(x, np.ndarray) else x for x in (low, high))
    lowest, highest = (0, 1) if result == BOOL else (np.iinfo(result).min, np.iinfo(result).max)
    bits.require(low >= lowest, "bounds")
    bits.require(high <= highest + (not endpoint), "bounds")
    bits.require(low <= high if endpoint else low < high, "bounds")
    ends: list[Parameter] = []
    for end in (low, high if endpoint else high - 1):
        if isinstance(end, int):
            # One that is out of range, beside a tensor, has just failed the draw.
            end = np.array(min(max(end, lowest), highest), result)
        ends.append(end.astype(result, copy=False))
    return bits.draw("integers", *ends, size=shape, dtype=result)


def _whole(bits: BitGenerator, bound: Any) -> Any:
    """A bound as an int, or an array or tensor of integers. As in NumPy, a float is truncated."""
    if type(bound) is int:
        return bound
    x = bits.parameter(bound)
    if isinstance(x, Tensor):
        return x if x.dtype.kind in "iu" else x.astype(narrowed(INT64, bits.device.dtypes))
    if not x.ndim:
        return int(x)
    # NumPy reads a list that mixes small integers with huge ones as floats.
    return x if x.dtype.kind in "iu" else np.frompyfunc(int, 1, 1)(np.array(bound, object))
