"""Series of the powers of `x`, with the lowest degree first."""

from __future__ import annotations

from typing import Any

from numpy.polynomial import polynomial as _numpy
from numpy.polynomial.polynomial import polydomain, polyone, polyx, polyzero

from fartensor._core import recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._link.sites import known_as
from fartensor._numpy import precision
from fartensor.polynomial._basis import Basis, points_and_terms
from fartensor.polynomial._borrowing import in_place_of, on_client
from fartensor.polynomial._series import Series
from fartensor.polynomial.polyutils import trimcoef as polytrim
from fartensor_protos.errors import ShapeError

__all__ = [
    "Polynomial", "polyadd", "polycompanion", "polyder", "polydiv", "polydomain", "polyfit",
    "polyfromroots", "polygrid2d", "polygrid3d", "polyint", "polyline", "polymul", "polymulx",
    "polyone", "polypow", "polyroots", "polysub", "polytrim", "polyval", "polyval2d", "polyval3d",
    "polyvalfromroots", "polyvander", "polyvander2d", "polyvander3d", "polyx", "polyzero",
]  # fmt: skip

_BASIS = Basis(_numpy.polyval, _numpy.polyvander)

polyval = in_place_of(_numpy.polyval, _BASIS.val)
polyval2d = in_place_of(_numpy.polyval2d, _BASIS.val2d)
polyval3d = in_place_of(_numpy.polyval3d, _BASIS.val3d)
polygrid2d = in_place_of(_numpy.polygrid2d, _BASIS.grid2d)
polygrid3d = in_place_of(_numpy.polygrid3d, _BASIS.grid3d)
polyvander = in_place_of(_numpy.polyvander, _BASIS.vander)
polyvander2d = in_place_of(_numpy.polyvander2d, _BASIS.vander2d)
polyvander3d = in_place_of(_numpy.polyvander3d, _BASIS.vander3d)
polyfit = in_place_of(_numpy.polyfit, _BASIS.fit)

polyadd = on_client(_numpy.polyadd)
polycompanion = on_client(_numpy.polycompanion)
polyder = on_client(_numpy.polyder)
polydiv = on_client(_numpy.polydiv)
polyfromroots = on_client(_numpy.polyfromroots)
polyint = on_client(_numpy.polyint)
polyline = on_client(_numpy.polyline)
polymul = on_client(_numpy.polymul)
polymulx = on_client(_numpy.polymulx)
polypow = on_client(_numpy.polypow)
polyroots = on_client(_numpy.polyroots)
polysub = on_client(_numpy.polysub)


@known_as("polyvalfromroots")
def polyvalfromroots(x: Any, r: Operand, tensor: bool = True) -> Any:
    """The monic polynomial with the roots `r` at `x`. Further axes of `r` are as in `polyval`."""
    x, roots = points_and_terms(x, r)
    if not (isinstance(x, Tensor) or isinstance(roots, Tensor)):
        return _numpy.polyvalfromroots(x, roots, tensor)
    roots, rank = precision.as_floating(recorder.as_tensor(roots, beside=x)), getattr(x, "ndim", 0)
    if tensor:
        roots = roots.reshape(roots.shape + (1,) * rank)
    elif rank >= roots.ndim:
        raise ShapeError(
            f"without tensor, x must have fewer axes than r, not {rank} to {roots.ndim}"
        )
    return (x - roots).prod(0)


class Polynomial(Series, _numpy.Polynomial):
    """A series of the powers of `x`."""

    _basis = _BASIS
