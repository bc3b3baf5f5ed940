"""NumPy's functions, a module for each chapter of its manual. Each lists its public names."""

# ruff: noqa: F403
import typing as _typing

from fartensor._numpy.aliases import *
from fartensor._numpy.bits import *
from fartensor._numpy.borrowed import *
from fartensor._numpy.comparison import *
from fartensor._numpy.contraction import *
from fartensor._numpy.creation import *
from fartensor._numpy.cumulative import *
from fartensor._numpy.curves import *
from fartensor._numpy.datatypes import *
from fartensor._numpy.elementwise import *
from fartensor._numpy.floating_errors import *
from fartensor._numpy.formulas import *
from fartensor._numpy.grids import *
from fartensor._numpy.histograms import *
from fartensor._numpy.joining import *
from fartensor._numpy.linear_algebra import *
from fartensor._numpy.manipulation import *
from fartensor._numpy.masks import *
from fartensor._numpy.memory import *
from fartensor._numpy.nan_reductions import *
from fartensor._numpy.on_host import *
from fartensor._numpy.padding import *
from fartensor._numpy.quantiles import *
from fartensor._numpy.rearranging import *
from fartensor._numpy.reductions import *
from fartensor._numpy.searching import *
from fartensor._numpy.selection import *
from fartensor._numpy.sets import *
from fartensor._numpy.sorting import *
from fartensor._numpy.statistics import *

if not _typing.TYPE_CHECKING:  # A type checker follows the stars, and could not evaluate this.
    _modules = [x for x in globals().values() if getattr(x, "__package__", None) == __name__]
    __all__ = [name for module in _modules for name in getattr(module, "__all__", ())]
