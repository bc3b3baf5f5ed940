"""Sorting. The order is ascending, with NaNs last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fartensor._core import dimensions, recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, ShapeLike, Tensor
from fartensor._numpy import manipulation, selection
from fartensor_protos.dtypes import COMPLEX64, COMPLEX128, narrowed
from fartensor_protos.errors import ArgumentError, ShapeError, quote
from fartensor_protos.ops.arguments import choice

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort", "sort_complex", "topk"]

# Along a shorter axis, `topk` might as well sort.
_SELECT_FROM = 512


class TopKResult(NamedTuple):
    values: Tensor
    indices: Tensor


def sort(
    a: Operand,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """A sorted copy; with `axis=None`, flattened. It is stable, which suits every `kind`."""
    _is_stable(kind, stable)
    a, axis = _lanes(a, axis, order)
    if descending:
        return manipulation.flip(sort(manipulation.flip(a, axis), axis), axis)
    return recorder.apply("sort", (a,), params_of(axis=axis))


def argsort(
    a: Operand,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The indices that would sort `a`. With `stable=False` it is quicker, and ties go any way."""
    a, axis = _lanes(a, axis, order)
    if descending:
        backward = argsort(manipulation.flip(a, axis), axis, kind, stable=stable)
        return a.shape[axis] - 1 - manipulation.flip(backward, axis)
    stable = _is_stable(kind, stable)
    return recorder.apply("argsort", (a,), params_of(axis=axis, stable=stable))


def sort_complex(a: Operand) -> Tensor:
    """A sorted copy, as complex numbers."""
    x = sort(a)
    is_short = x.dtype.kind in "iu" and x.itemsize <= 2
    wanted = x.dtype if x.dtype.kind == "c" else COMPLEX64 if is_short else COMPLEX128
    return x.astype(narrowed(wanted, x.device.dtypes), copy=False)


def partition(
    a: Operand,
    kth: ShapeLike,
    axis: int | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: None = None,
) -> Tensor:
    """A copy with element `kth` in its sorted place, and none that is larger before it."""
    choice("kind", kind, ("introselect",))
    a, axis = _lanes(a, axis, order)
    return recorder.apply("partition", (a,), params_of(kth=kth, axis=axis))


def argpartition(
    a: Operand,
    kth: ShapeLike,
    axis: int | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: None = None,
) -> Tensor:
    """The indices that would partition `a`."""
    choice("kind", kind, ("introselect",))
    a, axis = _lanes(a, axis, order)
    return recorder.apply("argpartition", (a,), params_of(kth=kth, axis=axis))


def lexsort(keys: Sequence[Operand] | Tensor, axis: int = -1) -> Tensor:
    """The indices that sort by the last key, with ties settled by the one before, and so on."""
    if not len(keys):
        raise ArgumentError("give at least one key")
    first, *others = recorder.as_tensors(*keys)
    if shapes := [key.shape for key in others if key.shape != first.shape]:
        raise ShapeError(f"keys of shapes {first.shape} and {shapes[0]} differ")
    order = argsort(first, axis)
    for key in others:
        again = argsort(selection.take_along_axis(key, order, axis), axis)
        order = selection.take_along_axis(order, again, axis)
    return order


def topk(x: Operand, k: int, /, axis: int = -1, *, largest: bool = True) -> TopKResult:
    """The `k` largest elements along an axis, or the smallest, best first, and their indices.

    Of equal elements the earlier comes first. A NaN counts as the largest.
    """
    x, axis = dimensions.along_or_flat(x, axis)
    if not 0 <= k <= x.shape[axis]:
        raise ArgumentError(f"k must be from 0 to {x.shape[axis]}, not {k}")
    if x.shape[axis] < max(_SELECT_FROM, 4 * k) or not k:
        indices = argsort(x, axis, descending=largest)[dimensions.along(axis, slice(k))].copy()
    else:
        best = manipulation.moveaxis(
            _best(manipulation.moveaxis(x, axis, -1), k, largest), -1, axis
        )
        order = argsort(selection.take_along_axis(x, best, axis), axis, descending=largest)
        indices = selection.take_along_axis(best, order, axis)
    return TopKResult(selection.take_along_axis(x, indices, axis), indices)


def _lanes(given: Operand, axis: int | None, order: object) -> tuple[Tensor, int]:
    x = recorder.as_tensor(given)
    if order is not None:
        raise ArgumentError("order names fields, and a tensor has none")
    return dimensions.along_or_flat(x, axis)


def _is_stable(kind: str | None, stable: bool | None) -> bool:
    """Whether ties must keep their order. NumPy knows a `kind` by its first letter."""
    letter = "s" if kind is None else str(kind)[:1].lower()
    if letter not in ("q", "h", "m", "s"):
        raise ArgumentError(
            f"kind must be quicksort, heapsort, mergesort or stable, not {quote(kind)}"
        )
    return letter in "ms" and (stable is not False or kind is not None)


def _best(x: Tensor, k: int, largest: bool) -> Tensor:
    """The indices of the `k` best along the last axis, in their own order, with no full sort."""
    at = x.shape[-1] - k if largest else k - 1
    bar = partition(x, at)[..., at, None]
    high, low = (x, bar) if largest else (bar, x)
    ahead = (high > low) | (high != high) & (low == low)
    level = (x == bar) | (x != x) & (bar != bar)
    chosen = ahead | level & (level.cumsum(-1) <= k - ahead.sum(-1, keepdims=True))
    count = x.size // x.shape[-1] * k
    flat = recorder.apply("flatnonzero", (chosen,), params_of(count=count))
    return flat.reshape(*x.shape[:-1], k) % x.shape[-1]
