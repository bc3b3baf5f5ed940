"""The elementwise functions.

Operands broadcast, and may be tensors, arrays or numbers. With `out=`, the result is written into
that tensor; with `accumulate=True` too, it is added to it. `out` may overlap an operand.
"""

from typing import Any

import numpy as np

from fartensor import _creation, _dispatch
from fartensor._prepare import params_of
from fartensor._tensor import Operand, Tensor
from fartensor_protos.errors import ArgumentError


def abs(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The absolute value of each element; for a complex one, its magnitude."""
    return _dispatch.apply_into("abs", (x,), out, accumulate)


def acos(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The inverse cosine, in radians."""
    return _dispatch.apply_into("acos", (x,), out, accumulate)


def acosh(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The inverse hyperbolic cosine."""
    return _dispatch.apply_into("acosh", (x,), out, accumulate)


def add(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 + x2`."""
    return _dispatch.apply_into("add", (x1, x2), out, accumulate)


def asin(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The inverse sine, in radians."""
    return _dispatch.apply_into("asin", (x,), out, accumulate)


def asinh(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The inverse hyperbolic sine."""
    return _dispatch.apply_into("asinh", (x,), out, accumulate)


def atan(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The inverse tangent, in radians."""
    return _dispatch.apply_into("atan", (x,), out, accumulate)


def atan2(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """The angle of the point `(x2, x1)`, in radians from -pi to pi."""
    return _dispatch.apply_into("atan2", (x1, x2), out, accumulate)


def atanh(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The inverse hyperbolic tangent."""
    return _dispatch.apply_into("atanh", (x,), out, accumulate)


def bitwise_and(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 & x2`."""
    return _dispatch.apply_into("bitwise_and", (x1, x2), out, accumulate)


def bitwise_invert(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """`~x`: each bit flipped."""
    return _dispatch.apply_into("bitwise_invert", (x,), out, accumulate)


def bitwise_left_shift(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 << x2`."""
    return _dispatch.apply_into("bitwise_left_shift", (x1, x2), out, accumulate)


def bitwise_or(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 | x2`."""
    return _dispatch.apply_into("bitwise_or", (x1, x2), out, accumulate)


def bitwise_right_shift(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 >> x2`, keeping the sign."""
    return _dispatch.apply_into("bitwise_right_shift", (x1, x2), out, accumulate)


def bitwise_xor(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 ^ x2`."""
    return _dispatch.apply_into("bitwise_xor", (x1, x2), out, accumulate)


def ceil(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """Each element rounded up to a whole number."""
    return _dispatch.apply_into("ceil", (x,), out, accumulate)


def clip(
    x: Operand,
    /,
    min: Operand | None = None,
    max: Operand | None = None,
    out: Tensor | None = None,
    *,
    accumulate: bool = False,
) -> Tensor:
    """Each element held between `min` and `max`. Either may be None."""
    x = _dispatch.as_tensor(x)
    if x.dtype.kind in "iu":
        # A bound that the dtype cannot reach is no bound.
        reach = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= reach.min else min
        max = None if type(max) is int and max >= reach.max else max
    bounds: list[Any] = [bound for bound in (min, max) if bound is not None]
    op = ("copy", "minimum" if min is None else "maximum", "clip")[len(bounds)]
    return _dispatch.apply_into(op, (x, *bounds), out, accumulate)


def conj(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The complex conjugate."""
    return _dispatch.apply_into("conj", (x,), out, accumulate)


def copysign(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """The magnitude of `x1` with the sign of `x2`."""
    return _dispatch.apply_into("copysign", (x1, x2), out, accumulate)


def cos(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The cosine of angles in radians."""
    return _dispatch.apply_into("cos", (x,), out, accumulate)


def cosh(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The hyperbolic cosine."""
    return _dispatch.apply_into("cosh", (x,), out, accumulate)


def divide(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 / x2`. Integers give float64."""
    return _dispatch.apply_into("divide", (x1, x2), out, accumulate)


def equal(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 == x2`."""
    return _dispatch.apply_into("equal", (x1, x2), out, accumulate)


def exp(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """e to the power of each element."""
    return _dispatch.apply_into("exp", (x,), out, accumulate)


def expm1(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """`exp(x) - 1`, accurate near zero."""
    return _dispatch.apply_into("expm1", (x,), out, accumulate)


def floor(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """Each element rounded down to a whole number."""
    return _dispatch.apply_into("floor", (x,), out, accumulate)


def floor_divide(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 // x2`: the quotient, rounded down."""
    return _dispatch.apply_into("floor_divide", (x1, x2), out, accumulate)


def greater(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 > x2`."""
    return _dispatch.apply_into("greater", (x1, x2), out, accumulate)


def greater_equal(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 >= x2`."""
    return _dispatch.apply_into("greater_equal", (x1, x2), out, accumulate)


def hypot(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`sqrt(x1**2 + x2**2)`, without overflow on the way."""
    return _dispatch.apply_into("hypot", (x1, x2), out, accumulate)


def imag(x: Operand, /) -> Tensor:
    """A view of the imaginary parts; for a real dtype, zeros."""
    x = _dispatch.as_tensor(x)
    return _dispatch.view("imag", x) if x.dtype.kind == "c" else _creation.zeros_like(x)


def isfinite(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return _dispatch.apply_into("isfinite", (x,), out, accumulate)


def isinf(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """Whether each element is infinite."""
    return _dispatch.apply_into("isinf", (x,), out, accumulate)


def isnan(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """Whether each element is NaN."""
    return _dispatch.apply_into("isnan", (x,), out, accumulate)


def less(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 < x2`."""
    return _dispatch.apply_into("less", (x1, x2), out, accumulate)


def less_equal(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 <= x2`."""
    return _dispatch.apply_into("less_equal", (x1, x2), out, accumulate)


def log(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The natural logarithm."""
    return _dispatch.apply_into("log", (x,), out, accumulate)


def log10(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The logarithm to base 10."""
    return _dispatch.apply_into("log10", (x,), out, accumulate)


def log1p(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """`log(1 + x)`, accurate near zero."""
    return _dispatch.apply_into("log1p", (x,), out, accumulate)


def log2(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The logarithm to base 2."""
    return _dispatch.apply_into("log2", (x,), out, accumulate)


def logaddexp(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow on the way."""
    return _dispatch.apply_into("logaddexp", (x1, x2), out, accumulate)


def logical_and(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """Whether both are nonzero."""
    return _dispatch.apply_into("logical_and", (x1, x2), out, accumulate)


def logical_not(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """Whether each element is zero."""
    return _dispatch.apply_into("logical_not", (x,), out, accumulate)


def logical_or(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """Whether either is nonzero."""
    return _dispatch.apply_into("logical_or", (x1, x2), out, accumulate)


def logical_xor(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """Whether exactly one is nonzero."""
    return _dispatch.apply_into("logical_xor", (x1, x2), out, accumulate)


def maximum(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """The larger of each pair, or NaN if either is."""
    return _dispatch.apply_into("maximum", (x1, x2), out, accumulate)


def minimum(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """The smaller of each pair, or NaN if either is."""
    return _dispatch.apply_into("minimum", (x1, x2), out, accumulate)


def multiply(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 * x2`."""
    return _dispatch.apply_into("multiply", (x1, x2), out, accumulate)


def negative(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """`-x`."""
    return _dispatch.apply_into("negative", (x,), out, accumulate)


def nextafter(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """The next float after `x1`, toward `x2`."""
    return _dispatch.apply_into("nextafter", (x1, x2), out, accumulate)


def not_equal(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 != x2`."""
    return _dispatch.apply_into("not_equal", (x1, x2), out, accumulate)


def positive(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """`+x`."""
    return _dispatch.apply_into("positive", (x,), out, accumulate)


def pow(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 ** x2`. Integers cannot be raised to a negative integer power."""
    if type(x2) is int and x2 < 0 and isinstance(x1, Tensor) and x1.dtype.kind in "bi":
        raise ArgumentError(f"pow: {x1.dtype} cannot be raised to the negative power {x2}")
    return _dispatch.apply_into("pow", (x1, x2), out, accumulate)


def real(x: Operand, /) -> Tensor:
    """A view of the real parts."""
    return _dispatch.view("real", x)


def reciprocal(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """`1 / x`, in the dtype of `x`."""
    return _dispatch.apply_into("reciprocal", (x,), out, accumulate)


def remainder(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 % x2`, which has the sign of `x2`."""
    return _dispatch.apply_into("remainder", (x1, x2), out, accumulate)


def round(
    x: Operand, /, decimals: int = 0, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """Each element rounded to `decimals` places, with halves going to the even neighbour."""
    return _dispatch.apply_into("round", (x,), out, accumulate, params_of(decimals=decimals))


def sign(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """-1, 0 or 1; for a complex element, `x / abs(x)`."""
    return _dispatch.apply_into("sign", (x,), out, accumulate)


def signbit(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """Whether the sign bit is set, as it is for -0.0."""
    return _dispatch.apply_into("signbit", (x,), out, accumulate)


def sin(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The sine of angles in radians."""
    return _dispatch.apply_into("sin", (x,), out, accumulate)


def sinh(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The hyperbolic sine."""
    return _dispatch.apply_into("sinh", (x,), out, accumulate)


def sqrt(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The principal square root."""
    return _dispatch.apply_into("sqrt", (x,), out, accumulate)


def square(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """`x * x`."""
    return _dispatch.apply_into("square", (x,), out, accumulate)


def subtract(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, *, accumulate: bool = False
) -> Tensor:
    """`x1 - x2`."""
    return _dispatch.apply_into("subtract", (x1, x2), out, accumulate)


def tan(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The tangent of angles in radians."""
    return _dispatch.apply_into("tan", (x,), out, accumulate)


def tanh(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """The hyperbolic tangent."""
    return _dispatch.apply_into("tanh", (x,), out, accumulate)


def trunc(x: Operand, /, out: Tensor | None = None, *, accumulate: bool = False) -> Tensor:
    """Each element rounded toward zero."""
    return _dispatch.apply_into("trunc", (x,), out, accumulate)


def where(condition: Operand, x1: Operand, x2: Operand, /) -> Tensor:
    """`x1` where `condition` is nonzero, and `x2` elsewhere."""
    return _dispatch.apply("where", (condition, x1, x2))
