"""Cuts work into even pieces."""

from math import prod


def cuts(length: int, most: int) -> list[slice]:
    """Even pieces of at most `most`, or of one. None is longer than the first."""
    count = -(-length // max(most, 1))
    step = -(-length // count)
    return [slice(at, min(at + step, length)) for at in range(0, length, step)]


def boxes(outer: int, inner: int, most: int) -> list[tuple[slice, slice]]:
    """Pieces of a grid: several whole rows, or part of one."""
    return [(rows, part) for rows in cuts(outer, most // inner) for part in cuts(inner, most)]


def area(*box: slice) -> int:
    return prod([piece.stop - piece.start for piece in box])
