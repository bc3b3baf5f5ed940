"""Series of the probabilists' Hermite polynomials, with the lowest degree first."""

from numpy.polynomial import hermite_e as _numpy
from numpy.polynomial.hermite_e import hermedomain, hermeone, hermex, hermezero

from fartensor.polynomial._basis import Basis
from fartensor.polynomial._borrowing import in_place_of, on_client, on_server
from fartensor.polynomial._series import Series
from fartensor.polynomial.polyutils import trimcoef as hermetrim

__all__ = [
    "HermiteE", "herme2poly", "hermeadd", "hermecompanion", "hermeder", "hermediv", "hermedomain",
    "hermefit", "hermefromroots", "hermegauss", "hermegrid2d", "hermegrid3d", "hermeint",
    "hermeline", "hermemul", "hermemulx", "hermeone", "hermepow", "hermeroots", "hermesub",
    "hermetrim", "hermeval", "hermeval2d", "hermeval3d", "hermevander", "hermevander2d",
    "hermevander3d", "hermeweight", "hermex", "hermezero", "poly2herme",
]  # fmt: skip

_BASIS = Basis(_numpy.hermeval, _numpy.hermevander)

hermeval = in_place_of(_numpy.hermeval, _BASIS.val)
hermeval2d = in_place_of(_numpy.hermeval2d, _BASIS.val2d)
hermeval3d = in_place_of(_numpy.hermeval3d, _BASIS.val3d)
hermegrid2d = in_place_of(_numpy.hermegrid2d, _BASIS.grid2d)
hermegrid3d = in_place_of(_numpy.hermegrid3d, _BASIS.grid3d)
hermevander = in_place_of(_numpy.hermevander, _BASIS.vander)
hermevander2d = in_place_of(_numpy.hermevander2d, _BASIS.vander2d)
hermevander3d = in_place_of(_numpy.hermevander3d, _BASIS.vander3d)
hermefit = in_place_of(_numpy.hermefit, _BASIS.fit)
hermeweight = on_server(_numpy.hermeweight)

herme2poly = on_client(_numpy.herme2poly)
hermeadd = on_client(_numpy.hermeadd)
hermecompanion = on_client(_numpy.hermecompanion)
hermeder = on_client(_numpy.hermeder)
hermediv = on_client(_numpy.hermediv)
hermefromroots = on_client(_numpy.hermefromroots)
hermegauss = on_client(_numpy.hermegauss)
hermeint = on_client(_numpy.hermeint)
hermeline = on_client(_numpy.hermeline)
hermemul = on_client(_numpy.hermemul)
hermemulx = on_client(_numpy.hermemulx)
hermepow = on_client(_numpy.hermepow)
hermeroots = on_client(_numpy.hermeroots)
hermesub = on_client(_numpy.hermesub)
poly2herme = on_client(_numpy.poly2herme)


class HermiteE(Series, _numpy.HermiteE):
    """A series of the probabilists' Hermite polynomials."""

    _basis = _BASIS
