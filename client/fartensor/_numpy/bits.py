"""Functions of the bits of integers and of floats."""

from __future__ import annotations

from math import inf, nan
from typing import Literal, Unpack

import numpy as np

from fartensor._core import dimensions, recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import creation, elementwise, manipulation, masks, padding, precision
from fartensor._numpy.outputs import Options, Pair, formula_into, pair_into
from fartensor_protos.dtypes import FLOAT16, DType
from fartensor_protos.errors import ArgumentError, DTypeError
from fartensor_protos.ops.arguments import choice

__all__ = ["bitwise_count", "frexp", "ldexp", "packbits", "spacing", "unpackbits"]

_BEYOND_ANY_EXPONENT = 1 << 12


def bitwise_count(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """How many bits are set in the absolute value of each integer."""
    return formula_into("bitwise_count", _set_bits, (x,), out, options)


def _set_bits(given: Operand) -> Tensor:
    x = recorder.as_tensor(given)
    if x.dtype.kind not in "biu":
        raise DTypeError(f"does not take {x.dtype}")
    counts, bits, width = abs(x).astype(f"u{x.itemsize}"), 8 * x.itemsize, 1
    while width < bits:  # Neighbouring fields are added, until one is left.
        lower = ((1 << bits) - 1) // ((1 << width) + 1)
        counts, width = (counts & lower) + (counts >> width & lower), 2 * width
    return counts.astype("uint8")


def packbits(
    a: Operand, /, axis: int | None = None, bitorder: Literal["big", "little"] = "big"
) -> Tensor:
    """Each eight truths along an axis as one byte; by default, those of the flattened tensor."""
    x, axis = dimensions.along_or_flat(manipulation.atleast_1d(a), axis)
    if x.dtype.kind not in "biu":
        raise DTypeError(f"does not take {x.dtype}")
    lanes = manipulation.moveaxis(x != 0, axis, -1)
    lanes = padding.pad(lanes, {-1: (0, -lanes.shape[-1] % 8)})
    octets = lanes.reshape(*lanes.shape[:-1], lanes.shape[-1] // 8, 8) << _shifts(x, bitorder)
    return manipulation.moveaxis(octets.sum(-1, "uint8"), -1, axis).copy()


def unpackbits(
    a: Operand,
    /,
    axis: int | None = None,
    count: int | None = None,
    bitorder: Literal["big", "little"] = "big",
) -> Tensor:
    """The reverse of `packbits`. `count` is how many bits to give, or less that to leave out."""
    x, axis = dimensions.along_or_flat(manipulation.atleast_1d(a), axis)
    if x.dtype != "uint8":
        raise DTypeError(f"takes uint8, not {x.dtype}")
    lanes, length = manipulation.moveaxis(x, axis, -1), 8 * x.shape[axis]
    if count is not None and count < -length:
        raise ArgumentError(f"cannot leave out {-count} of {length} bits")
    bits = (lanes[..., None] >> _shifts(x, bitorder) & 1).reshape(*lanes.shape[:-1], length)
    bits = padding.pad(bits[..., :count], {-1: (0, max((count or 0) - length, 0))})
    return manipulation.moveaxis(bits, -1, axis).copy()


def _shifts(beside: Tensor, bitorder: str) -> Tensor:
    is_big = choice("bitorder", bitorder, ("big", "little")) == "big"
    return creation.arange(8, dtype="uint8", device=beside.device)[:: -1 if is_big else 1]


def spacing(x: Operand, /, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The step from each float to the next one away from zero."""
    return formula_into("spacing", _step, (x,), out, options)


def _step(given: Operand) -> Tensor:
    x = _real(given).detach()
    # NumPy's step from a float16 is always upward.
    away = inf if x.dtype == FLOAT16 else masks.where(x < 0, -inf, inf).astype(x.dtype)
    return masks.where(elementwise.isinf(x), nan, elementwise.nextafter(x, away) - x)


def frexp(
    x: Operand, /, *outs: Tensor | None, out: Pair = (), **options: Unpack[Options]
) -> tuple[Tensor, Tensor]:
    """The mantissas, from 0.5 to 1 in size, and the exponents, such that `ldexp` gives `x`."""
    parts = lambda x: _scaled(x, -_exponent(x)), _exponent
    return pair_into("frexp", parts, (x,), outs, out, options)


def ldexp(
    x1: Operand, x2: Operand, /, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`x1 * 2**x2` for integers `x2`, rounded once."""
    return formula_into("ldexp", _scaled, (x1, x2), out, options)


def _real(given: Operand) -> Tensor:
    x = precision.as_inexact(given)
    if x.dtype.kind == "c":
        raise DTypeError(f"does not take {x.dtype}")
    return x


def _exponent(given: Operand) -> Tensor:
    size = abs(precision.in_single(_real(given).detach()))
    limits = np.finfo(size.dtype)
    is_subnormal = size < limits.tiny
    bits = masks.where(is_subnormal, size * 2.0**limits.nmant, size).view(f"i{size.itemsize}")
    exponent = (bits >> limits.nmant) + limits.minexp - is_subnormal * limits.nmant
    return masks.where((size > 0) & (size < inf), exponent, 0).astype("int32")


def _scaled(given: Operand, by: Operand) -> Tensor:
    x, steps = recorder.as_tensors(given, by)
    if steps.dtype.kind not in "biu":
        raise DTypeError(f"the exponents must be integers, not {steps.dtype}")
    x = x.astype(FLOAT16) if type(given) is int else _real(x)  # NumPy's first loop takes it.
    wide, own = precision.in_single(x), _exponent(x)
    limits = np.finfo(wide.dtype)
    total = own + steps.astype(precision.index_dtype(x)).clip(
        -_BEYOND_ANY_EXPONENT, _BEYOND_ANY_EXPONENT
    )
    # Each product is exact until the last, which may underflow or overflow.
    normal = total.clip(limits.minexp + 1, limits.maxexp - 1)
    for part in (-own // 2, -own - -own // 2, normal, (total - normal).clip(limits.minexp, 2)):
        wide = wide * _power_of_two(part, wide.dtype)
    return wide.astype(x.dtype, copy=False)


def _power_of_two(exponent: Tensor, dtype: DType) -> Tensor:
    limits = np.finfo(dtype)
    return (exponent.astype(f"i{dtype.itemsize}") + (limits.maxexp - 1) << limits.nmant).view(dtype)
