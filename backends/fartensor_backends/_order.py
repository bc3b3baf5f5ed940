"""NumPy's order, for the totals that depend on it by more than rounding.

A product or a running total of floats that has overflowed stays infinite, and a product that has
reached zero stays zero. So its parts cannot be computed apart and then joined.
"""

from collections.abc import Collection, Sequence

from fartensor_protos.dtypes import DType, accumulator, kind, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Shape

_ORDERED = frozenset({"prod", "cumulative_prod", "cumulative_sum"})


def depends_on_order(bound: Bound) -> bool:
    return bound.op.name in _ORDERED and kind(bound.result) in "fc"


def loop_order(shape: Shape, strides: Sequence[int]) -> list[int]:
    """The axes as NumPy's loops nest, the innermost last. It goes forward along each."""
    moving = [axis for axis, length in enumerate(shape) if length > 1 and strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    order = [next(ranked) if axis in moving else axis for axis in range(len(shape))]
    return sorted(order, key=lambda axis: shape[axis] > 1)


def product_dtype(result: DType, order: Sequence[int], axes: Collection[int]) -> DType:
    """That to which `prod` rounds at each step. NumPy widens halves only in its innermost loop."""
    return widened(result) if order and order[-1] in axes else accumulator(result)
