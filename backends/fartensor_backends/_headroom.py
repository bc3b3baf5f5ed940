"""Sums of floats, taken in parts, of which no part overflows unless the whole does.

Beside the plain sum goes that of the same terms, shrunk. Where the plain one is not finite, the
other says whether the terms made it so, or only the order in which they were added.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.dtypes import DType

Array: TypeAlias = NDArray[Any]

# More than any tensor has elements. What this takes to zero is far below the rounding of a sum
# that has overflowed.
_HEADROOM = 2.0**64


class Total(NamedTuple):
    plain: Array
    shrunk: Array | None = None
    """None while no addition has overflowed."""

    @classmethod
    def of(cls, terms: Array, axes: tuple[int, ...], dtype: DType) -> "Total":
        """It keeps the axes."""
        try:
            with np.errstate(over="raise"):
                return cls(np.add.reduce(terms, axes, dtype, keepdims=True))
        except FloatingPointError:
            both = terms, shrink(terms.astype(dtype, copy=False))
            return cls(*[np.add.reduce(x, axes, dtype, keepdims=True) for x in both])

    def plus(self, other: "Total", dtype: DType) -> "Total":
        if self.shrunk is None and other.shrunk is None:
            try:
                with np.errstate(over="raise"):
                    return Total(np.add(self.plain, other.plain, dtype=dtype))
            except FloatingPointError:
                pass
        pairs = zip(self.both(), other.both(), strict=True)
        return Total(*[np.add(a, b, dtype=dtype) for a, b in pairs])

    def both(self) -> tuple[Array, Array]:
        return self.plain, shrink(self.plain) if self.shrunk is None else self.shrunk

    def value(self) -> Array:
        if self.shrunk is None:
            return self.plain
        plain = _parts(self.plain)
        found = np.where(np.isfinite(plain), plain, _parts(self.shrunk) * _HEADROOM)
        return found.view(self.plain.dtype).reshape(self.plain.shape)


def shrink(x: Array) -> Array:
    shrunk: Array = _parts(x) / _HEADROOM
    return shrunk.view(x.dtype).reshape(x.shape)


def _parts(x: Array) -> Array:
    """A vector of real numbers. In a complex product, one part's infinity would spoil the other."""
    return np.ascontiguousarray(x).reshape(-1).view(x.real.dtype)
