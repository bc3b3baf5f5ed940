"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

from typing import Any

from fartensor import linalg
from fartensor._core import recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import creation, datatypes, grids, manipulation, on_host, precision
from fartensor._numpy.comparison import array_equal
from fartensor_protos.errors import ArgumentError, ShapeError


class poly1d:
    """A polynomial that can be called."""

    def __init__(self, coefficients: Operand, /) -> None:
        given: Tensor = manipulation.atleast_1d(coefficients)
        if given.ndim != 1:
            raise ShapeError(f"coefficients of shape {given.shape} are not a vector")
        self._given = given if given.size else creation.zeros_like(given, shape=1)

    @property
    def coeffs(self) -> Tensor:
        """Its coefficients, from the first that is not zero. It waits."""
        leading = (self._given[:-1] != 0).cumsum() == 0
        return self._given[int(leading.sum()) :]

    coefficients = c = coeffs

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, poly1d):
            return NotImplemented
        return array_equal(self.coeffs, other.coeffs)

    def __call__(self, x: Operand) -> Tensor:
        return polyval(self._given, x)

    def __repr__(self) -> str:
        return f"poly1d({self.coeffs})"

    @property
    def roots(self) -> Any:
        """Where it is zero. It waits."""
        return on_host.roots(self._given)

    def deriv(self, m: int = 1) -> poly1d:
        """Its derivative of order `m`."""
        return poly1d(polyder(self._given, m))


def polyval(p: Operand | poly1d, x: Operand) -> Tensor:
    """The values of a polynomial at `x`."""
    if isinstance(p, poly1d):
        return p(x)
    coefficients, x = recorder.as_tensors(p, x)
    y = creation.zeros_like(x)
    for coefficient in coefficients:
        y = y * x + coefficient
    return y


def polyder(p: Operand, m: int = 1) -> Tensor:
    """The derivative of order `m`."""
    p = recorder.as_tensor(p)
    if m < 0:
        raise ArgumentError(f"the order must not be negative, but is {m}")
    for _ in range(m):
        p = p[:-1] * creation.arange(len(p) - 1, 0, -1, device=p.device)
    return p


def polyfit(x: Operand, y: Operand, deg: int, *, w: Operand | None = None) -> Tensor:
    """The polynomial that fits by least squares, with each residual multiplied by its `w`."""
    x, y = map(precision.as_floating, recorder.as_tensors(x, y))
    if deg < 0:
        raise ArgumentError(f"the degree must not be negative, but is {deg}")
    if not x.size or y.ndim > 2 or y.shape[:1] != x.shape:
        raise ArgumentError(f"shapes {x.shape} and {y.shape} are not those of points")
    if w is not None and datatypes.shape(w) != x.shape:
        raise ArgumentError(f"weights of shape {datatypes.shape(w)} do not suit {x.shape}")
    powers = grids.vander(precision.as_double(x), deg + 1)
    if w is not None:
        powers, y = (powers.T * w).T, (y.T * w).T
    scales = linalg.norm(powers, axis=0)
    rcond = len(x) * datatypes.finfo(x).eps
    return ((linalg.pinv(powers / scales, rcond) @ y).T / scales).T
