"""In which order NumPy lays a tensor's axes out in memory. An order lists them outermost first."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, TypeAlias

from fartensor_protos.errors import ArgumentError, quote
from fartensor_protos.spec import Layout, Shape, Spec, contiguous, is_row_major

Order: TypeAlias = Literal["C", "F", "A", "K"]
Axes: TypeAlias = tuple[int, ...]
Strides: TypeAlias = tuple[int, ...]


def letter(order: object, default: Order, allowed: str = "CFAK") -> str:
    """NumPy's `order` argument, checked."""
    if order is None:
        return default
    if not (isinstance(order, str) and len(order) == 1 and order.upper() in allowed):
        choices = ", ".join(map(repr, allowed))
        raise ArgumentError(f"order must be one of {choices}, not {quote(order)}")
    return order.upper()


@lru_cache(maxsize=4096)
def is_permuted(strides: Strides) -> bool:
    """Whether some axis has longer steps than one before it. Broadcast axes do not count."""
    return any(outer < inner for outer, inner in pairwise(map(abs, filter(None, strides))))


def is_column_major(spec: Spec, layout: Layout | None) -> bool:
    strides, offset = layout or contiguous(spec)
    return is_row_major(Spec(spec.shape[::-1], spec.dtype), Layout(strides[::-1], offset))


@lru_cache(maxsize=4096)
def for_results(rank: int, *operands: Strides) -> Axes:
    """That of an elementwise result: what the operands agree on, and otherwise row-major."""
    padded = [(0,) * (rank - len(strides)) + strides for strides in operands]
    order: list[int] = []
    for axis in reversed(range(rank)):
        place = 0
        for at, other in enumerate(order):
            votes = [abs(s[axis]) < abs(s[other]) for s in padded if s[axis] and s[other]]
            if not all(votes):
                break
            if votes:
                place = at + 1
        order.insert(place, axis)
    return tuple(order)


def for_copy(order: str, spec: Spec, layout: Layout | None) -> Axes:
    """That of a copy of a tensor, or of a new one like it."""
    axes = tuple(range(len(spec.shape)))
    if order == "F":
        return axes[::-1]
    if order == "C" or layout is None or is_row_major(spec, layout):
        return axes
    if is_column_major(spec, layout):
        return axes[::-1]
    return axes if order == "A" else tuple(sorted(axes, key=lambda at: -abs(layout.strides[at])))


def changes_anything(order: Axes, shape: Shape) -> bool:
    """Whether it is not row-major, once the axes of length 1 are left out."""
    long = [axis for axis in order if shape[axis] > 1]
    return long != sorted(long) and 0 not in shape


def inverse(order: Sequence[int]) -> Axes:
    """The permutation that puts these axes back in rising order."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))
