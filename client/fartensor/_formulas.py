"""Functions that are short formulas of other ops, which the server fuses."""

from __future__ import annotations

import math
from typing import Unpack

from fartensor import _dispatch, _dtypes, _elementwise, _searching
from fartensor._elementwise import exp, log
from fartensor._outputs import Options, apply_into
from fartensor._tensor import Axis, Operand, Tensor
from fartensor_protos import dtypes


def deg2rad(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Degrees as radians."""
    return _elementwise.multiply(_inexact(x), math.pi / 180, out, **options)


def rad2deg(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Radians as degrees."""
    return _elementwise.multiply(_inexact(x), 180 / math.pi, out, **options)


def angle(z: Operand, /, deg: bool = False) -> Tensor:
    """The argument of complex numbers."""
    z = _dispatch.as_tensor(z)
    radians = _elementwise.atan2(z.imag, z.real)
    return rad2deg(radians) if deg else radians


def fabs(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The absolute value, as a float."""
    return _elementwise.copysign(_inexact(x), 1, out, **options)


def float_power(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 ** x2` in double precision."""
    x1, x2 = map(_dispatch.as_double, _dispatch.as_tensors(x1, x2))
    return _elementwise.pow(x1, x2, out, **options)


def heaviside(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    x = _inexact(_dispatch.as_tensor(x1, beside=x2))
    return apply_into("where", (x == 0, x2, (_elementwise.sign(x) + 1) / 2), out, options)


def lcm(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The least common multiple of integers."""
    return _elementwise.abs(
        _elementwise.floor_divide(x1, _elementwise.gcd(x1, x2)) * x2, out, **options
    )


def divmod(x1: Operand, x2: Operand, /) -> tuple[Tensor, Tensor]:
    """`x1 // x2` and `x1 % x2`."""
    return _elementwise.floor_divide(x1, x2), _elementwise.remainder(x1, x2)


def modf(x: Operand, /) -> tuple[Tensor, Tensor]:
    """The fractional parts and the whole parts, each with the sign of `x`."""
    x = _inexact(x)
    whole = _elementwise.trunc(x)
    return _elementwise.copysign(_searching.where(_elementwise.isinf(x), 0, x - whole), x), whole


def sinc(x: Operand, /) -> Tensor:
    """`sin(pi * x) / (pi * x)`, which is 1 at 0."""
    y = _dispatch.as_floating(x) * math.pi
    if not y.requires_grad:
        return _searching.where(y == 0, 1, _elementwise.sin(y) / y)
    # Near 0 the terms of the quotient's derivative cancel, and at 0 they are NaN.
    small = abs(y) < 0.01
    square, far = _searching.where(small, y, 0) ** 2, _searching.where(small, 1, y)
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42))
    return _searching.where(small, series, _elementwise.sin(far) / far)


def nan_to_num(
    x: Operand,
    /,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    """`x` with NaNs and infinities replaced; by default, with 0 and the largest finite numbers."""
    x = _dispatch.as_tensor(x)
    x = x.copy() if copy else x
    if x.dtype.kind not in "biu":
        largest = _dtypes.finfo(x).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        for part in ("real", "imag")[: 1 + (x.dtype.kind == "c")]:
            y = _dispatch.alias(part, x)
            bounded = _searching.where(
                y == math.inf, high, _searching.where(y == -math.inf, low, y)
            )
            y[...] = _searching.where(y == y, bounded, nan)
    return x


def real_if_close(x: Operand, /, tol: float = 100) -> Tensor:
    """The real parts, if every imaginary part is under `tol` roundings; else `x`. It waits."""
    x = _dispatch.as_tensor(x)
    if x.dtype.kind != "c":
        return x
    return x.real if (abs(x.imag) < tol * (_dtypes.finfo(x).eps if tol > 1 else 1)).all() else x


def logsumexp(x: Operand, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow."""
    x = _dispatch.as_floating(x)
    shifted, peak = _shifted(x, axis)
    total = log(exp(shifted).sum(axis, keepdims=keepdims))
    return (total + peak.reshape(total.shape)).astype(x.dtype, copy=False)


def softmax(x: Operand, /, axis: Axis = -1) -> Tensor:
    """`exp(x)`, scaled to add up to 1 along an axis; with `axis=None`, over all of them."""
    x = _dispatch.as_floating(x)
    weights = exp(_shifted(x, axis)[0])
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype, copy=False)


def log_softmax(x: Operand, /, axis: Axis = -1) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    x = _dispatch.as_floating(x)
    shifted, _ = _shifted(x, axis)
    return (shifted - log(exp(shifted).sum(axis, keepdims=True))).astype(x.dtype, copy=False)


def squared_sizes(x: Tensor) -> Tensor:
    """`abs(x) ** 2`. For reals it avoids `abs`, whose kink would spoil second derivatives at 0."""
    return (abs(x) if x.dtype.kind == "c" else x) ** 2


def _shifted(x: Tensor, axis: Axis) -> tuple[Tensor, Tensor]:
    """`x` less its largest element, if that is finite, and what was taken off."""
    x = x.astype(dtypes.widened(x.dtype), copy=False)
    real = x.detach().real  # The shift cancels, so it needs no gradient.
    peak = real.max(axis, keepdims=True) if x.size else real.sum(axis, keepdims=True)
    peak = _searching.where(_elementwise.isfinite(peak), peak, 0)
    return x - peak, peak


def _inexact(x: Operand) -> Tensor:
    x = _dispatch.as_tensor(x)
    return x.astype(dtypes.narrowed(dtypes.floating(x.dtype), x.device.dtypes), copy=False)
