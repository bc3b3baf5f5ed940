"""Whether tensors are equal, or nearly."""

from __future__ import annotations

from fartensor._core import recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import elementwise, precision
from fartensor_protos.errors import ShapeError

__all__ = [
    "allclose", "array_equal", "array_equiv", "isclose", "iscomplex", "isneginf", "isposinf",
    "isreal",
]  # fmt: skip


def isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each element of `a` is within `atol + rtol * abs(b)` of `b`'s."""
    if isinstance(b, int | float | complex):
        b = recorder.as_tensor(b, beside=a).astype((precision.as_floating(a) + b).dtype)
    b = precision.as_floating(recorder.as_tensor(b, beside=a))
    close = (abs(b - a) <= abs(b) * rtol + atol) & elementwise.isfinite(b) | (b == a)
    return (
        close | (b != b) & (recorder.apply("isnan", (a,), device=b.device)) if equal_nan else close
    )


def allclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every element. It waits."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Operand, a2: Operand, equal_nan: bool = False) -> bool:
    """Whether the two have one shape and equal elements. It waits."""
    a, b = recorder.as_tensors(a1, a2)
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (a != a) & (b != b) if equal_nan else a == b).all())


def array_equiv(a1: Operand, a2: Operand) -> bool:
    """Whether the two broadcast to equal elements. It waits."""
    try:
        return bool(elementwise.equal(a1, a2).all())
    except ShapeError:
        return False


def isposinf(x: Operand, out: Tensor | None = None) -> Tensor:
    """Whether each element is positive infinity."""
    return elementwise.logical_and(elementwise.isinf(x), ~elementwise.signbit(x), out)


def isneginf(x: Operand, out: Tensor | None = None) -> Tensor:
    """Whether each element is negative infinity."""
    return elementwise.logical_and(elementwise.isinf(x), elementwise.signbit(x), out)


def isreal(x: Operand) -> Tensor:
    """Whether each element's imaginary part is zero."""
    return elementwise.imag(x) == 0


def iscomplex(x: Operand) -> Tensor:
    """Whether each element's imaginary part is not zero."""
    return elementwise.imag(x) != 0
