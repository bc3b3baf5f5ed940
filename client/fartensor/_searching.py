"""Functions that find where elements are."""

from math import prod
from typing import Any, Literal, overload

import numpy as np

from fartensor import _axes, _creation, _dispatch, _joining, _reductions, _selection
from fartensor._prepare import params_of
from fartensor._tensor import Operand, ShapeLike, Tensor
from fartensor_protos.errors import ArgumentError, ShapeError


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
    return unravel_index(flatnonzero(x), x.shape)


def argwhere(x: Operand, /) -> Tensor:
    """The indices of the nonzero elements, as a row for each. It waits for their number."""
    x = _dispatch.as_tensor(x)
    return _joining.stack(nonzero(x if x.ndim else x[None]), axis=1)[:, : x.ndim]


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
    x1: Operand,
    x2: Operand,
    /,
    side: Literal["left", "right"] = "left",
    sorter: Operand | None = None,
) -> Tensor:
    """Where each element of `x2` would go in the ascending vector `x1`, or in `x1[sorter]`."""
    if sorter is not None:
        x1 = _selection.take(x1, sorter)
    sought = np.asarray(x2) if isinstance(x2, int | float | complex) else x2
    return _dispatch.apply("searchsorted", (x1, sought), params_of(side=side))


def digitize(x: Operand, bins: Operand, right: bool = False) -> Tensor:
    """The number of each element's bin, given edges that rise or fall."""
    x, edges = _dispatch.as_tensors(x, bins)
    side: Any = "left" if right else "right"
    rising = searchsorted(edges, x, side)
    if edges.size < 2:
        return rising
    return where(edges[0] <= edges[-1], rising, edges.size - searchsorted(edges[::-1], x, side))


def unravel_index(indices: Operand, shape: ShapeLike) -> tuple[Tensor, ...]:
    """Positions in a flattened tensor of this shape, as an index for each axis."""
    flat, lengths = _dispatch.as_tensor(indices), _axes.integers("unravel_index", "shape", shape)
    found = []
    for length in lengths[:0:-1]:
        flat, index = divmod(flat, max(length, 1))
        found.append(index)
    return (flat, *found[::-1])


def ravel_multi_index(multi_index: Any, dims: ShapeLike) -> Tensor:
    """The reverse of `unravel_index`. The indices are not checked."""
    lengths = _axes.integers("ravel_multi_index", "dims", dims)
    indices = _dispatch.as_tensors(*multi_index)
    if len(indices) != len(lengths):
        raise ShapeError(f"ravel_multi_index: {len(indices)} indices do not suit {lengths}")
    flat = _creation.asarray(0, device=indices[0].device)
    for axis, index in enumerate(indices, 1):
        flat = flat + index.astype(flat.dtype) * prod(lengths[axis:])
    return flat
