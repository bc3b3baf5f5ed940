"""Tensors as sets. All but `isin` wait, since the shape of their result depends on data."""

from __future__ import annotations

from math import prod
from typing import Any, Literal, NamedTuple

from fartensor._core import dimensions, recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import creation, cumulative, joining, manipulation, masks, searching, sorting
from fartensor_protos.ops.arguments import choice

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, ascending; or the distinct slices along an axis.

    As asked, it also gives where each first occurs, the indices that rebuild `ar` from them, and
    how often each occurs.
    """
    ar = recorder.as_tensor(ar)
    if axis is None:
        items = ar.reshape(-1)
    else:
        items = manipulation.moveaxis(ar, dimensions.axis_of(axis, ar.ndim), 0)
    rows = items.reshape(len(items), prod(items.shape[1:]))
    if items.ndim == 1 and not (return_index or return_inverse):
        ranked = sorting.sort(items)
    else:
        order = sorting.lexsort(list(rows.T[::-1]) or [creation.zeros_like(rows.sum(1))])
        ranked = items[order]
    is_new = creation.ones(len(items), bool, device=ar.device)
    differs = ranked[1:] != ranked[:-1]
    if equal_nan and items.ndim == 1 and ar.dtype.kind not in "biu":
        differs &= ranked[:-1] == ranked[:-1]  # The NaNs are last.
    is_new[1:] = differs.any(tuple(range(1, items.ndim))) if items.ndim > 1 else differs
    starts = masks.flatnonzero(is_new)

    results = [ranked[starts] if axis is None else manipulation.moveaxis(ranked[starts], 0, axis)]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = creation.empty_like(order)
        inverse[order] = cumulative.cumsum(is_new) - 1
        results.append(inverse.reshape(ar.shape) if axis is None else inverse)
    if return_counts:
        results.append(cumulative.diff(starts, append=len(items)))
    return tuple(results) if len(results) > 1 else results[0]


def unique_values(x: Operand) -> Tensor:
    """The distinct elements, ascending. Each NaN is distinct."""
    return recorder.as_tensor(unique(x, equal_nan=False))


def unique_counts(x: Operand) -> UniqueCountsResult:
    """`unique_values`, and how often each occurs."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Operand) -> UniqueInverseResult:
    """`unique_values`, and the indices that rebuild `x` from them."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: Operand) -> UniqueAllResult:
    """`unique_values`, where each first occurs, the indices that rebuild `x`, and their counts."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def isin(
    element: Operand,
    test_elements: Operand,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Literal["sort", "table"] | None = None,
) -> Tensor:
    """Whether each of `element` is among `test_elements`. Each `kind` gives the same."""
    choice("kind", kind, ("sort", "table", None))
    x1, x2 = recorder.as_tensors(element, test_elements)
    if not x2.size:
        return creation.full_like(x1, invert, bool)
    members = sorting.sort(x2, None)
    nearest = members[searching.searchsorted(members[:-1], x1)]
    return nearest != x1 if invert else nearest == x1


def intersect1d(
    ar1: Operand, ar2: Operand, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct elements that are in both, ascending; and if asked, where each first occurs."""
    x1, x2 = recorder.as_tensors(ar1, ar2)
    both = joining.concat([unique(x1), x2.reshape(-1)[:0]])
    common = both[isin(both, x2)]
    if not return_indices:
        return common
    firsts = [unique(x, return_index=True) for x in (x1, x2)]
    return common, *[at[searching.searchsorted(values, common)] for values, at in firsts]


def setxor1d(ar1: Operand, ar2: Operand, assume_unique: bool = False) -> Tensor:
    """The distinct elements that are in just one of the two, ascending."""
    x1, x2 = recorder.as_tensors(ar1, ar2)
    return sorting.sort(joining.append(setdiff1d(x1, x2), setdiff1d(x2, x1)))


def union1d(ar1: Operand, ar2: Operand) -> Tensor:
    """The distinct elements that are in either, ascending."""
    return recorder.as_tensor(unique(joining.append(ar1, ar2)))


def setdiff1d(ar1: Operand, ar2: Operand, assume_unique: bool = False) -> Tensor:
    """The distinct elements of `ar1` that are not in `ar2`, ascending."""
    ar1, ar2 = recorder.as_tensors(ar1, ar2)
    values: Tensor = ar1.reshape(-1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]
