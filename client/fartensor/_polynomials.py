"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

from typing import Any

from fartensor import _creation, _dispatch, _dtypes, _grids, _manipulation, _on_host, linalg
from fartensor._tensor import Operand, Tensor


class poly1d:
    """A polynomial that can be called."""

    def __init__(self, coefficients: Operand, /) -> None:
        self.coeffs = self.coefficients = self.c = _manipulation.atleast_1d(coefficients)

    def __call__(self, x: Operand) -> Tensor:
        return polyval(self.coeffs, x)

    def __repr__(self) -> str:
        return f"poly1d({self.coeffs})"

    @property
    def roots(self) -> Any:
        """Where it is zero. It waits."""
        return _on_host.roots(self.coeffs)

    def deriv(self, m: int = 1) -> poly1d:
        """Its derivative of order `m`."""
        return poly1d(polyder(self.coeffs, m))


def polyval(p: Operand | poly1d, x: Operand) -> Tensor:
    """The values of a polynomial at `x`."""
    coefficients, x = _dispatch.as_tensors(p.coeffs if isinstance(p, poly1d) else p, x)
    y = _creation.zeros_like(x)
    for coefficient in coefficients:
        y = y * x + coefficient
    return y


def polyder(p: Operand, m: int = 1) -> Tensor:
    """The derivative of order `m`."""
    p = _dispatch.as_tensor(p)
    for _ in range(m):
        p = p[:-1] * _creation.arange(len(p) - 1, 0, -1, device=p.device)
    return p


def polyfit(x: Operand, y: Operand, deg: int, *, w: Operand | None = None) -> Tensor:
    """The polynomial that fits by least squares, with each residual multiplied by its `w`."""
    x, y = map(_dispatch.as_floating, _dispatch.as_tensors(x, y))
    powers = _grids.vander(_dispatch.as_double(x), deg + 1)
    if w is not None:
        powers, y = (powers.T * w).T, (y.T * w).T
    scales = linalg.norm(powers, axis=0)
    rcond = len(x) * _dtypes.finfo(x).eps
    return ((linalg.pinv(powers / scales, rcond) @ y).T / scales).T
