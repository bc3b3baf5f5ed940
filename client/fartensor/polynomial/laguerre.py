"""Series of Laguerre's polynomials, with the lowest degree first."""

from numpy.polynomial import laguerre as _numpy
from numpy.polynomial.laguerre import lagdomain, lagone, lagx, lagzero

from fartensor.polynomial._basis import Basis
from fartensor.polynomial._borrowing import in_place_of, on_client, on_server
from fartensor.polynomial._series import Series
from fartensor.polynomial.polyutils import trimcoef as lagtrim

__all__ = [
    "Laguerre", "lag2poly", "lagadd", "lagcompanion", "lagder", "lagdiv", "lagdomain", "lagfit",
    "lagfromroots", "laggauss", "laggrid2d", "laggrid3d", "lagint", "lagline", "lagmul", "lagmulx",
    "lagone", "lagpow", "lagroots", "lagsub", "lagtrim", "lagval", "lagval2d", "lagval3d",
    "lagvander", "lagvander2d", "lagvander3d", "lagweight", "lagx", "lagzero", "poly2lag",
]  # fmt: skip

_BASIS = Basis(_numpy.lagval, _numpy.lagvander)

lagval = in_place_of(_numpy.lagval, _BASIS.val)
lagval2d = in_place_of(_numpy.lagval2d, _BASIS.val2d)
lagval3d = in_place_of(_numpy.lagval3d, _BASIS.val3d)
laggrid2d = in_place_of(_numpy.laggrid2d, _BASIS.grid2d)
laggrid3d = in_place_of(_numpy.laggrid3d, _BASIS.grid3d)
lagvander = in_place_of(_numpy.lagvander, _BASIS.vander)
lagvander2d = in_place_of(_numpy.lagvander2d, _BASIS.vander2d)
lagvander3d = in_place_of(_numpy.lagvander3d, _BASIS.vander3d)
lagfit = in_place_of(_numpy.lagfit, _BASIS.fit)
lagweight = on_server(_numpy.lagweight)

lag2poly = on_client(_numpy.lag2poly)
lagadd = on_client(_numpy.lagadd)
lagcompanion = on_client(_numpy.lagcompanion)
lagder = on_client(_numpy.lagder)
lagdiv = on_client(_numpy.lagdiv)
lagfromroots = on_client(_numpy.lagfromroots)
laggauss = on_client(_numpy.laggauss)
lagint = on_client(_numpy.lagint)
lagline = on_client(_numpy.lagline)
lagmul = on_client(_numpy.lagmul)
lagmulx = on_client(_numpy.lagmulx)
lagpow = on_client(_numpy.lagpow)
lagroots = on_client(_numpy.lagroots)
lagsub = on_client(_numpy.lagsub)
poly2lag = on_client(_numpy.poly2lag)


class Laguerre(Series, _numpy.Laguerre):
    """A series of Laguerre's polynomials."""

    _basis = _BASIS
