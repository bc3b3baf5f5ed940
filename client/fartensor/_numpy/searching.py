"""Functions that find where elements are."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, Literal, get_args

import numpy as np

from fartensor._core import axis_order, dimensions, recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, ShapeLike, Tensor, make_owner
from fartensor._numpy import datatypes, joining, manipulation, precision, selection
from fartensor._numpy.conditions import provided, values_of
from fartensor._numpy.masks import nonzero, ravelled, unravelled
from fartensor._numpy.outputs import deliver
from fartensor._numpy.selection import Mode
from fartensor_protos.dtypes import narrowed
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError
from fartensor_protos.ops.arguments import choice

__all__ = ["argwhere", "choose", "digitize", "ravel_multi_index", "searchsorted", "unravel_index"]


def argwhere(a: Operand) -> Tensor:
    """The indices of the nonzero elements, as a row for each. It waits for their number."""
    a = recorder.as_tensor(a)
    return joining.stack(nonzero(a if a.ndim else a[None]))[: a.ndim].T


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


def unravel_index(
    indices: Operand, shape: ShapeLike, order: Literal["C", "F"] = "C"
) -> tuple[Tensor, ...]:
    """Positions in a flattened tensor of this shape, as an index for each axis."""
    step = -1 if axis_order.letter(order, "C", "CF") == "F" else 1
    lengths = _lengths(shape)[::step]
    flat = _within(indices, recorder.as_tensor(indices), prod(lengths), "raise")
    return unravelled(flat, lengths)[: len(lengths)][::step]


def ravel_multi_index(
    multi_index: Any,
    dims: ShapeLike,
    mode: Mode | Sequence[Mode] = "raise",
    order: Literal["C", "F"] = "C",
) -> Tensor:
    """The reverse of `unravel_index`. There may be a `mode` for each axis."""
    step = -1 if axis_order.letter(order, "C", "CF") == "F" else 1
    lengths, given = _lengths(dims), list(multi_index)
    modes = [mode] * len(lengths) if isinstance(mode, str) else mode
    if not len(given) == len(modes) == len(lengths):
        raise ShapeError(f"{len(given)} indices and {len(modes)} modes do not suit {lengths}")
    tensors = recorder.as_tensors(*given)
    fitted = list(map(_fitted, given, tensors, lengths, modes))
    flat = ravelled([indices for indices, _ in fitted][::step], lengths[::step])
    for (_, holds), length in zip(fitted, lengths, strict=True):
        flat = provided(holds, flat, _outside(length))
    return flat


def choose(
    a: Operand, choices: Sequence[Operand], out: Tensor | None = None, mode: Mode = "raise"
) -> Tensor:
    """For each element of `a`, the element of the choice that it is the number of."""
    numbers, *options = recorder.as_tensors(a, *choices)
    dtype = datatypes.result_type(*datatypes.weak_or_else(choices, options))
    numbers = _within(a, numbers, len(options), mode)
    numbers, *options = manipulation.broadcast_arrays(numbers, *options)
    stacked = joining.stack(options, dtype=narrowed(dtype, numbers.device.dtypes), casting="unsafe")
    chosen = make_owner(selection.take_along_axis(stacked, numbers[None], 0)[0])
    return deliver(chosen, out, casting="unsafe")


def _lengths(shape: ShapeLike) -> tuple[int, ...]:
    lengths = dimensions.integers("shape", shape)
    if min(lengths, default=0) < 0 or prod(lengths) >= 1 << 63:
        raise ShapeError(f"shape {lengths} has a negative length, or passes 2**63 elements")
    return lengths


def _within(given: Operand, indices: Tensor, length: int, mode: Mode) -> Tensor:
    """Indices from 0 to below `length`. Unless the mode makes them so, the result may fail."""
    indices, holds = _fitted(given, indices, length, mode)
    return provided(holds, indices, _outside(length))


def _fitted(given: Operand, indices: Tensor, length: int, mode: Mode) -> tuple[Tensor, Any]:
    """The indices as the mode makes them, and whether they are all in range."""
    if indices.dtype.kind not in "biu":
        raise DTypeError(f"indices must be integers, not {indices.dtype}")
    values = values_of(given, indices)
    indices = indices.astype(precision.index_dtype(indices), copy=False)
    if choice("mode", mode, get_args(Mode)) != "raise" and length:
        return indices % length if mode == "wrap" else indices.clip(0, length - 1), True
    return indices, not values.size or (values.min() >= 0) & (values.max() < length)


def _outside(length: int) -> ArgumentError:
    return ArgumentError(f"an index is not from 0 to below {length}")
