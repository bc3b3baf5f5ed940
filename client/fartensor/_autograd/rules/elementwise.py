"""Gradients of the elementwise ops. At a kink or a tie, each gives what PyTorch gives."""

import math
from typing import Any

from fartensor import _numpy as xp
from fartensor._autograd.table import define
from fartensor._core.tensor import Tensor

_LN2, _LN10, _ERF_SLOPE = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _same(g: Tensor) -> Tensor:
    return g


def _flat(g: Tensor) -> Tensor:
    return xp.zeros_like(g)


def _beside(x: Any, g: Tensor) -> Tensor:
    """An operand as a tensor. An op on numbers alone would run on the current device."""
    return x if isinstance(x, Tensor) else xp.full((), x, g.dtype, device=g.device)


define("astype conj copy full positive", _same)
define("ceil floor rint round sign trunc", _flat)
define("negative", lambda g: -g)
define("abs", lambda g, x: g * xp.sign(x))
define("square", lambda g, x: g * x * 2)
define("sqrt", lambda g, y: g / (2 * y))
define("cbrt", lambda g, y: g / (3 * y * y))
define("reciprocal", lambda g, y: -g * y * y)

define("exp", lambda g, y: g * y)
define("exp2", lambda g, y: g * y * _LN2)
define("expm1", lambda g, x: g * xp.exp(x))
define("log", lambda g, x: g / x)
define("log1p", lambda g, x: g / (x + 1))
define("log2", lambda g, x: g / (x * _LN2))
define("log10", lambda g, x: g / (x * _LN10))
define("erf", lambda g, x: g * xp.exp(-x * x) * _ERF_SLOPE)
define("erfc", lambda g, x: g * xp.exp(-x * x) * -_ERF_SLOPE)

define("sin", lambda g, x: g * xp.cos(x))
define("cos", lambda g, x: -g * xp.sin(x))
define("tan", lambda g, y: g * (1 + y * y))
define("asin", lambda g, x: g / xp.sqrt((1 - x) * (1 + x)))
define("acos", lambda g, x: -g / xp.sqrt((1 - x) * (1 + x)))
define("atan", lambda g, x: g / (1 + x * x))
define("sinh", lambda g, x: g * xp.cosh(x))
define("cosh", lambda g, x: g * xp.sinh(x))
define("tanh", lambda g, y: g * (1 - y * y))
define("asinh", lambda g, x: g / xp.hypot(x, 1))
define("acosh", lambda g, x: g / xp.multiply(xp.sqrt(x - 1), xp.sqrt(x + 1)))
define("atanh", lambda g, x: g / ((1 - x) * (1 + x)))

define("add", _same, _same)
define("subtract", _same, lambda g: -g)
define("multiply", lambda g, x2: g * x2, lambda g, x1: g * x1)
define("divide", lambda g, x2: g / x2, lambda g, x1, x2: -g * (x1 / x2 / x2))
define("floor_divide trunc_divide", _flat, _flat)
define("remainder", _same, lambda g, x1, x2: -g * (x1 // x2))
define("fmod", _same, lambda g, x1, x2: -g * xp.rint((x1 - xp.fmod(x1, x2)) / x2))
define("nextafter", _same, _flat)
define("copysign", lambda g, x1, x2: g * xp.copysign(xp.sign(x1), x2) * xp.sign(x1), _flat)
define("hypot", lambda g, x1, y: g * (x1 / y), lambda g, x2, y: g * (x2 / y))
define("where", None, lambda g, x1: xp.where(x1, g, 0), lambda g, x1: xp.where(x1, 0, g))


def _over_squared_radius(g: Tensor, x1: Any, x2: Any) -> Tensor:
    radius = xp.hypot(x1, x2)
    radius = xp.where(radius == 0, 1, radius)  # At the origin `g` has a factor of zero.
    return g / radius / radius


define(
    "atan2",
    lambda g, x1, x2: _over_squared_radius(g * x2, x1, x2),
    lambda g, x1, x2: _over_squared_radius(-g * x1, x1, x2),
)


def _share_of_exponentials(g: Tensor, mine: Tensor, other: Any) -> Tensor:
    """The logistic function of the difference, in a form none of whose derivatives overflows."""
    lead = mine - other
    lead = xp.where(xp.isinf(mine) & (mine == other), 0, lead)
    ahead = lead >= 0
    small = xp.exp(xp.where(ahead, -lead, lead))
    return g * (xp.where(ahead, 1, small) / (1 + small))


define(
    "logaddexp",
    lambda g, x1, x2: _share_of_exponentials(g, x1, x2),
    lambda g, x1, x2: _share_of_exponentials(g, x2, x1),
)


def _base(g: Tensor, x1: Tensor, x2: Any) -> Tensor:
    if isinstance(x2, Tensor):
        return g * x2 * x1 ** xp.where((x1 == 0) & (x2 == 0), 0, x2 - 1)
    return g * float(x2) * x1 ** float(x2 - 1) if x2 else _flat(g)


def _exponent(g: Tensor, x1: Any, x2: Tensor, y: Tensor) -> Tensor:
    base = _beside(x1, g)
    return g * y * xp.log(xp.where((base == 0) & (x2 >= 0), 1, base))


define("pow", _base, _exponent)


def _unless_beaten(g: Tensor, low: Any, high: Any) -> Tensor:
    """Nothing where `low < high`, and half at a tie."""
    return xp.where(low < high, 0, xp.where(low == high, g / 2, g))


define(
    "maximum",
    lambda g, x1, x2: _unless_beaten(g, x1, x2),
    lambda g, x1, x2: _unless_beaten(g, x2, x1),
)
define(
    "minimum",
    lambda g, x1, x2: _unless_beaten(g, x2, x1),
    lambda g, x1, x2: _unless_beaten(g, x1, x2),
)
define(
    "fmax",
    lambda g, x1, x2: xp.where((x1 >= x2) | (x2 != x2), g, 0),
    lambda g, x1, x2: xp.where((x1 >= x2) | (x2 != x2), 0, g),
)
define(
    "fmin",
    lambda g, x1, x2: xp.where((x1 <= x2) | (x2 != x2), g, 0),
    lambda g, x1, x2: xp.where((x1 <= x2) | (x2 != x2), 0, g),
)
define(
    "clip",
    lambda g, x1, x2, x3: xp.where((x1 >= x2) & (x1 <= x3), g, 0),
    lambda g, x1, x2, x3: xp.where((x1 < x2) & (x2 <= x3), g, 0),
    lambda g, x1, x2, x3: xp.where((x1 > x3) | (x2 > x3), g, 0),
)
