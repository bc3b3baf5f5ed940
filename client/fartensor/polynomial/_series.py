"""What our classes of series change in NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.polynomial._polybase import ABCPolyBase

from fartensor._core.tensor import Operand
from fartensor._link.sites import known_as
from fartensor._numpy import creation
from fartensor._polynomials import points_to_fit
from fartensor.polynomial._basis import Basis
from fartensor.polynomial.polyutils import getdomain, mapdomain


class Series(ABCPolyBase):
    """`coef`, `domain` and `window` are NumPy's arrays, so its algebra never waits."""

    _basis: ClassVar[Basis]
    domain: Any
    window: Any

    def __call__(self, arg: Any) -> Any:
        return self._basis.val(mapdomain(arg, self.domain, self.window), self.coef)

    @known_as("linspace")
    def linspace(self, n: Any = 100, domain: Any = None) -> Any:
        """`n` evenly spaced points of a domain, by default its own, and its values there."""
        start, stop = self.domain if domain is None else domain
        x = creation.linspace(start, stop, n)
        return x, self(x)

    @classmethod
    @known_as("fit")
    def fit(  # type: ignore[override]
        cls,
        x: Operand,
        y: Operand,
        deg: int | Sequence[int],
        domain: Any = None,
        rcond: float | None = None,
        full: bool = False,
        w: Operand | None = None,
        window: Any = None,
        symbol: str = "x",
    ) -> Any:
        """The series that fits by least squares, on the server. Only its coefficients come back.

        The domain is by default that of `x`; `[]` asks for the class's own.
        """
        x, y, w = points_to_fit(x, y, w)
        if domain is None:
            domain = np.array(getdomain(x))
            domain += np.array([-1, 1]) * (domain[0] == domain[1])
        elif isinstance(domain, list) and not domain:
            domain = cls.domain
        window = cls.window if window is None else window
        found = cls._basis.fit(mapdomain(x, domain, window), y, deg, rcond, full, w)
        make: Callable[..., Any] = cls
        series = make(found[0] if full else found, domain=domain, window=window, symbol=symbol)
        return (series, found[1]) if full else series
