"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import dimensions, recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import joining, manipulation
from fartensor._numpy.outputs import Options, deliver, formula_into
from fartensor_protos.errors import ArgumentError, ShapeError, UnsupportedError
from fartensor_protos.leaving import left_to_numpy

__all__ = [
    "cross", "dot", "inner", "kron", "matmul", "matrix_transpose", "matvec", "outer", "tensordot",
    "trace", "vdot", "vecdot", "vecmat",
]  # fmt: skip


def matmul(
    x1: Operand,
    x2: Operand,
    /,
    out: Tensor | None = None,
    *,
    axes: Any = None,
    **options: Unpack[Options],
) -> Tensor:
    """The matrix product, `x1 @ x2`. Axes before the last two are batches, and broadcast."""
    return _product(_matrices, (x1, x2), out, axes, options)


def matvec(
    x1: Operand,
    x2: Operand,
    /,
    out: Tensor | None = None,
    *,
    axes: Any = None,
    **options: Unpack[Options],
) -> Tensor:
    """The products of the matrices in the last two axes with the vectors in the last."""
    return _product(_matrix_by_vector, (x1, x2), out, axes, options)


def vecmat(
    x1: Operand,
    x2: Operand,
    /,
    out: Tensor | None = None,
    *,
    axes: Any = None,
    **options: Unpack[Options],
) -> Tensor:
    """The products of the conjugated vectors in the last axis with the matrices in the last two."""
    return _product(_vector_by_matrix, (x1, x2), out, axes, options)


def _matrices(x1: Operand, x2: Operand) -> Tensor:
    return recorder.apply("matmul", (x1, x2))


def _matrix_by_vector(x1: Operand, x2: Operand) -> Tensor:
    return (_batch(x1, 2) @ _batch(x2, 1)[..., None])[..., 0]


def _vector_by_matrix(x1: Operand, x2: Operand) -> Tensor:
    return (_batch(x1, 1).conj()[..., None, :] @ _batch(x2, 2))[..., 0, :]


def _batch(given: Operand, rank: int) -> Tensor:
    x = recorder.as_tensor(given)
    if x.ndim < rank:
        raise ShapeError(f"shape {x.shape} is not that of {('vectors', 'matrices')[rank - 1]}")
    return x


def _product(
    formula: Callable[..., Tensor],
    operands: Sequence[Operand],
    out: Tensor | None,
    axes: Any,
    options: Options,
) -> Tensor:
    if axes is not None:
        raise left_to_numpy(UnsupportedError("takes no axes; use moveaxis"))
    if formula is _matrices and out is None and not options:
        return formula(*operands)
    if "where" in options:
        raise ArgumentError("a product takes no where")
    accumulate = options.pop("accumulate", False)
    result = formula_into("product", formula, operands, None, options)
    return deliver(result, out, accumulate, options.get("casting", "same_kind"))


def matrix_transpose(x: Operand, /) -> Tensor:
    """A view with the last two axes swapped."""
    return recorder.view("matrix_transpose", x)


def tensordot(a: Operand, b: Operand, axes: int | Sequence[Any] = 2) -> Tensor:
    """The sum of products over pairs of axes: the last `axes` with the first, or two lists."""
    a, b = recorder.as_tensors(a, b)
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


def vecdot(
    x1: Operand,
    x2: Operand,
    /,
    out: Tensor | None = None,
    *,
    axis: int = -1,
    keepdims: bool = False,
    axes: Any = None,
    **options: Unpack[Options],
) -> Tensor:
    """The dot products of the vectors along an axis, with those of `x1` conjugated."""

    def dots(*operands: Operand) -> Tensor:
        a, b = (manipulation.moveaxis(x, axis, -1) for x in operands)
        if a.shape[-1] != b.shape[-1]:
            raise ShapeError(f"the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
        products = _vector_by_matrix(a, b[..., None])
        return manipulation.moveaxis(products, -1, axis) if keepdims else products[..., 0][()]

    return _product(dots, (x1, x2), out, axes, options)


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


def cross(
    a: Operand,
    b: Operand,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """The cross products of vectors of length 3, or 2. `axis` stands for all three axes."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = recorder.as_tensors(a, b)
    u: Any = joining.unstack(a, axis=axisa)
    v: Any = joining.unstack(b, axis=axisb)
    if not {len(u), len(v)} <= {2, 3}:
        raise ShapeError(f"the vectors must have length 3 or 2, not {len(u)} and {len(v)}")
    if len(u) == len(v) == 2:
        return cast(Tensor, u[0] * v[1] - u[1] * v[0])
    u, v = (*u, 0)[:3], (*v, 0)[:3]
    parts = [u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)]
    return manipulation.moveaxis(joining.stack(parts, -1).copy(), -1, axisc)


def trace(
    a: Operand,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sum along a diagonal of two axes."""
    return manipulation.diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)
