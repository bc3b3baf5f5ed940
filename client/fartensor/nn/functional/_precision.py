"""Half precision. As in PyTorch, a function computes in float32 and rounds once, at its end.

Its gradient then does the same. In 16 bits, a square or a score can overflow on the way to an
ordinary result, and a difference of two rounded terms can lose every digit.
"""

from fartensor._tensor import Tensor
from fartensor_protos.dtypes import widened


def in_single(x: Tensor) -> Tensor:
    """`x` in float32 if it is of halves, and otherwise as it is."""
    return x.astype(widened(x.dtype), copy=False)
