"""Series of Chebyshev's polynomials of the first kind, with the lowest degree first."""

from numpy.polynomial import chebyshev as _numpy
from numpy.polynomial.chebyshev import chebdomain, chebone, chebx, chebzero

from fartensor.polynomial._basis import Basis
from fartensor.polynomial._borrowing import in_place_of, on_client, on_server
from fartensor.polynomial._series import Series
from fartensor.polynomial.polyutils import trimcoef as chebtrim

__all__ = [
    "Chebyshev", "cheb2poly", "chebadd", "chebcompanion", "chebder", "chebdiv", "chebdomain",
    "chebfit", "chebfromroots", "chebgauss", "chebgrid2d", "chebgrid3d", "chebint",
    "chebinterpolate", "chebline", "chebmul", "chebmulx", "chebone", "chebpow", "chebpts1",
    "chebpts2", "chebroots", "chebsub", "chebtrim", "chebval", "chebval2d", "chebval3d",
    "chebvander", "chebvander2d", "chebvander3d", "chebweight", "chebx", "chebzero", "poly2cheb",
]  # fmt: skip

_BASIS = Basis(_numpy.chebval, _numpy.chebvander)

chebval = in_place_of(_numpy.chebval, _BASIS.val)
chebval2d = in_place_of(_numpy.chebval2d, _BASIS.val2d)
chebval3d = in_place_of(_numpy.chebval3d, _BASIS.val3d)
chebgrid2d = in_place_of(_numpy.chebgrid2d, _BASIS.grid2d)
chebgrid3d = in_place_of(_numpy.chebgrid3d, _BASIS.grid3d)
chebvander = in_place_of(_numpy.chebvander, _BASIS.vander)
chebvander2d = in_place_of(_numpy.chebvander2d, _BASIS.vander2d)
chebvander3d = in_place_of(_numpy.chebvander3d, _BASIS.vander3d)
chebfit = in_place_of(_numpy.chebfit, _BASIS.fit)
chebweight = on_server(_numpy.chebweight)

cheb2poly = on_client(_numpy.cheb2poly)
chebadd = on_client(_numpy.chebadd)
chebcompanion = on_client(_numpy.chebcompanion)
chebder = on_client(_numpy.chebder)
chebdiv = on_client(_numpy.chebdiv)
chebfromroots = on_client(_numpy.chebfromroots)
chebgauss = on_client(_numpy.chebgauss)
chebint = on_client(_numpy.chebint)
chebinterpolate = on_client(_numpy.chebinterpolate)
chebline = on_client(_numpy.chebline)
chebmul = on_client(_numpy.chebmul)
chebmulx = on_client(_numpy.chebmulx)
chebpow = on_client(_numpy.chebpow)
chebpts1 = on_client(_numpy.chebpts1)
chebpts2 = on_client(_numpy.chebpts2)
chebroots = on_client(_numpy.chebroots)
chebsub = on_client(_numpy.chebsub)
poly2cheb = on_client(_numpy.poly2cheb)


class Chebyshev(Series, _numpy.Chebyshev):
    """A series of Chebyshev's polynomials of the first kind."""

    _basis = _BASIS
