"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fartensor import linalg
from fartensor._core import recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._link import sites
from fartensor._numpy import (
    creation,
    curves,
    datatypes,
    grids,
    joining,
    manipulation,
    masks,
    on_host,
    precision,
)
from fartensor._numpy.comparison import array_equal
from fartensor._numpy.on_host import through_numpy
from fartensor_protos.errors import ArgumentError, ShapeError


class poly1d:
    """A polynomial that has arithmetic and can be called. With `r`, it is given by its roots."""

    def __init__(
        self, c_or_r: Operand | poly1d, r: bool = False, variable: str | None = None
    ) -> None:
        if isinstance(c_or_r, _CLASSES):
            variable, r = c_or_r.variable if variable is None else variable, False
        (given,) = _vectors(poly(c_or_r) if r else c_or_r)
        self._given: Tensor = given if given.size else creation.zeros_like(given, shape=1)
        self._is_trimmed = False
        self._variable: str = "x" if variable is None else variable

    @property
    def coeffs(self) -> Tensor:
        """Its coefficients, from the first that is not zero. The first use waits."""
        if not self._is_trimmed:
            leading = (self._given[:-1] != 0).cumsum() == 0
            self._given, self._is_trimmed = self._given[int(leading.sum()) :], True
        return self._given

    @coeffs.setter
    def coeffs(self, value: Tensor) -> None:
        if value is not self._given:  # It is after `p.coeffs += 1`.
            raise AttributeError("coeffs can be written into, but not replaced")

    @property
    def order(self) -> int:
        """Its degree."""
        return len(self.coeffs) - 1

    @property
    def roots(self) -> Any:
        """Where it is zero. It waits."""
        return on_host.roots(self._given)

    @property
    def variable(self) -> str:
        """The name that `str` gives its variable."""
        return self._variable

    coefficients = coef = c = coeffs
    o, r = order, roots

    def deriv(self, m: int = 1) -> poly1d:
        """Its derivative of order `m`."""
        return poly1d(polyder(self._given, m))

    def integ(self, m: int = 1, k: Operand = 0) -> poly1d:
        """Its integral of order `m`, with the constants `k`."""
        return poly1d(polyint(self._given, m, k))

    def __call__(self, val: Operand | poly1d) -> Any:
        return polyval(self._given, val)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.coeffs.__array__(dtype, copy)

    def __repr__(self) -> str:
        return repr(np.poly1d(self._given.detach().numpy()))

    def __str__(self) -> str:
        return str(np.poly1d(self._given.detach().numpy(), variable=self._variable))

    def __len__(self) -> int:
        return self.order

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.coeffs)

    def __getitem__(self, power: int) -> Any:
        return self.coeffs[-1 - power] if 0 <= power <= self.order else self._given.dtype.type(0)

    def __setitem__(self, power: int, value: Operand) -> None:
        if power < 0:
            raise ArgumentError(f"a power must not be negative, but is {power}")
        self._given = _padded(self.coeffs, power + 1)
        self._given[-1 - power] = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _CLASSES):
            return NotImplemented
        return array_equal(self.coeffs, other.coeffs)

    def __pos__(self) -> poly1d:
        return self

    def __neg__(self) -> poly1d:
        return poly1d(-self._given)

    def __add__(self, other: Operand | poly1d) -> poly1d:
        return poly1d(polyadd(self, other))

    def __sub__(self, other: Operand | poly1d) -> poly1d:
        return poly1d(polysub(self, other))

    def __rsub__(self, other: Operand | poly1d) -> poly1d:
        return poly1d(polysub(other, self))

    def __mul__(self, other: Any) -> poly1d:
        return poly1d(self.coeffs * other if _is_number(other) else polymul(self, other))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Any:
        if _is_number(other):
            return poly1d(self.coeffs / other)
        return polydiv(self, poly1d(_vectors(self, other)[1]))

    def __rtruediv__(self, other: Any) -> Any:
        if _is_number(other):
            return poly1d(other / self.coeffs)
        return polydiv(poly1d(_vectors(self, other)[1]), self)

    def __pow__(self, power: int) -> poly1d:
        if not _is_number(power) or int(power) != power or power < 0:
            raise ArgumentError(f"the power must be a whole number, 0 or more, not {power}")
        one = creation.ones(1, int, device=self._given.device)
        return poly1d(reduce(curves.convolve, [self.coeffs] * int(power), one))


_CLASSES = (poly1d, np.poly1d)


def poly(seq_of_zeros: Operand | poly1d) -> Any:
    """The polynomial with these roots, or a square matrix's characteristic one. It waits."""
    (zeros,) = _tensors(seq_of_zeros)
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] > 0:
        zeros = linalg.eigvals(zeros)
    return through_numpy(np.poly, *_vectors(zeros))


def polyval(p: Operand | poly1d, x: Operand | poly1d) -> Any:
    """The values of a polynomial at `x`; or if that is a `poly1d`, their composition."""
    if isinstance(p, poly1d):
        return p(x)
    coefficients, points = _tensors(p, x)
    y: Any = 0 if isinstance(x, _CLASSES) else creation.zeros_like(points)
    at = poly1d(points) if isinstance(x, _CLASSES) else points
    for coefficient in coefficients:
        y = y * at + coefficient
    return y


def polyadd(a1: Operand | poly1d, a2: Operand | poly1d) -> Any:
    """The sum of two polynomials."""
    return _like(_termwise(operator.add, a1, a2), a1, a2)


def polysub(a1: Operand | poly1d, a2: Operand | poly1d) -> Any:
    """The difference of two polynomials."""
    return _like(_termwise(operator.sub, a1, a2), a1, a2)


def polymul(a1: Operand | poly1d, a2: Operand | poly1d) -> Any:
    """The product of two polynomials. It waits, to drop their leading zeros."""
    first, second = (poly1d(x).coeffs for x in _vectors(a1, a2))
    return _like(curves.convolve(first, second), a1, a2)


def polydiv(u: Operand | poly1d, v: Operand | poly1d) -> tuple[Any, Any]:
    """The quotient and the remainder of two polynomials. It waits."""
    quotient, remainder = through_numpy(np.polydiv, *_vectors(u, v))
    return _like(quotient, u, v), _like(remainder, u, v)


def polyder(p: Operand | poly1d, m: int = 1) -> Any:
    """The derivative of order `m`."""
    (c,) = _vectors(p)
    for _ in range(_order("the order", m)):
        c = c[:-1] * creation.arange(len(c) - 1, 0, -1, device=c.device)
    return _like(c, p)


def polyint(p: Operand | poly1d, m: int = 1, k: Operand | None = None) -> Any:
    """The integral of order `m`. The constants `k` come in the order of integration."""
    (c, constants), m = _vectors(p, 0.0 if k is None else k), _order("the order", m)
    if len(constants) != 1 and len(constants) < m:
        raise ArgumentError(f"k must be one constant or {m}, not {len(constants)}")
    for step in range(m):
        powers = creation.arange(len(c), 0, -1, device=c.device)
        c = joining.concat([c / powers, constants[step % len(constants), None]])
    return _like(c, p)


def polyfit(
    x: Operand,
    y: Operand,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Operand | None = None,
    cov: bool | Literal["unscaled"] = False,
) -> Any:
    """The polynomial that fits by least squares, with each residual multiplied by its `w`.

    With `full`, the residuals, rank, singular values and `rcond` follow it; with `cov`, the
    covariance of its coefficients. It waits for the rank.
    """
    terms = _order("the degree", deg) + 1
    x, y, w = points_to_fit(x, y, w)
    powers = grids.vander(precision.as_double(x), terms)
    fit = least_squares(powers, y, w, cutoff(x, rcond), not full, lambda z: z * z)
    if full:
        return fit.coefficients, *fit.diagnostics
    if not cov:
        return fit.coefficients
    spread = linalg.inv(fit.columns.T @ fit.columns) / (fit.scales[:, None] * fit.scales)
    spread = spread if y.ndim == 1 else spread[..., None]
    if cov == "unscaled":
        return fit.coefficients, spread
    if len(x) <= terms:
        raise ArgumentError(f"scaling the covariance takes over {terms} points, not {len(x)}")
    return fit.coefficients, spread * (fit.diagnostics[0] / (len(x) - terms))


class Fit(NamedTuple):
    coefficients: Tensor
    diagnostics: list[Any]
    """The residuals, the rank, the singular values and the cut-off."""
    columns: Tensor
    """Weighted, and divided by the `scales`."""
    scales: Tensor


def points_to_fit(x: Any, y: Any, w: Any) -> tuple[Tensor, Tensor, Tensor | None]:
    given = recorder.as_tensors(x, y, *([] if w is None else [w]))
    x, y, *weights = map(precision.as_floating, given)
    if x.ndim != 1 or not x.size or y.ndim > 2 or y.shape[:1] != x.shape:
        raise ArgumentError(f"shapes {x.shape} and {y.shape} are not those of points")
    if weights and weights[0].shape != x.shape:
        raise ArgumentError(f"weights of shape {weights[0].shape} do not suit {x.shape}")
    return x, y, weights[0] if weights else None


def cutoff(x: Tensor, rcond: float | None) -> float:
    return len(x) * datatypes.finfo(x.dtype).eps if rcond is None else rcond


def least_squares(
    columns: Tensor,
    y: Tensor,
    w: Tensor | None,
    rcond: float,
    warns: bool,
    squared: Callable[[Tensor], Tensor],
) -> Fit:
    """Columns are scaled to one length first. NumPy has two ways to measure a complex one."""
    if w is not None:
        columns, y = (columns.T * w).T, (y.T * w).T
    sums = squared(columns).sum(0)
    scales = masks.where(sums == 0, 1, sums) ** 0.5
    columns = columns / scales
    solution, residuals, rank, values = linalg.lstsq(columns, y, rcond)
    if warns and (found := int(rank)) < len(scales):
        message = f"the fit may be poorly conditioned: {len(scales)} terms have rank {found}"
        warnings.warn(message, np.exceptions.RankWarning, sites.users_frame()[0])
    return Fit((solution.T / scales).T, [residuals, rank, values, rcond], columns, scales)


def _tensors(*given: Any) -> list[Tensor]:
    return recorder.as_tensors(*[x.coeffs if isinstance(x, _CLASSES) else x for x in given])


def _vectors(*given: Any) -> list[Tensor]:
    vectors: list[Tensor] = [manipulation.atleast_1d(x) for x in _tensors(*given)]
    for x in vectors:
        if x.ndim != 1:
            raise ShapeError(f"coefficients of shape {x.shape} are not a vector")
    return vectors


def _like(coefficients: Tensor, *given: Any) -> Tensor | poly1d:
    return poly1d(coefficients) if any(isinstance(x, _CLASSES) for x in given) else coefficients


def _termwise(combine: Callable[[Tensor, Tensor], Tensor], a1: Any, a2: Any) -> Tensor:
    first, second = map(manipulation.atleast_1d, _tensors(a1, a2))
    return combine(_padded(first, len(second)), _padded(second, len(first)))


def _padded(c: Tensor, length: int) -> Tensor:
    if length <= len(c):
        return c
    return joining.concat([creation.zeros_like(c, shape=length - len(c)), c])


def _order(subject: str, value: int) -> int:
    if value < 0:
        raise ArgumentError(f"{subject} must not be negative, but is {value}")
    return int(value)


def _is_number(x: Any) -> bool:
    return not x.ndim if isinstance(x, Tensor) else np.isscalar(x)
