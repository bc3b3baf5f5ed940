"""The work on data, which is the same for every kind of series.

NumPy's recurrences accept arrays of objects, and do nothing to those but arithmetic. Given tensors
as the objects, they queue their own steps, so the values are NumPy's and have gradients.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fartensor._core import recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy import creation, joining, manipulation, on_host, precision
from fartensor._numpy.precision import squared_sizes
from fartensor._polynomials import cutoff, least_squares, points_to_fit
from fartensor.polynomial._borrowing import as_points
from fartensor_protos.errors import ArgumentError, ShapeError, quote


class Basis(NamedTuple):
    """One kind of series, by NumPy's functions that sum it and that list its terms."""

    summed: Callable[..., Any]
    listed: Callable[..., Any]

    def val(self, x: Any, c: Operand, tensor: bool = True) -> Any:
        """The series with coefficients `c` at `x`.

        Further axes of `c` hold more series. With `tensor`, each is evaluated at every point;
        without, they broadcast against `x`.
        """
        x, terms = points_and_terms(x, c)
        if isinstance(x, Tensor) and terms.ndim > 1:
            terms = recorder.as_tensor(terms, beside=x)
            terms = terms.reshape(terms.shape + (1,) * x.ndim) if tensor else terms
        if isinstance(terms, Tensor):
            terms = _as_objects(precision.as_floating(terms))
        return self.summed(x, terms, tensor)

    def val2d(self, x: Operand, y: Operand, c: Operand) -> Any:
        """The series in two variables at the points `(x, y)`."""
        return self._at_points(c, x, y)

    def val3d(self, x: Operand, y: Operand, z: Operand, c: Operand) -> Any:
        """The series in three variables at the points `(x, y, z)`."""
        return self._at_points(c, x, y, z)

    def grid2d(self, x: Operand, y: Operand, c: Operand) -> Any:
        """The series in two variables at every pair of an `x` and a `y`."""
        return self.val(y, self.val(x, c))

    def grid3d(self, x: Operand, y: Operand, z: Operand, c: Operand) -> Any:
        """The series in three variables at every triple of an `x`, a `y` and a `z`."""
        return self.val(z, self.grid2d(x, y, c))

    def vander(self, x: Operand, deg: int) -> Tensor:
        """The terms up to degree `deg` at `x`, along a new last axis."""
        if (degree := operator.index(deg)) < 0:
            raise ArgumentError(f"deg must not be negative, but is {deg}")
        points = manipulation.atleast_1d(precision.as_floating(x))
        (terms,) = self.listed(_as_objects([points]), degree)
        return manipulation.moveaxis(joining.stack(list(terms)), 0, -1)

    def vander2d(self, x: Operand, y: Operand, deg: Sequence[int]) -> Tensor:
        """The products of the terms in `x` and in `y`, with the degree in `y` changing fastest."""
        return self._products(deg, x, y)

    def vander3d(self, x: Operand, y: Operand, z: Operand, deg: Sequence[int]) -> Tensor:
        """The products of the terms in `x`, `y` and `z`, with that in `z` changing fastest."""
        return self._products(deg, x, y, z)

    def fit(
        self,
        x: Operand,
        y: Operand,
        deg: int | Sequence[int],
        rcond: float | None = None,
        full: bool = False,
        w: Operand | None = None,
    ) -> Any:
        """The series that fits by least squares, with each residual multiplied by its `w`.

        `deg` is the highest degree, or a list of those to use. With `full`, a list of the
        residuals, rank, singular values and `rcond` follows. It waits for the rank.
        """
        degrees = np.asarray(on_host.downloaded(deg))
        if (
            degrees.ndim > 1
            or degrees.dtype.kind not in "iu"
            or not degrees.size
            or degrees.min() < 0
        ):
            raise ArgumentError(f"deg must be one or more integers, 0 or more, not {quote(deg)}")
        x, y, w = points_to_fit(x, y, w)
        columns = self.vander(x, int(degrees.max()))
        used = np.sort(degrees) if degrees.ndim else slice(None)
        fit = least_squares(columns[:, used], y, w, cutoff(x, rcond), not full, squared_sizes)
        c = creation.zeros_like(fit.coefficients, shape=columns.shape[1:] + y.shape[1:])
        c[used] = fit.coefficients
        return (c, fit.diagnostics) if full else c

    def _at_points(self, c: Any, *coordinates: Operand) -> Any:
        first, *others = _alike(coordinates, beside=c)
        c = self.val(first, c)
        for x in others:
            c = self.val(x, c, tensor=False)
        return c

    def _products(self, degrees: Sequence[int], *coordinates: Operand) -> Tensor:
        if len(degrees) != len(coordinates):
            raise ArgumentError(f"takes {len(coordinates)} degrees, not {len(degrees)}")
        products, *others = map(self.vander, joining.stack(_alike(coordinates)), degrees)
        for terms in others:
            pairs = products[..., None] * terms[..., None, :]
            products = pairs.reshape(*pairs.shape[:-2], pairs.shape[-2] * pairs.shape[-1])
        return products


def points_and_terms(x: Any, c: Any) -> tuple[Any, Tensor | NDArray[Any]]:
    """Terms that are on the client stay there, since a vector of them can enter ops as numbers."""
    x = as_points(x, beside=c)
    if isinstance(c, Tensor) or recorder.holds_tensor(c):
        return x, manipulation.atleast_1d(recorder.as_tensor(c, beside=x))
    return x, np.atleast_1d(c)


def _alike(coordinates: Sequence[Operand], beside: Any = None) -> list[Tensor]:
    beside = next((x for x in coordinates if isinstance(x, Tensor)), beside)
    tensors = [recorder.as_tensor(x, beside) for x in coordinates]
    if len({x.shape for x in tensors}) > 1:
        raise ShapeError(f"coordinates of shapes {[x.shape for x in tensors]} are incompatible")
    return tensors


def _as_objects(tensors: Iterable[Tensor]) -> NDArray[np.object_]:
    return np.fromiter(tensors, object)
