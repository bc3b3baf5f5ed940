"""The gradient of a pseudo-inverse, in closed form.

That of the SVD, from which it is computed, is undefined at equal singular values. The matrices that
have them are the best conditioned of all: the identity, and any with orthonormal columns.
"""

from collections.abc import Mapping, Sequence

from fartensor._autograd.graph import Gradient, Node, Place, Saved, attach
from fartensor._autograd.recording import place_of
from fartensor._tensor import Tensor


def record_pseudo_inverse(x: Tensor, inverse: Tensor) -> Tensor:
    """Note that a new tensor is the pseudo-inverse of a real `x` of constant rank. Gives it."""
    source = place_of(x)
    node = Node("linalg.pinv", (source,), _pull, (Saved(x, source), Saved(inverse, 0)))
    return attach(inverse, Place(node, 0, inverse._spec, inverse._device))


def _pull(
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
