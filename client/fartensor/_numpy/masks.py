"""From a mask to the positions or the values that it selects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

from fartensor._core import recorder, selections
from fartensor._core.tensor import Operand, Tensor
from fartensor_protos.errors import ArgumentError, ShapeError

__all__ = ["flatnonzero", "nonzero", "where"]


def flatnonzero(a: Operand) -> Tensor:
    """The positions of the nonzero elements in the flattened tensor."""
    return selections.positions_in(recorder.as_tensor(a))


def nonzero(a: Operand) -> tuple[Tensor, ...]:
    """The indices of the nonzero elements, as a tensor for each axis."""
    a = recorder.as_tensor(a)
    if not a.ndim:
        raise ShapeError("a 0-d tensor has no indices")
    return unravelled(flatnonzero(a), a.shape)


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
        raise ArgumentError("give both x1 and x2, or neither")
    return recorder.apply("where", (condition, x1, x2))


def unravelled(flat: Tensor, shape: Sequence[int]) -> tuple[Tensor, ...]:
    found = []
    for length in shape[:0:-1]:
        rest = flat // max(length, 1)  # Unlike a remainder, this is vectorised.
        found.append(flat - rest * max(length, 1))
        flat = rest
    return (flat, *found[::-1])


def ravelled(indices: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    flat = indices[0]
    for index, length in zip(indices[1:], shape[1:], strict=True):
        flat = flat * length + index
    return flat
