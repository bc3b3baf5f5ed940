"""Elementwise ops. Each is a formula of its promoted operands, in which halves are float32."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from fartensor import _numpy as xp
from fartensor._core import views
from fartensor._core.recorder import apply
from fartensor._core.tensor import Tensor, storage_of
from fartensor.torch._layouts import laid_out, order_like
from fartensor.torch._promotion import as_number, cast, check_fits, floating, result_type
from fartensor.torch._table import Function, computes, elsewhere, place_of
from fartensor.torch._tensors import unwrap
from fartensor_protos.dtypes import BOOL, FLOAT32, DType, kind, promote, widened
from fartensor_protos.errors import DTypeError
from fartensor_protos.ops.arguments import choice

_ROOT_HALF, _GELU_SLOPE, _GELU_CUBIC = math.sqrt(0.5), math.sqrt(2 / math.pi), 0.044715
# Abramowitz and Stegun 7.1.26, by which erfc is within 1.5e-7.
_ERFC_STEP = 0.3275911
_ERFC_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def define(
    names: str,
    count: int,
    formula: Function,
    loop: Callable[[DType], DType] = lambda dtype: dtype,
    *,
    masks: tuple[int, ...] = (),
    exact: bool = False,
    keeps_first: bool = False,
    checked: bool = False,
) -> None:
    """The first `count` arguments are operands, of which those at `masks` are not promoted.

    Unless it is `exact`, the formula gets halves as float32. With `keeps_first`, the result has the
    first operand's dtype. Any operand but the first may be a number, or None. If `checked`, a
    number must fit that dtype.
    """

    def compute(*args: Any, **kwargs: Any) -> Any:
        given = args[:count]
        voting = [x for at, x in enumerate(given) if x is not None and at not in masks]
        dtype = loop(result_type(voting[:1] if keeps_first else voting))
        if checked:
            for x in given:
                check_fits(x, dtype)
        wide = dtype if exact else widened(dtype)
        tensors = [x for x in given if isinstance(x, torch.Tensor) and not x.is_cpu]
        order, operands, storages = order_like(*tensors), [], []
        for at, x in enumerate(given):
            if isinstance(x, torch.Tensor):
                if x.is_cpu and x.ndim:
                    raise elsewhere(x)
                x = x.item() if x.is_cpu else unwrap(x)
            if type(x) is Tensor:
                storages.append(storage_of(x))
                x = views.permuted(x, order) if order else x
            elif not at:
                own = BOOL if at in masks else wide
                x = xp.full((), as_number(x, own), own, device=place_of(args, kwargs))
            operands.append(x if at in masks else cast(x, wide))

        def finish(x: Tensor) -> Tensor:
            x = laid_out(x.astype(dtype) if x.dtype == wide != dtype else x)
            x = x.copy() if storage_of(x) in storages else x
            return views.restored(x, order) if order else x

        result = formula(*operands, *args[count:], **kwargs)
        return tuple(map(finish, result)) if type(result) is tuple else finish(result)

    computes(names)(compute)


def _op(name: str) -> Function:
    return lambda *operands: apply(name, operands)


def _each(pairs: str, count: int, loop: Any = lambda dtype: dtype, exact: bool = False) -> None:
    """Ops that we have as they are: "theirs=ours", or the name that they share."""
    for pair in pairs.split():
        theirs, _, ours = pair.partition("=")
        define(theirs, count, _op(ours or theirs), loop, exact=exact)


def _truth(dtype: DType) -> DType:
    return BOOL


_each("abs ceil floor trunc neg=negative bitwise_not=bitwise_invert", 1)
_each("acos acosh asin asinh atan atanh cos cosh sin sinh tan tanh erf erfc", 1, floating)
_each("exp exp2 expm1 log log10 log1p log2 sqrt reciprocal", 1, floating)
_each("isnan isinf", 1, exact=True)
_each("logical_not", 1, _truth)
_each("logical_and logical_or logical_xor", 2, _truth)
_each("eq=equal ne=not_equal lt=less le=less_equal gt=greater ge=greater_equal", 2, exact=True)
_each("mul=multiply maximum minimum fmax fmin remainder fmod floor_divide gcd", 2)
_each("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", 2)
_each("__lshift__=bitwise_left_shift __rshift__=bitwise_right_shift", 2)
_each("atan2 copysign hypot logaddexp div.Tensor=divide div.Scalar=divide", 2, floating)
_each("nextafter", 2, exact=True)


def _times(x: Any, alpha: Any, like: Tensor) -> Any:
    if alpha == 1:
        return x
    if isinstance(alpha, float) and kind(like.dtype) in "biu":
        raise DTypeError(f"alpha={alpha} does not suit {like.dtype}")
    return cast(x * as_number(alpha, like.dtype), like.dtype)


define("add", 2, lambda a, b, alpha=1: a + _times(b, alpha, a))
define("sub", 2, lambda a, b, alpha=1: a - _times(b, alpha, a))
define("rsub", 2, lambda a, b, alpha=1: b - _times(a, alpha, a))
define("addcmul", 3, lambda x, a, b, value=1: x + _times(a, value, x) * b)
define("addcdiv", 3, lambda x, a, b, value=1: x + _times(a, value, x) / b)
define("lcm", 2, xp.lcm)


@computes("div.Tensor_mode div.Scalar_mode")
def _divide(a: Any, b: Any, *, rounding_mode: str | None) -> Any:
    mode = choice("rounding_mode", rounding_mode, (None, "floor", "trunc"))
    if mode != "trunc":
        return (torch.floor_divide if mode else torch.true_divide)(a, b)
    if kind(result_type((a, b))) == "f":
        return torch.true_divide(a, b).trunc()
    return torch.floor_divide(a - torch.fmod(a, b), b)


_POWERS: dict[Any, Function] = {
    0.5: xp.sqrt,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    -0.5: lambda x: 1 / xp.sqrt(x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _power(x: Tensor, n: Any) -> Any:
    if kind(x.dtype) == "b":
        return x | (n == 0)
    if type(n) is not Tensor:
        return _POWERS[n](x) if kind(x.dtype) in "fc" and n in _POWERS else x**n
    if kind(x.dtype) != "i":
        return x**n
    return xp.where((n < 0) & (abs(x) != 1), 0, x ** xp.where(n < 0, n & 1, n))


def _lerp(a: Tensor, b: Any, weight: Any) -> Any:
    """From the nearer end, so that both ends are exact."""
    if type(weight) is not Tensor:
        return a + weight * (b - a) if abs(weight) < 0.5 else b - (b - a) * (1 - weight)
    return xp.where(abs(weight) < 0.5, a + weight * (b - a), b - (b - a) * (1 - weight))


def _clamp(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    x = x if low is None else xp.maximum(x, low)
    return x if high is None else xp.minimum(x, high)


def _sign(x: Tensor) -> Any:
    if kind(x.dtype) == "c":
        return xp.where(x == 0, 0, x / abs(x))
    return x if x.dtype == BOOL else xp.where(x != x, 0, xp.sign(x))


def _angle(x: Tensor) -> Any:
    if kind(x.dtype) == "c":
        return xp.atan2(x.imag, x.real)
    return xp.where(x != x, x, (x < 0).astype(x.dtype) * math.pi)


def _complex(real: Tensor, imaginary: Tensor) -> Tensor:
    parts = xp.stack(xp.broadcast_arrays(real, imaginary), -1)
    return laid_out(parts).view(promote((real.dtype, np.dtype("complex64"))))[..., 0]


def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    is_plain, exact = xp.isfinite(x) & (x != 0), x.astype("float64")
    power = xp.where(is_plain, xp.floor(xp.log2(abs(exact))) + 1, 0)
    fraction = exact * xp.exp2(-(power // 2)) * xp.exp2(power // 2 - power)
    is_low = is_plain & (abs(fraction) < 0.5)  # The logarithm was rounded up.
    return xp.where(is_low, 2 * fraction, fraction).astype(x.dtype), (power - is_low).astype(
        "int32"
    )


define("pow", 2, _power)
define("lerp", 3, _lerp)
define("clamp", 3, _clamp, checked=True)
define("clamp_min", 2, _clamp, checked=True)
define("clamp_max", 2, lambda x, high: _clamp(x, None, high), checked=True)
define("hardtanh", 3, lambda x, low=-1, high=1: _clamp(x, low, high), keeps_first=True)
define("where.self", 3, xp.where, masks=(0,), exact=True)
define(
    "masked_fill",
    3,
    lambda x, m, v: xp.where(m, v, x),
    masks=(1,),
    exact=True,
    keeps_first=True,
    checked=True,
)
define("round", 1, lambda x, decimals=0: xp.round(x, decimals))
define("sign sgn", 1, _sign)
define("signbit", 1, lambda x: xp.signbit(x) if kind(x.dtype) == "f" else x < 0)
define("angle", 1, _angle, floating)
define("complex", 2, _complex)
define("polar", 2, lambda size, angle: _complex(size * xp.cos(angle), size * xp.sin(angle)))
define("frexp.Tensor", 1, _frexp)
define("rsqrt", 1, _POWERS[-0.5], floating)


def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + xp.exp(-x))


def _normal_tail(x: Tensor) -> Any:
    """The normal distribution's mass above `x`, which is not negative.

    NumPy has no `erfc`, and the C library's takes longer than the products around it.
    """
    if x.dtype != FLOAT32 or x.device.name.startswith("cuda"):
        return xp.erfc(x * _ROOT_HALF) * 0.5
    t = 1 / (x * (_ERFC_STEP * _ROOT_HALF) + 1)
    total = t * (_ERFC_TERMS[0] / 2)
    for term in _ERFC_TERMS[1:]:
        total = (total + term / 2) * t
    return total * xp.exp(x * x * -0.5)


def _gelu(x: Tensor, *, approximate: str = "none") -> Any:
    if choice("approximate", approximate, ("none", "tanh")) == "tanh":
        return 0.5 * x * (1 + xp.tanh(_GELU_SLOPE * (x + _GELU_CUBIC * (x * x * x))))
    tail = _normal_tail(abs(x))
    return x * xp.where(x > 0, 1 - tail, tail)


def _gelu_backward(g: Tensor, x: Tensor, *, approximate: str = "none") -> Any:
    if approximate == "tanh":
        y = xp.tanh(_GELU_SLOPE * (x + _GELU_CUBIC * (x * x * x)))
        return g * 0.5 * (1 + y + x * (1 - y * y) * _GELU_SLOPE * (1 + 3 * _GELU_CUBIC * (x * x)))
    tail, density = _normal_tail(abs(x)), xp.exp(x * x * -0.5) * (2 * math.pi) ** -0.5
    return g * (xp.where(x > 0, 1 - tail, tail) + x * density)


def _silu_backward(g: Tensor, x: Tensor) -> Tensor:
    y = sigmoid(x)
    return g * y * (1 + x * (1 - y))


def _conjugate(x: Tensor) -> Tensor:
    return xp.conj(x) if x.dtype.kind == "c" else x


define("_conj_physical", 1, _conjugate)
define("relu", 1, lambda x: xp.maximum(x, 0))
define("threshold", 3, lambda x, at, value: xp.where(x <= at, value, x), keeps_first=True)
define("threshold_backward", 2, lambda g, x, at: xp.where(x <= at, 0, g))
define("hardtanh_backward", 2, lambda g, x, low, high: xp.where((x <= low) | (x >= high), 0, g))
define("leaky_relu", 1, lambda x, slope=0.01: xp.where(x > 0, x, x * slope))
define("leaky_relu_backward", 2, lambda g, x, slope, is_result: xp.where(x > 0, g, g * slope))
define("sigmoid", 1, sigmoid, floating)
define("sigmoid_backward", 2, lambda g, y: g * _conjugate((1 - y) * y))
define("tanh_backward", 2, lambda g, y: g * _conjugate(1 - y * y))
define("silu", 1, lambda x: x / (1 + xp.exp(-x)))
define("silu_backward.default", 2, _silu_backward)
define("gelu", 1, _gelu)
define("gelu_backward", 2, _gelu_backward)
define("native_dropout_backward", 2, lambda g, kept, scale: g * kept * scale, floating, masks=(1,))
define("softshrink_backward hardshrink_backward", 2, lambda g, x, at: xp.where(abs(x) <= at, 0, g))
