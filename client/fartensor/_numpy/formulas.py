"""Functions that are short formulas of other ops, which the server fuses."""

from __future__ import annotations

import math
from typing import Unpack

from fartensor._core import recorder, views
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import datatypes, elementwise, masks, precision
from fartensor._numpy.elementwise import exp, log
from fartensor._numpy.outputs import Options, Pair, deliver, formula_into, pair_into, write_back
from fartensor._numpy.precision import as_inexact
from fartensor_protos import dtypes
from fartensor_protos.errors import DTypeError

__all__ = [
    "angle", "deg2rad", "divmod", "fabs", "float_power", "heaviside", "i0", "lcm", "log_softmax",
    "logaddexp2", "logsumexp", "modf", "nan_to_num", "rad2deg", "real_if_close", "sinc", "softmax",
]  # fmt: skip


def deg2rad(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Degrees as radians."""
    return formula_into("deg2rad", lambda x: as_inexact(x) * (math.pi / 180), (x,), out, options)


def rad2deg(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Radians as degrees."""
    return formula_into("rad2deg", lambda x: as_inexact(x) * (180 / math.pi), (x,), out, options)


def angle(z: Operand, deg: bool = False) -> Tensor:
    """The argument of complex numbers."""
    z = recorder.as_tensor(z)
    radians = elementwise.atan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return rad2deg(radians) if deg else radians


def fabs(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The absolute value, as a float."""
    return formula_into(
        "fabs", lambda x: elementwise.copysign(as_inexact(x), 1), (x,), out, options
    )


def float_power(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 ** x2` in double precision."""
    return formula_into("float_power", _double_power, (x1, x2), out, options)


def _double_power(x1: Operand, x2: Operand) -> Tensor:
    return elementwise.pow(*map(precision.as_double, recorder.as_tensors(x1, x2)))


def heaviside(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    return formula_into("heaviside", _step, (x1, x2), out, options)


def _step(x1: Operand, x2: Operand) -> Tensor:
    dtype = dtypes.floating(datatypes.result_type(x1, x2))
    if dtype.kind == "c":
        raise DTypeError(f"does not take {dtype}")
    x = recorder.as_tensor(x1, beside=x2)
    x = x.astype(dtypes.narrowed(dtype, x.device.dtypes), copy=False)
    return masks.where(x == 0, x2, (elementwise.sign(x) + 1) / 2)


def lcm(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The least common multiple of integers."""
    return formula_into("lcm", _least_multiple, (x1, x2), out, options)


def _least_multiple(x1: Operand, x2: Operand) -> Tensor:
    divisor = elementwise.gcd(x1, x2)
    return abs(x1 // divisor) * abs(x2 + 0 * divisor)  # Each is widened before it is negated.


def divmod(
    x1: Operand, x2: Operand, /, *outs: Tensor | None, out: Pair = (), **options: Unpack[Options]
) -> tuple[Tensor, Tensor]:
    """`x1 // x2` and `x1 % x2`."""
    parts = elementwise.floor_divide, elementwise.remainder
    return pair_into("divmod", parts, (x1, x2), outs, out, options)


def modf(
    x: Operand, /, *outs: Tensor | None, out: Pair = (), **options: Unpack[Options]
) -> tuple[Tensor, Tensor]:
    """The fractional parts and the whole parts, each with the sign of `x`."""
    parts = _fraction, lambda x: elementwise.trunc(as_inexact(x))
    return pair_into("modf", parts, (x,), outs, out, options)


def _fraction(given: Operand) -> Tensor:
    x = as_inexact(given)
    return elementwise.copysign(masks.where(elementwise.isinf(x), 0, x - elementwise.trunc(x)), x)


def logaddexp2(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`log2(2**x1 + 2**x2)`, without overflow on the way."""
    return formula_into("logaddexp2", _log_of_powers, (x1, x2), out, options)


def _log_of_powers(x1: Operand, x2: Operand) -> Tensor:
    high = as_inexact(elementwise.maximum(x1, x2))
    if high.dtype.kind == "c":
        raise DTypeError(f"does not take {high.dtype}")
    gap = masks.where(
        elementwise.equal(x1, x2), 0, elementwise.minimum(x1, x2) - precision.in_single(high)
    )
    return (high + elementwise.log1p(elementwise.exp2(gap)) / math.log(2)).astype(high.dtype)


def i0(x: Operand) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    given = precision.as_floating(x)
    if given.dtype.kind == "c":
        raise DTypeError(f"does not take {given.dtype}")
    size = abs(precision.as_double(given))
    # From 20 on, the asymptotic series reaches double precision before it starts to diverge.
    quarter, far = size.clip(0, 20) ** 2 / 4, size.clip(20)
    series = asymptote = 1 + 0 * quarter
    for k in range(36, 0, -1):
        series = 1 + series * quarter / k**2
        asymptote = 1 + asymptote * ((2 * k - 1) ** 2 / (8 * k)) / far
    asymptote = exp(far) * asymptote / (2 * math.pi * far) ** 0.5
    return masks.where(size < 20, series, asymptote).astype(given.dtype, copy=False)


def sinc(x: Operand) -> Tensor:
    """`sin(pi * x) / (pi * x)`, which is 1 at 0."""
    y = precision.as_floating(x) * math.pi
    if not y.requires_grad:
        return masks.where(y == 0, 1, elementwise.sin(y) / y)
    # Near 0 the terms of the quotient's derivative cancel, and at 0 they are NaN.
    small = abs(y) < 0.01
    square, far = masks.where(small, y, 0) ** 2, masks.where(small, 1, y)
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42))
    return masks.where(small, series, elementwise.sin(far) / far)


def nan_to_num(
    x: Operand,
    copy: bool | None = True,
    nan: Operand = 0.0,
    posinf: Operand | None = None,
    neginf: Operand | None = None,
) -> Tensor:
    """`x` with NaNs and infinities replaced; by default, with 0 and the largest finite numbers.

    With `copy=False` it works in place, and for a NumPy array that waits.
    """
    result = recorder.as_tensor(x)
    result = result.copy("K") if copy else result
    if result.dtype.kind not in "biu":
        largest = datatypes.finfo(result).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        for part in ("real", "imag")[: 1 + (result.dtype.kind == "c")]:
            y = views.alias(part, result)
            bounded = masks.where(y == math.inf, high, masks.where(y == -math.inf, low, y))
            deliver(masks.where(y == y, bounded, nan), y)
    # With None, NumPy copies only what is not an array yet.
    copied = isinstance(x, list | tuple) or datatypes.isscalar(x) if copy is None else copy
    return result if copied or result is x else write_back(result, x)


def real_if_close(a: Operand, tol: float = 100) -> Tensor:
    """The real parts, if every imaginary part is under `tol` roundings; else `a`. It waits."""
    a = recorder.as_tensor(a)
    if a.dtype.kind != "c":
        return a
    return a.real if (abs(a.imag) < tol * (datatypes.finfo(a).eps if tol > 1 else 1)).all() else a


def logsumexp(x: Operand, /, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow."""
    x = precision.as_floating(x)
    shifted, peak = _shifted(x, axis)
    total = log(exp(shifted).sum(axis, keepdims=keepdims))
    return (total + peak.reshape(total.shape)).astype(x.dtype, copy=False)


def softmax(x: Operand, /, axis: Axis = -1) -> Tensor:
    """`exp(x)`, scaled to add up to 1 along an axis; with `axis=None`, over all of them."""
    x = precision.as_floating(x)
    weights = exp(_shifted(x, axis)[0])
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype, copy=False)


def log_softmax(x: Operand, /, axis: Axis = -1) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    x = precision.as_floating(x)
    shifted, _ = _shifted(x, axis)
    return (shifted - log(exp(shifted).sum(axis, keepdims=True))).astype(x.dtype, copy=False)


def _shifted(x: Tensor, axis: Axis) -> tuple[Tensor, Tensor]:
    """`x` less its largest element, if that is finite, and what was taken off."""
    x = precision.in_single(x)
    real = x.detach().real  # The shift cancels, so it needs no gradient.
    peak = real.max(axis, keepdims=True) if x.size else real.sum(axis, keepdims=True)
    peak = masks.where(elementwise.isfinite(peak), peak, 0)
    return x - peak, peak
