"""Matrix products."""

from fartensor import _dispatch
from fartensor._tensor import Operand, Tensor


def matmul(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """The matrix product, `x1 @ x2`. Axes before the last two are batches, and broadcast."""
    return _dispatch.deliver("matmul", _dispatch.apply("matmul", (x1, x2)), out, accumulate)


def matrix_transpose(x: Operand, /) -> Tensor:
    """A view with the last two axes swapped."""
    return _dispatch.view("matrix_transpose", x)
