"""Interpolation, convolution and polynomials, on vectors."""

from typing import Literal, TypeAlias

from fartensor import (
    _creation,
    _dispatch,
    _dtypes,
    _grids,
    _joining,
    _manipulation,
    _searching,
    linalg,
)
from fartensor._tensor import Operand, Tensor
from fartensor_protos.dtypes import FLOAT64, narrowed, promote
from fartensor_protos.errors import ArgumentError, ShapeError, quote

Mode: TypeAlias = Literal["full", "same", "valid"]

# A device may have to copy the windows of a convolution, so it gets this many elements at a time.
_WINDOW_ELEMENTS = 1 << 24


def interp(
    x: Operand, xp: Operand, fp: Operand, left: float | None = None, right: float | None = None
) -> Tensor:
    """The values at `x` of the line through the points `(xp, fp)`, where `xp` ascends."""
    x, xp, fp = map(_in_double, _dispatch.as_tensors(x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(f"interp: shapes {xp.shape} and {fp.shape} are not those of points")
    after = _searching.searchsorted(xp, x, "right")
    before, after = (after - 1).clip(0), after.clip(max=xp.size - 1)
    x0, y0 = xp[before], fp[before]
    between = (fp[after] - y0) / (xp[after] - x0) * (x - x0) + y0
    y = _searching.where(x == x0, y0, between)
    y = _searching.where(x < xp[0], fp[0] if left is None else left, y)
    return _searching.where(x > xp[-1], fp[-1] if right is None else right, y)


def convolve(a: Operand, v: Operand, mode: Mode = "full") -> Tensor:
    """The discrete convolution of two vectors."""
    long, short = sorted(_vectors("convolve", a, v), key=len, reverse=True)
    if mode not in ("full", "same", "valid"):
        raise ArgumentError(f"convolve: mode must be 'full', 'same' or 'valid', not {quote(mode)}")
    reach = len(short) - 1
    margins = {"full": (reach, reach), "same": (len(short) // 2, reach // 2), "valid": (0, 0)}
    windows = _manipulation.sliding_window_view(_joining.pad(long, margins[mode]), len(short))
    kernel, step = short[::-1].copy(), max(_WINDOW_ELEMENTS // len(short), 1)
    return _joining.concat(
        [windows[at : at + step] @ kernel for at in range(0, len(windows), step)]
    )


def correlate(a: Operand, v: Operand, mode: Mode = "valid") -> Tensor:
    """The cross-correlation of two vectors."""
    a, v = _vectors("correlate", a, v)
    v = v if v.dtype.kind != "c" else v.conj()
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


def polyval(p: Operand, x: Operand) -> Tensor:
    """The values at `x` of the polynomial with coefficients `p`, highest power first."""
    p, x = _dispatch.as_tensors(p, x)
    y = _creation.zeros_like(x)
    for coefficient in p:
        y = y * x + coefficient
    return y


def polyfit(x: Operand, y: Operand, deg: int) -> Tensor:
    """The coefficients, highest power first, of the polynomial that fits by least squares."""
    x, y = map(_dispatch.as_floating, _dispatch.as_tensors(x, y))
    powers = _grids.vander(_in_double(x), deg + 1)
    scales = linalg.norm(powers, axis=0)
    rcond = len(x) * _dtypes.finfo(x).eps
    return ((linalg.pinv(powers / scales, rcond) @ y).T / scales).T


def _in_double(x: Tensor) -> Tensor:
    return x.astype(narrowed(promote([x.dtype, FLOAT64]), x.device.dtypes), copy=False)


def _vectors(op: str, *operands: Operand) -> list[Tensor]:
    vectors = [_manipulation.atleast_1d(x) for x in _dispatch.as_tensors(*operands)]
    for x in vectors:
        if x.ndim != 1 or not x.size:
            raise ShapeError(f"{op}: shape {x.shape} is not that of a vector with elements")
    return vectors
