"""The gradient of a pseudo-inverse, in closed form.

That of the SVD, from which it is computed, is undefined at equal singular values. The matrices that
have them are the best conditioned of all: the identity, and any with orthonormal columns.
"""

from collections.abc import Mapping, Sequence

from fartensor._autograd.graph import Gradient
from fartensor._core.tensor import Tensor


def pull(
    gradients: Mapping[int, Tensor], wanted: Sequence[bool], x: Tensor, y: Tensor
) -> Sequence[Gradient]:
    g = gradients[0]
    tall = x.shape[-2] >= x.shape[-1]
    return [_of_tall(g, x, y) if tall else _of_tall(g.mT, x.mT, y.mT).mT]


def _of_tall(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The products are grouped so that none is larger than `x`."""
    inner = g @ y.mT
    columns, rows = g.mT @ (y @ y.mT), y.mT @ inner.mT
    return columns - x @ (y @ columns) + rows - rows @ (y @ x) - y.mT @ inner
