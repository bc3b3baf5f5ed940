"""Interpolation, convolution and phases."""

from __future__ import annotations

from math import pi
from typing import Literal, TypeAlias

import numpy as np

from fartensor._core import recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import (
    creation,
    cumulative,
    elementwise,
    joining,
    manipulation,
    masks,
    padding,
    precision,
    searching,
)
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError

__all__ = ["convolve", "correlate", "interp", "unwrap"]

Mode: TypeAlias = Literal["full", "same", "valid"]


def interp(
    x: Operand,
    xp: Operand,
    fp: Operand,
    left: float | None = None,
    right: float | None = None,
    period: float | None = None,
) -> Tensor:
    """The values at `x` of the line through the points `(xp, fp)`, where `xp` ascends.

    With a `period`, the points repeat, and may be in any order.
    """
    x, xp, fp = map(precision.as_double, recorder.as_tensors(x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(f"shapes {xp.shape} and {fp.shape} are not those of points")
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise DTypeError("only the values fp may be complex")
    if fp.dtype.kind == "c":  # Part by part, or an infinity in one would spoil the other.
        y = creation.empty_like(x, fp.dtype)
        for part in ("real", "imag"):
            ends = [None if end is None else getattr(end, part) for end in (left, right)]
            setattr(y, part, interp(x, xp, getattr(fp, part), ends[0], ends[1], period))
        return recorder.finished(y)[()]
    if period is not None:
        if not period:
            raise ArgumentError("the period must not be zero")
        x, xp, left, right = x % abs(period), xp % abs(period), None, None
        order = xp.argsort()
        xp, fp = (padding.pad(y[order], 1, "wrap") for y in (xp, fp))
        xp = joining.concat([xp[:1] - abs(period), xp[1:-1], xp[-1:] + abs(period)])
    after = searching.searchsorted(xp, x, "right")
    before, after = (after - 1).clip(0), after.clip(max=xp.size - 1)
    x0, y0, x1, y1 = xp[before], fp[before], xp[after], fp[after]
    # Beyond the ends there is no interval, and a division by zero would spoil the gradient.
    slope = (y1 - y0) / masks.where(after == before, 1, x1 - x0)
    y = slope * (x - x0) + y0
    # An infinity can spoil a line that has a value: from its other end, if level, or at a point.
    y = masks.where(y == y, y, slope * (x - x1) + y1)
    settled = (x == x0) | (y0 == y1) & (x == x) & (x0 == x0)
    y = masks.where(settled & ~elementwise.isfinite(y), y0, y)
    y = masks.where(x < xp[0], fp[0] if left is None else left, y)
    return masks.where(x > xp[-1], fp[-1] if right is None else right, y)


def convolve(a: Operand, v: Operand, mode: Mode = "full") -> Tensor:
    """The discrete convolution of two vectors."""
    return recorder.apply("convolve", _vectors(a, v), params_of(mode=mode))


def correlate(a: Operand, v: Operand, mode: Mode = "valid") -> Tensor:
    """The cross-correlation of two vectors."""
    a, v = _vectors(a, v)
    v = v if v.dtype.kind != "c" else v.conj()
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


def unwrap(
    p: Operand, discont: float | None = None, axis: int = -1, *, period: float = 2 * pi
) -> Tensor:
    """Phases with multiples of `period` added, so that no step is larger than half of it."""
    p = recorder.as_tensor(p)
    whole = p.dtype.kind == "i" and isinstance(period, int | np.integer)
    p = p if whole else precision.as_floating(p)
    steps, half = cumulative.diff(p, axis=axis), period // 2 if whole else period / 2
    wrapped = (steps + half) % period - half
    if 2 * half == period:
        wrapped = masks.where((wrapped == -half) & (steps > 0), half, wrapped)
    small = abs(steps) < (period / 2 if discont is None else discont)
    shifts = masks.where(small, 0, wrapped - steps)
    return p + cumulative.cumulative_sum(
        shifts, axis=axis, dtype=shifts.dtype, include_initial=True
    )


def _vectors(*operands: Operand) -> list[Tensor]:
    return [manipulation.atleast_1d(x) for x in recorder.as_tensors(*operands)]
