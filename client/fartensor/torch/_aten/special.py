"""Special functions that the server has no op for, as series in double precision."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from fartensor import _numpy as xp
from fartensor._core.tensor import Tensor
from fartensor.torch._aten.pointwise import define
from fartensor.torch._promotion import floating
from fartensor.torch._table import lowers

# The recurrences take an argument this far, where the series in Bernoulli's numbers is exact.
_SHIFT = 10
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_NEWTON_STEPS = 4


def _in_double(formula: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    return lambda x: formula(x.astype("float64")).astype(x.dtype)


def _series(z: Tensor, coefficients: Sequence[float]) -> Any:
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


def _trigamma(x: Tensor) -> Any:
    y = xp.where(x < 0, 1 - x, x)
    z = y + _SHIFT
    plain = (1 + 0.5 / z + _series(z, _BERNOULLI)) / z + sum((y + k) ** -2 for k in range(_SHIFT))
    return xp.where(x < 0, (math.pi / xp.sin(_turn(x))) ** 2 - plain, plain)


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


@lowers("polygamma")
def _polygamma(n: int, x: Tensor) -> Any:
    if n not in (0, 1):
        raise NotImplementedError(f"aten::polygamma is implemented only for n of 0 and 1, not {n}")
    return _in_double(_trigamma if n else _digamma)(x.astype(floating(x.dtype)))
