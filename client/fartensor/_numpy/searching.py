"""Functions that find where elements are."""

from __future__ import annotations

from math import prod
from typing import Any, Literal

import numpy as np

from fartensor._core import dimensions, recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, ShapeLike, Tensor
from fartensor._numpy import creation, joining, manipulation, precision, selection
from fartensor._numpy.masks import nonzero, ravelled, unravelled, where
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError

__all__ = ["argwhere", "digitize", "ravel_multi_index", "searchsorted", "unravel_index"]


def argwhere(x: Operand, /) -> Tensor:
    """The indices of the nonzero elements, as a row for each. It waits for their number."""
    x = recorder.as_tensor(x)
    return joining.stack(nonzero(x if x.ndim else x[None]))[: x.ndim].T


def searchsorted(
    a: Operand, v: Operand, side: Literal["left", "right"] = "left", sorter: Operand | None = None
) -> Tensor:
    """Where each element of `v` would go in the ascending vector `a`, or in `a[sorter]`."""
    if sorter is not None:
        a, order = recorder.as_tensors(a, sorter)
        if order.shape != a.shape:
            raise ShapeError(f"a sorter of shape {order.shape} does not suit {a.shape}")
        a = selection.take(a, order)
    sought = np.asarray(v) if isinstance(v, int | float | complex) else v
    return recorder.apply("searchsorted", (a, sought), params_of(side=side))


def digitize(x: Operand, bins: Operand, right: bool = False) -> Tensor:
    """The number of each element's bin, given edges that rise or fall. It waits for the edges."""
    x, edges = recorder.as_tensors(x, bins)
    if "c" in (x.dtype.kind, edges.dtype.kind):
        raise DTypeError("does not take complex numbers")
    values = np.asarray(bins.detach() if isinstance(bins, Tensor) else bins)
    side: Any = "left" if right else "right"
    if (values[:-1] <= values[1:]).all():
        return searchsorted(edges, x, side)
    if not (values[:-1] >= values[1:]).all():
        raise ArgumentError("bins must rise or fall all the way")
    return edges.size - searchsorted(edges[::-1], x, side)


def unravel_index(indices: Operand, shape: ShapeLike) -> tuple[Tensor, ...]:
    """Positions in a flattened tensor of this shape, as an index for each axis."""
    lengths = _lengths(shape)
    return unravelled(_within(recorder.as_tensor(indices), prod(lengths)), lengths)[: len(lengths)]


def ravel_multi_index(multi_index: Any, dims: ShapeLike) -> Tensor:
    """The reverse of `unravel_index`."""
    lengths = _lengths(dims)
    indices = recorder.as_tensors(*multi_index)
    if len(indices) != len(lengths):
        raise ShapeError(f"{len(indices)} indices do not suit {lengths}")
    return ravelled(list(map(_within, indices, lengths)), lengths)


def _lengths(shape: ShapeLike) -> tuple[int, ...]:
    lengths = dimensions.integers("shape", shape)
    if min(lengths, default=0) < 0 or prod(lengths) >= 1 << 63:
        raise ShapeError(f"shape {lengths} has a negative length, or passes 2**63 elements")
    return lengths


def _within(indices: Tensor, length: int) -> Tensor:
    """The indices, as a result that fails unless all are from 0 to below `length`."""
    zeros = creation.zeros((), precision.index_dtype(indices), device=indices.device)
    ends = joining.stack([indices.min(), indices.max()]) if indices.size else indices
    ends = ends.astype(zeros.dtype, copy=False) if ends.dtype.kind in "iu" else ends
    # `take` makes the check. It would let a negative index count from the end.
    probe = manipulation.broadcast_to(zeros, length)[where(ends < 0, length, ends)]
    return indices.astype(probe.dtype, copy=False) + probe.sum()
