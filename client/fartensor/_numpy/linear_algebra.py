"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import dimensions, recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import joining, manipulation
from fartensor._numpy.outputs import deliver
from fartensor_protos.errors import ShapeError

__all__ = [
    "cross", "dot", "inner", "kron", "matmul", "matrix_transpose", "outer", "tensordot", "trace",
    "vdot", "vecdot",
]  # fmt: skip


def matmul(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """The matrix product, `x1 @ x2`. Axes before the last two are batches, and broadcast."""
    return deliver(recorder.apply("matmul", (x1, x2)), out, accumulate)


def matrix_transpose(x: Operand, /) -> Tensor:
    """A view with the last two axes swapped."""
    return recorder.view("matrix_transpose", x)


def tensordot(x1: Operand, x2: Operand, /, axes: int | Sequence[Any] = 2) -> Tensor:
    """The sum of products over pairs of axes: the last `axes` with the first, or two lists."""
    a, b = recorder.as_tensors(x1, x2)
    given = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    mine, theirs = (dimensions.axes_of(g, x.ndim) for g, x in zip(given, (a, b), strict=True))
    lengths = [a.shape[i] for i in mine]
    if lengths != [b.shape[i] for i in theirs]:
        raise ShapeError(f"axes {mine} of {a.shape} and {theirs} of {b.shape} differ")
    a = manipulation.moveaxis(a, mine, range(-len(mine), 0))
    b = manipulation.moveaxis(b, theirs, range(len(theirs)))
    rows, columns, inner = a.shape[: a.ndim - len(mine)], b.shape[len(mine) :], prod(lengths)
    product = a.reshape(prod(rows), inner) @ b.reshape(inner, prod(columns))
    return product.reshape(rows + columns)


def dot(a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    """The sum of products over the last axis of `a` and the last but one of `b`, if it has that."""
    if type(a) is not Tensor or type(b) is not Tensor:
        a, b = recorder.as_tensors(a, b)
    if not (a.ndim and b.ndim):
        return deliver(a * b, out)
    product = a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))
    return product if out is None else deliver(product, out)


def inner(a: Operand, b: Operand, /) -> Tensor:
    """The sum of products over the last axes."""
    a, b = recorder.as_tensors(a, b)
    return tensordot(a, b, (-1, -1))[()] if a.ndim and b.ndim else a * b


def vdot(a: Operand, b: Operand, /) -> Tensor:
    """`vecdot` of the flattened tensors."""
    return vecdot(*[x.reshape(-1) for x in recorder.as_tensors(a, b)])


def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along an axis, with those of `x1` conjugated."""
    a, b = (manipulation.moveaxis(x, axis, -1) for x in recorder.as_tensors(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    a = a.conj() if a.dtype.kind == "c" else a
    return (a[..., None, :] @ b[..., None])[..., 0, 0][()]


def outer(a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    """The matrix of each element of `a` times each of `b`."""
    a, b = recorder.as_tensors(a, b)
    return deliver(a.reshape(-1, 1) * b.reshape(-1), out)


def kron(a: Operand, b: Operand) -> Tensor:
    """The Kronecker product: a block of `b` for each element of `a`, scaled by it."""
    a, b = recorder.as_tensors(a, b)
    rank = max(a.ndim, b.ndim)
    pairs = list(zip(*[(1,) * (rank - x.ndim) + x.shape for x in (a, b)], strict=True))
    coarse = a.reshape([n for length, _ in pairs for n in (length, 1)])
    fine = b.reshape([n for _, length in pairs for n in (1, length)])
    return (coarse * fine).reshape([m * n for m, n in pairs])


def cross(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of length 3 along an axis."""
    a, b = (joining.unstack(x, axis=axis) for x in recorder.as_tensors(x1, x2))
    if (len(a), len(b)) != (3, 3):
        raise ShapeError(f"the vectors must have length 3, not {len(a)} and {len(b)}")
    parts = [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]
    return manipulation.moveaxis(joining.stack(parts, -1).copy(), -1, axis)


def trace(
    x: Operand, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum along a diagonal of two axes."""
    return manipulation.diagonal(x, offset, axis1, axis2).sum(-1, dtype)
