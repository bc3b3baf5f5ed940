"""Special functions that the server has no op for, as series in double precision."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from numpy.polynomial import Polynomial

from fartensor import _numpy as xp
from fartensor._core.tensor import Tensor
from fartensor.torch._aten.pointwise import define
from fartensor.torch._promotion import floating
from fartensor.torch._table import lowers
from fartensor_protos.errors import ArgumentError

# The recurrences take an argument this far, where the series in Bernoulli's numbers is exact.
_SHIFT = 10
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_NEWTON_STEPS = 4
_BESSEL_FAR, _BESSEL_TERMS = 20.0, 40


def _in_double(formula: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    return lambda x: formula(x.astype("float64")).astype(x.dtype)


def _series(z: Tensor, coefficients: Sequence[Any]) -> Any:
    """In `1 / z**2`, from the first power on."""
    total: Any = 0
    step = 1 / (z * z)
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * step
    return total


def _turn(x: Tensor) -> Tensor:
    """`pi * x`, less whole half turns."""
    return (x - xp.rint(x)) * math.pi


def _lgamma(x: Tensor) -> Any:
    y = xp.where(x < 0, 1 - x, x)
    z, terms = y + _SHIFT, [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    stirling = (z - 0.5) * xp.log(z) - z + math.log(2 * math.pi) / 2 + z * _series(z, terms)
    plain = stirling - sum(xp.log(y + k) for k in range(_SHIFT))
    reflected = xp.log(math.pi / abs(xp.sin(_turn(x)))) - plain
    plain = xp.where((x == 1) | (x == 2), 0, plain)
    return xp.where(xp.isinf(x), math.inf, xp.where(x < 0, reflected, plain))


def _digamma(x: Tensor) -> Any:
    y = xp.where(x < 0, 1 - x, x)
    z, terms = y + _SHIFT, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    plain = xp.log(z) - 0.5 / z - _series(z, terms) - sum(1 / (y + k) for k in range(_SHIFT))
    reflected = xp.where(x == xp.floor(x), math.nan, plain - math.pi / xp.tan(_turn(x)))
    return xp.where(x < 0, reflected, plain)


def _zeta(s: Any, q: Tensor) -> Any:
    """Hurwitz's, by the formula of Euler and Maclaurin. `q` is positive."""
    z, rising, terms = q + _SHIFT, s, []
    for k, b in enumerate(_BERNOULLI, 1):
        terms.append(rising * (b / math.factorial(2 * k)))
        rising = rising * (s + 2 * k - 1) * (s + 2 * k)
    tail = z ** (1 - s) * (1 / (s - 1) + 0.5 / z + _series(z, terms))
    return tail + sum((q + k) ** -s for k in range(_SHIFT))


def _polygamma(n: int, x: Tensor) -> Any:
    """Below zero it is reflected. The cotangent's derivatives are polynomials in it."""
    plain = _zeta(n + 1, xp.where(x < 0, 1 - x, x)) * float((-1) ** (n + 1) * math.factorial(n))
    derivative = Polynomial([0, 1])
    for _ in range(n):
        derivative = derivative.deriv() * Polynomial([-1, 0, -1])
    cotangent, turning = 1 / xp.tan(_turn(x)), xp.zeros_like(x)
    for coefficient in derivative.coef[::-1].tolist():
        turning = turning * cotangent + coefficient
    pole = math.inf * (-1) ** (n + 1)
    reflected = xp.where(x == xp.rint(x), pole, (-1) ** n * plain - math.pi ** (n + 1) * turning)
    return xp.where(x < 0, reflected, plain)


def _scaled_bessel(order: int, x: Tensor) -> Any:
    """`exp(-abs(x)) * I(order, x)`, by its power series near zero and its asymptotic one beyond."""
    size = abs(x)
    quarter = xp.minimum(size, _BESSEL_FAR) ** 2 / 4
    near = far = xp.ones_like(x)
    for k in range(_BESSEL_TERMS, 0, -1):
        near = 1 + near * quarter / (k * (k + order))
    for k in range(_BESSEL_TERMS // 2, 0, -1):
        far = 1 + far * ((2 * k - 1) ** 2 - 4 * order) / (8 * k) / size
    near, far = near * xp.exp(-size) * (size / 2) ** order, far / xp.sqrt(2 * math.pi * size)
    value = xp.where(size < _BESSEL_FAR, near, far)
    return xp.copysign(value, x) if order else value


def _erfinv(x: Tensor) -> Any:
    """Winitzki's guess, and then Newton's steps on the smaller of `erf` and `erfc`."""
    size, a = abs(x), 0.147
    logarithm = xp.log1p(-size) + xp.log1p(size)
    middle = 2 / (math.pi * a) + logarithm / 2
    y = xp.sqrt(xp.maximum(xp.sqrt(middle * middle - logarithm / a) - middle, 0))
    for _ in range(_NEWTON_STEPS):
        excess = xp.where(size < 0.5, xp.erf(y) - size, (1 - size) - xp.erfc(y))
        y = y - excess * xp.exp(y * y) * (math.sqrt(math.pi) / 2)
    return xp.copysign(xp.where(size == 1, math.inf, y), x)


define("lgamma", 1, _in_double(_lgamma), floating)
define("digamma", 1, _in_double(_digamma), floating)
define("erfinv", 1, _in_double(_erfinv), floating)
for _order, _names in enumerate(
    ("i0 special_modified_bessel_i0", "special_i1 special_modified_bessel_i1")
):
    _scaled = partial(_scaled_bessel, _order)
    define(f"special_i{_order}e", 1, _in_double(_scaled), floating)
    define(_names, 1, _in_double(lambda x, f=_scaled: f(x) * xp.exp(abs(x))), floating)  # type: ignore[misc]


@lowers("polygamma")
def _any_polygamma(n: int, x: Tensor) -> Any:
    if n < 0:
        raise ArgumentError(f"n must not be negative, but is {n}")
    return _in_double(partial(_polygamma, n) if n else _digamma)(x.astype(floating(x.dtype)))
