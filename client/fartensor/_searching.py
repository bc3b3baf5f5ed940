"""Functions that find where elements are."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, Literal, overload

import numpy as np

from fartensor import (
    _axes,
    _creation,
    _dispatch,
    _joining,
    _manipulation,
    _reductions,
    _selection,
)
from fartensor._prepare import params_of
from fartensor._tensor import Operand, ShapeLike, Tensor
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError


def flatnonzero(x: Operand, /) -> Tensor:
    """The positions of the nonzero elements in the flattened tensor. It waits for their number."""
    x = _dispatch.as_tensor(x)
    # `x[mask] += 1` asks twice about one mask.
    asked, storage = (x._storage.version, x._spec, x._layout), x._storage
    known, count = storage.nonzero
    if known != asked:
        count = int(_reductions.count_nonzero(x))
        storage.nonzero = asked, count
    return _dispatch.apply("flatnonzero", (x,), (("count", count),))


def nonzero(x: Operand, /) -> tuple[Tensor, ...]:
    """The indices of the nonzero elements, as a tensor for each axis. It waits for their number."""
    x = _dispatch.as_tensor(x)
    if not x.ndim:
        raise ShapeError("nonzero: a 0-d tensor has no indices")
    return unravelled(flatnonzero(x), x.shape)


def argwhere(x: Operand, /) -> Tensor:
    """The indices of the nonzero elements, as a row for each. It waits for their number."""
    x = _dispatch.as_tensor(x)
    return _joining.stack(nonzero(x if x.ndim else x[None]))[: x.ndim].T


@overload
def where(condition: Operand, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Operand, x1: Operand, x2: Operand, /) -> Tensor: ...
def where(
    condition: Operand, x1: Operand | None = None, x2: Operand | None = None, /
) -> Tensor | tuple[Tensor, ...]:
    """`x1` where `condition` is nonzero, and `x2` elsewhere. With neither, it is `nonzero`."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ArgumentError("where: give both x1 and x2, or neither")
    return _dispatch.apply("where", (condition, x1, x2))


def searchsorted(
    a: Operand,
    v: Operand,
    side: Literal["left", "right"] = "left",
    sorter: Operand | None = None,
) -> Tensor:
    """Where each element of `v` would go in the ascending vector `a`, or in `a[sorter]`."""
    if sorter is not None:
        a, order = _dispatch.as_tensors(a, sorter)
        if order.shape != a.shape:
            raise ShapeError(
                f"searchsorted: a sorter of shape {order.shape} does not suit {a.shape}"
            )
        a = _selection.take(a, order)
    sought = np.asarray(v) if isinstance(v, int | float | complex) else v
    return _dispatch.apply("searchsorted", (a, sought), params_of(side=side))


def digitize(x: Operand, bins: Operand, right: bool = False) -> Tensor:
    """The number of each element's bin, given edges that rise or fall. It waits for the edges."""
    x, edges = _dispatch.as_tensors(x, bins)
    if "c" in (x.dtype.kind, edges.dtype.kind):
        raise DTypeError("digitize: does not take complex numbers")
    values = np.asarray(bins.detach() if isinstance(bins, Tensor) else bins)
    side: Any = "left" if right else "right"
    if (values[:-1] <= values[1:]).all():
        return searchsorted(edges, x, side)
    if not (values[:-1] >= values[1:]).all():
        raise ArgumentError("digitize: bins must rise or fall all the way")
    return edges.size - searchsorted(edges[::-1], x, side)


def unravel_index(indices: Operand, shape: ShapeLike) -> tuple[Tensor, ...]:
    """Positions in a flattened tensor of this shape, as an index for each axis."""
    lengths = _lengths("unravel_index", shape)
    return unravelled(_within(_dispatch.as_tensor(indices), prod(lengths)), lengths)[: len(lengths)]


def ravel_multi_index(multi_index: Any, dims: ShapeLike) -> Tensor:
    """The reverse of `unravel_index`."""
    lengths = _lengths("ravel_multi_index", dims)
    indices = _dispatch.as_tensors(*multi_index)
    if len(indices) != len(lengths):
        raise ShapeError(f"ravel_multi_index: {len(indices)} indices do not suit {lengths}")
    return ravelled(list(map(_within, indices, lengths)), lengths)


def _lengths(op: str, shape: ShapeLike) -> tuple[int, ...]:
    lengths = _axes.integers(op, "shape", shape)
    if min(lengths, default=0) < 0 or prod(lengths) >= 1 << 63:
        raise ShapeError(f"{op}: shape {lengths} has a negative length, or passes 2**63 elements")
    return lengths


def unravelled(flat: Tensor, shape: Sequence[int]) -> tuple[Tensor, ...]:
    found = []
    for length in shape[:0:-1]:
        flat, index = divmod(flat, max(length, 1))
        found.append(index)
    return (flat, *found[::-1])


def ravelled(indices: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    flat = indices[0]
    for index, length in zip(indices[1:], shape[1:], strict=True):
        flat = flat * length + index
    return flat


def _within(indices: Tensor, length: int) -> Tensor:
    """The indices, as a result that fails unless all are from 0 to below `length`."""
    zeros = _creation.zeros((), _dispatch.index_dtype(indices), device=indices.device)
    # `take` makes the check. It would let a negative index count from the end.
    probe = _manipulation.broadcast_to(zeros, length)[where(indices < 0, length, indices)]
    return indices.astype(probe.dtype, copy=False) + probe
