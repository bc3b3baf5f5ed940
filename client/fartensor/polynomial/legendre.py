"""Series of Legendre's polynomials, with the lowest degree first."""

from numpy.polynomial import legendre as _numpy
from numpy.polynomial.legendre import legdomain, legone, legx, legzero

from fartensor.polynomial._basis import Basis
from fartensor.polynomial._borrowing import in_place_of, on_client, on_server
from fartensor.polynomial._series import Series
from fartensor.polynomial.polyutils import trimcoef as legtrim

__all__ = [
    "Legendre", "leg2poly", "legadd", "legcompanion", "legder", "legdiv", "legdomain", "legfit",
    "legfromroots", "leggauss", "leggrid2d", "leggrid3d", "legint", "legline", "legmul", "legmulx",
    "legone", "legpow", "legroots", "legsub", "legtrim", "legval", "legval2d", "legval3d",
    "legvander", "legvander2d", "legvander3d", "legweight", "legx", "legzero", "poly2leg",
]  # fmt: skip

_BASIS = Basis(_numpy.legval, _numpy.legvander)

legval = in_place_of(_numpy.legval, _BASIS.val)
legval2d = in_place_of(_numpy.legval2d, _BASIS.val2d)
legval3d = in_place_of(_numpy.legval3d, _BASIS.val3d)
leggrid2d = in_place_of(_numpy.leggrid2d, _BASIS.grid2d)
leggrid3d = in_place_of(_numpy.leggrid3d, _BASIS.grid3d)
legvander = in_place_of(_numpy.legvander, _BASIS.vander)
legvander2d = in_place_of(_numpy.legvander2d, _BASIS.vander2d)
legvander3d = in_place_of(_numpy.legvander3d, _BASIS.vander3d)
legfit = in_place_of(_numpy.legfit, _BASIS.fit)
legweight = on_server(_numpy.legweight)

leg2poly = on_client(_numpy.leg2poly)
legadd = on_client(_numpy.legadd)
legcompanion = on_client(_numpy.legcompanion)
legder = on_client(_numpy.legder)
legdiv = on_client(_numpy.legdiv)
legfromroots = on_client(_numpy.legfromroots)
leggauss = on_client(_numpy.leggauss)
legint = on_client(_numpy.legint)
legline = on_client(_numpy.legline)
legmul = on_client(_numpy.legmul)
legmulx = on_client(_numpy.legmulx)
legpow = on_client(_numpy.legpow)
legroots = on_client(_numpy.legroots)
legsub = on_client(_numpy.legsub)
poly2leg = on_client(_numpy.poly2leg)


class Legendre(Series, _numpy.Legendre):
    """A series of Legendre's polynomials."""

    _basis = _BASIS
