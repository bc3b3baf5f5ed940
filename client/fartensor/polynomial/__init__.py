"""`numpy.polynomial`. Data is evaluated and fitted on the server. See `docs/polynomials.md`."""

from numpy.polynomial import set_default_printstyle

from fartensor.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial
from fartensor.polynomial import polyutils as polyutils
from fartensor.polynomial.chebyshev import Chebyshev
from fartensor.polynomial.hermite import Hermite
from fartensor.polynomial.hermite_e import HermiteE
from fartensor.polynomial.laguerre import Laguerre
from fartensor.polynomial.legendre import Legendre
from fartensor.polynomial.polynomial import Polynomial

__all__ = [
    "Chebyshev", "Hermite", "HermiteE", "Laguerre", "Legendre", "Polynomial", "chebyshev",
    "hermite", "hermite_e", "laguerre", "legendre", "polynomial", "set_default_printstyle",
]  # fmt: skip
