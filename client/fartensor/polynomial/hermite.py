"""Series of the physicists' Hermite polynomials, with the lowest degree first."""

from numpy.polynomial import hermite as _numpy
from numpy.polynomial.hermite import hermdomain, hermone, hermx, hermzero

from fartensor.polynomial._basis import Basis
from fartensor.polynomial._borrowing import in_place_of, on_client, on_server
from fartensor.polynomial._series import Series
from fartensor.polynomial.polyutils import trimcoef as hermtrim

__all__ = [
    "Hermite", "herm2poly", "hermadd", "hermcompanion", "hermder", "hermdiv", "hermdomain",
    "hermfit", "hermfromroots", "hermgauss", "hermgrid2d", "hermgrid3d", "hermint", "hermline",
    "hermmul", "hermmulx", "hermone", "hermpow", "hermroots", "hermsub", "hermtrim", "hermval",
    "hermval2d", "hermval3d", "hermvander", "hermvander2d", "hermvander3d", "hermweight", "hermx",
    "hermzero", "poly2herm",
]  # fmt: skip

_BASIS = Basis(_numpy.hermval, _numpy.hermvander)

hermval = in_place_of(_numpy.hermval, _BASIS.val)
hermval2d = in_place_of(_numpy.hermval2d, _BASIS.val2d)
hermval3d = in_place_of(_numpy.hermval3d, _BASIS.val3d)
hermgrid2d = in_place_of(_numpy.hermgrid2d, _BASIS.grid2d)
hermgrid3d = in_place_of(_numpy.hermgrid3d, _BASIS.grid3d)
hermvander = in_place_of(_numpy.hermvander, _BASIS.vander)
hermvander2d = in_place_of(_numpy.hermvander2d, _BASIS.vander2d)
hermvander3d = in_place_of(_numpy.hermvander3d, _BASIS.vander3d)
hermfit = in_place_of(_numpy.hermfit, _BASIS.fit)
hermweight = on_server(_numpy.hermweight)

herm2poly = on_client(_numpy.herm2poly)
hermadd = on_client(_numpy.hermadd)
hermcompanion = on_client(_numpy.hermcompanion)
hermder = on_client(_numpy.hermder)
hermdiv = on_client(_numpy.hermdiv)
hermfromroots = on_client(_numpy.hermfromroots)
hermgauss = on_client(_numpy.hermgauss)
hermint = on_client(_numpy.hermint)
hermline = on_client(_numpy.hermline)
hermmul = on_client(_numpy.hermmul)
hermmulx = on_client(_numpy.hermmulx)
hermpow = on_client(_numpy.hermpow)
hermroots = on_client(_numpy.hermroots)
hermsub = on_client(_numpy.hermsub)
poly2herm = on_client(_numpy.poly2herm)


class Hermite(Series, _numpy.Hermite):
    """A series of the physicists' Hermite polynomials."""

    _basis = _BASIS
