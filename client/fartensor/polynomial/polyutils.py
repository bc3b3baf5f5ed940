"""What every kind of series needs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import polyutils as _numpy
from numpy.polynomial.polyutils import format_float, mapparms, trimseq

from fartensor._core.tensor import Operand, Tensor
from fartensor._link.sites import known_as
from fartensor._numpy import joining, manipulation, precision
from fartensor.polynomial._borrowing import as_points, on_client
from fartensor_protos.errors import ShapeError

__all__ = ["as_series", "format_float", "getdomain", "mapdomain", "mapparms", "trimcoef", "trimseq"]

as_series = on_client(_numpy.as_series)
trimcoef = on_client(_numpy.trimcoef)


@known_as("getdomain")
def getdomain(x: Operand) -> Tensor:
    """The least and the greatest of some points; if they are complex, the corners around them."""
    x = manipulation.atleast_1d(precision.as_floating(x))
    if x.ndim != 1 or not x.size:
        raise ShapeError(f"shape {x.shape} is not that of a vector of points")
    if x.dtype.kind == "c":
        return getdomain(x.real) + 1j * getdomain(x.imag)
    return joining.stack([x.min(), x.max()])


@known_as("mapdomain")
def mapdomain(x: Any, old: Any, new: Any) -> Any:
    """`x`, under the linear map that takes the interval `old` to `new`."""
    offset, scale = mapparms(old, new)
    if not (np.isscalar(x) or isinstance(x, Tensor | list | tuple)):
        x = np.asanyarray(x)
    return offset + scale * as_points(x, beside=scale)
