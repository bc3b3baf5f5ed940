"""The elementwise functions.

Operands broadcast, and may be tensors, arrays or numbers. With `out=`, the result is written into
that tensor, which may overlap an operand. The options are NumPy's, and `accumulate`.
"""

from __future__ import annotations

from math import inf
from typing import Any, Unpack

import numpy as np

from fartensor._core import recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import creation
from fartensor._numpy.outputs import Options, apply_into
from fartensor_protos.errors import ArgumentError

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "cbrt", "ceil", "clip", "conj", "copysign", "cos", "cosh", "divide", "equal", "erf", "erfc",
    "exp", "exp2", "expm1", "floor", "floor_divide", "fmax", "fmin", "fmod", "gcd", "greater",
    "greater_equal", "hypot", "imag", "isfinite", "isinf", "isnan", "less", "less_equal", "log",
    "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not", "logical_or",
    "logical_xor", "maximum", "minimum", "multiply", "negative", "nextafter", "not_equal",
    "positive", "pow", "real", "reciprocal", "remainder", "rint", "round", "sign", "signbit", "sin",
    "sinh", "sqrt", "square", "subtract", "tan", "tanh", "trunc", "trunc_divide",
]  # fmt: skip


def abs(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The absolute value of each element; for a complex one, its magnitude."""
    return apply_into("abs", (x,), out, options)


def acos(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The inverse cosine, in radians."""
    return apply_into("acos", (x,), out, options)


def acosh(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The inverse hyperbolic cosine."""
    return apply_into("acosh", (x,), out, options)


def add(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 + x2`."""
    return apply_into("add", (x1, x2), out, options)


def asin(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The inverse sine, in radians."""
    return apply_into("asin", (x,), out, options)


def asinh(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The inverse hyperbolic sine."""
    return apply_into("asinh", (x,), out, options)


def atan(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The inverse tangent, in radians."""
    return apply_into("atan", (x,), out, options)


def atan2(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The angle of the point `(x2, x1)`, in radians from -pi to pi."""
    return apply_into("atan2", (x1, x2), out, options)


def atanh(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The inverse hyperbolic tangent."""
    return apply_into("atanh", (x,), out, options)


def bitwise_and(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 & x2`."""
    return apply_into("bitwise_and", (x1, x2), out, options)


def bitwise_invert(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`~x`: each bit flipped."""
    return apply_into("bitwise_invert", (x,), out, options)


def bitwise_left_shift(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 << x2`."""
    return apply_into("bitwise_left_shift", (x1, x2), out, options)


def bitwise_or(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 | x2`."""
    return apply_into("bitwise_or", (x1, x2), out, options)


def bitwise_right_shift(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 >> x2`, keeping the sign."""
    return apply_into("bitwise_right_shift", (x1, x2), out, options)


def bitwise_xor(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 ^ x2`."""
    return apply_into("bitwise_xor", (x1, x2), out, options)


def cbrt(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The real cube root."""
    return apply_into("cbrt", (x,), out, options)


def ceil(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Each element rounded up to a whole number."""
    return apply_into("ceil", (x,), out, options)


def clip(
    a: Operand,
    min: Operand | None = None,
    max: Operand | None = None,
    out: Tensor | None = None,
    *,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Each element held between `min` and `max`. Either may be None, or have NumPy's name."""
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ArgumentError("give each bound once, as min and max or as a_min and a_max")
    min, max = a_min if min is None else min, a_max if max is None else max
    a = recorder.as_tensor(a, beside=min if isinstance(min, Tensor) else max)
    if a.dtype.kind in "iu":
        # A bound that the dtype cannot reach is no bound.
        reach = np.iinfo(a.dtype)
        min = None if type(min) is int and min <= reach.min else min
        max = None if type(max) is int and max >= reach.max else max
    if a.requires_grad:  # At a lone bound, `maximum` and `minimum` would pass half the gradient.
        min, max = -inf if min is None else min, inf if max is None else max
    bounds: list[Any] = [bound for bound in (min, max) if bound is not None]
    op = ("copy", "minimum" if min is None else "maximum", "clip")[len(bounds)]
    return apply_into(op, (a, *bounds), out, options)


def conj(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The complex conjugate."""
    return apply_into("conj", (x,), out, options)


def copysign(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The magnitude of `x1` with the sign of `x2`."""
    return apply_into("copysign", (x1, x2), out, options)


def cos(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The cosine of angles in radians."""
    return apply_into("cos", (x,), out, options)


def cosh(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The hyperbolic cosine."""
    return apply_into("cosh", (x,), out, options)


def divide(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 / x2`. Integers give float64."""
    return apply_into("divide", (x1, x2), out, options)


def equal(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 == x2`."""
    return apply_into("equal", (x1, x2), out, options)


def erf(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The error function."""
    return apply_into("erf", (x,), out, options)


def erfc(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`1 - erf(x)`, without its loss of digits."""
    return apply_into("erfc", (x,), out, options)


def exp(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """e to the power of each element."""
    return apply_into("exp", (x,), out, options)


def exp2(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`2 ** x`."""
    return apply_into("exp2", (x,), out, options)


def expm1(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`exp(x) - 1`, accurate near zero."""
    return apply_into("expm1", (x,), out, options)


def floor(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Each element rounded down to a whole number."""
    return apply_into("floor", (x,), out, options)


def floor_divide(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 // x2`: the quotient, rounded down."""
    return apply_into("floor_divide", (x1, x2), out, options)


def fmax(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The larger of each pair. A NaN loses to a number."""
    return apply_into("fmax", (x1, x2), out, options)


def fmin(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The smaller of each pair. A NaN loses to a number."""
    return apply_into("fmin", (x1, x2), out, options)


def fmod(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The remainder of `trunc_divide`, which has the sign of `x1`."""
    return apply_into("fmod", (x1, x2), out, options)


def gcd(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The greatest common divisor of integers."""
    return apply_into("gcd", (x1, x2), out, options)


def greater(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 > x2`."""
    return apply_into("greater", (x1, x2), out, options)


def greater_equal(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 >= x2`."""
    return apply_into("greater_equal", (x1, x2), out, options)


def hypot(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`sqrt(x1**2 + x2**2)`, without overflow on the way."""
    return apply_into("hypot", (x1, x2), out, options)


def imag(val: Operand) -> Tensor:
    """A view of the imaginary parts; for a real dtype, read-only zeros."""
    val = recorder.as_tensor(val)
    if val.dtype.kind == "c":
        return recorder.view("imag", val)
    return recorder.view(
        "broadcast_to", creation.zeros_like(val, shape=()), params_of(shape=val.shape)
    )


def isfinite(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return apply_into("isfinite", (x,), out, options)


def isinf(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Whether each element is infinite."""
    return apply_into("isinf", (x,), out, options)


def isnan(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Whether each element is NaN."""
    return apply_into("isnan", (x,), out, options)


def less(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 < x2`."""
    return apply_into("less", (x1, x2), out, options)


def less_equal(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 <= x2`."""
    return apply_into("less_equal", (x1, x2), out, options)


def log(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The natural logarithm."""
    return apply_into("log", (x,), out, options)


def log1p(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`log(1 + x)`, accurate near zero."""
    return apply_into("log1p", (x,), out, options)


def log2(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The logarithm to base 2."""
    return apply_into("log2", (x,), out, options)


def log10(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The logarithm to base 10."""
    return apply_into("log10", (x,), out, options)


def logaddexp(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow on the way."""
    return apply_into("logaddexp", (x1, x2), out, options)


def logical_and(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """Whether both are nonzero."""
    return apply_into("logical_and", (x1, x2), out, options)


def logical_not(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Whether each element is zero."""
    return apply_into("logical_not", (x,), out, options)


def logical_or(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """Whether either is nonzero."""
    return apply_into("logical_or", (x1, x2), out, options)


def logical_xor(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """Whether exactly one is nonzero."""
    return apply_into("logical_xor", (x1, x2), out, options)


def maximum(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The larger of each pair, or NaN if either is."""
    return apply_into("maximum", (x1, x2), out, options)


def minimum(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The smaller of each pair, or NaN if either is."""
    return apply_into("minimum", (x1, x2), out, options)


def multiply(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 * x2`."""
    return apply_into("multiply", (x1, x2), out, options)


def negative(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`-x`."""
    return apply_into("negative", (x,), out, options)


def nextafter(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The next float after `x1`, toward `x2`."""
    return apply_into("nextafter", (x1, x2), out, options)


def not_equal(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 != x2`."""
    return apply_into("not_equal", (x1, x2), out, options)


def positive(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`+x`."""
    return apply_into("positive", (x,), out, options)


def pow(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 ** x2`. Integers cannot be raised to a negative integer power."""
    if type(x2) is int and x2 < 0 and isinstance(x1, Tensor) and x1.dtype.kind in "bi":
        raise ArgumentError(f"{x1.dtype} cannot be raised to the negative power {x2}")
    return apply_into("pow", (x1, x2), out, options)


def real(val: Operand) -> Tensor:
    """A view of the real parts."""
    return recorder.view("real", val)


def reciprocal(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`1 / x`, in the dtype of `x`."""
    return apply_into("reciprocal", (x,), out, options)


def remainder(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 % x2`, which has the sign of `x2`."""
    return apply_into("remainder", (x1, x2), out, options)


def rint(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Each element rounded to the nearest whole number, as a float."""
    return apply_into("rint", (x,), out, options)


def round(
    a: Operand, decimals: int = 0, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """Each element rounded to `decimals` places, with halves going to the even neighbour."""
    return apply_into("round", (a,), out, options, params_of(decimals=decimals))


def sign(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """-1, 0 or 1; for a complex element, `x / abs(x)`."""
    return apply_into("sign", (x,), out, options)


def signbit(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Whether the sign bit is set, as it is for -0.0."""
    return apply_into("signbit", (x,), out, options)


def sin(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The sine of angles in radians."""
    return apply_into("sin", (x,), out, options)


def sinh(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The hyperbolic sine."""
    return apply_into("sinh", (x,), out, options)


def sqrt(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The principal square root."""
    return apply_into("sqrt", (x,), out, options)


def square(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`x * x`."""
    return apply_into("square", (x,), out, options)


def subtract(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 - x2`."""
    return apply_into("subtract", (x1, x2), out, options)


def tan(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The tangent of angles in radians."""
    return apply_into("tan", (x,), out, options)


def tanh(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The hyperbolic tangent."""
    return apply_into("tanh", (x,), out, options)


def trunc(x: Operand, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """Each element rounded toward zero."""
    return apply_into("trunc", (x,), out, options)


def trunc_divide(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 / x2`, rounded toward zero."""
    return apply_into("trunc_divide", (x1, x2), out, options)
