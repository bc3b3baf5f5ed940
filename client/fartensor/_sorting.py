"""Sorting. The order is ascending, with NaNs last."""

from collections.abc import Sequence
from typing import NamedTuple

from fartensor import _axes, _dispatch, _manipulation, _selection
from fartensor._prepare import params_of
from fartensor._tensor import Operand, ShapeLike, Tensor
from fartensor_protos.errors import ArgumentError


class TopKResult(NamedTuple):
    values: Tensor
    indices: Tensor


def sort(
    x: Operand,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """A sorted copy; with `axis=None`, flattened. It is always stable."""
    x, axis = _lanes("sort", x, axis)
    if descending:
        return _manipulation.flip(sort(_manipulation.flip(x, axis), axis), axis)
    return _dispatch.apply("sort", (x,), params_of(axis=axis))


def argsort(
    x: Operand,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The indices that would sort `x`. With `stable=False` it is quicker, and ties go any way."""
    x, axis = _lanes("argsort", x, axis)
    if descending:
        backward = argsort(_manipulation.flip(x, axis), axis, kind, stable=stable)
        return x.shape[axis] - 1 - _manipulation.flip(backward, axis)
    stable = stable is not False and kind not in ("quicksort", "heapsort")
    return _dispatch.apply("argsort", (x,), params_of(axis=axis, stable=stable))


def partition(x: Operand, kth: ShapeLike, axis: int | None = -1) -> Tensor:
    """A copy with element `kth` in its sorted place, and none larger before it. It sorts fully."""
    return sort(*_partitioned("partition", x, kth, axis))


def argpartition(x: Operand, kth: ShapeLike, axis: int | None = -1) -> Tensor:
    """The indices that would partition `x`."""
    return argsort(*_partitioned("argpartition", x, kth, axis), stable=False)


def lexsort(keys: Sequence[Operand] | Tensor, axis: int = -1) -> Tensor:
    """The indices that sort by the last key, with ties settled by the one before, and so on."""
    first, *others = _dispatch.as_tensors(*keys)
    order = argsort(first, axis)
    for key in others:
        again = argsort(_selection.take_along_axis(key, order, axis), axis)
        order = _selection.take_along_axis(order, again, axis)
    return order


def topk(x: Operand, k: int, /, axis: int = -1, *, largest: bool = True) -> TopKResult:
    """The `k` largest elements along an axis, or the smallest, best first, and their indices.

    Of equal elements the earlier comes first. A NaN counts as the largest.
    """
    x, axis = _lanes("topk", x, axis)
    if not 0 <= k <= x.shape[axis]:
        raise ArgumentError(f"topk: k must be from 0 to {x.shape[axis]}, not {k}")
    indices = argsort(x, axis, descending=largest)[_axes.along(axis, slice(k))].copy()
    return TopKResult(_selection.take_along_axis(x, indices, axis), indices)


def _lanes(op: str, x: Operand, axis: int | None) -> tuple[Tensor, int]:
    x = _dispatch.as_tensor(x)
    return (x.reshape(-1), 0) if axis is None else (x, _axes.axis_of(op, axis, x.ndim))


def _partitioned(op: str, x: Operand, kth: ShapeLike, axis: int | None) -> tuple[Tensor, int]:
    x, axis = _lanes(op, x, axis)
    for k in _axes.integers(op, "kth", kth):
        if not -x.shape[axis] <= k < x.shape[axis]:
            raise ArgumentError(f"{op}: kth={k} is out of range for length {x.shape[axis]}")
    return x, axis
