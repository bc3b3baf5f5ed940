"""Makes this package's functions of NumPy's, whose names and modules they take."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from fartensor._core import recorder
from fartensor._core.tensor import Tensor
from fartensor._link.sites import known_as
from fartensor._numpy.on_host import through_numpy

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def in_place_of(
    theirs: Callable[..., Any], ours: Callable[_Parameters, _Result]
) -> Callable[_Parameters, _Result]:
    """`ours`, as errors, `help` and `pickle` are to know it."""

    @wraps(ours)
    def function(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        return ours(*args, **kwargs)

    function.__name__ = function.__qualname__ = theirs.__name__
    function.__module__ = theirs.__module__.replace("numpy", "fartensor", 1)
    return known_as(theirs.__name__)(function)


def on_client(theirs: Callable[..., Any]) -> Callable[..., Any]:
    """A function of a few coefficients, for which NumPy's code serves as it is."""
    return in_place_of(theirs, wraps(theirs)(partial(through_numpy, theirs)))


def on_server(theirs: Callable[..., Any]) -> Callable[[Any], Any]:
    """A formula in `x`, which hands itself to fartensor if it is given a tensor."""
    return in_place_of(theirs, wraps(theirs)(lambda x: theirs(as_points(x))))


def as_points(x: Any, beside: Any = None) -> Any:
    """A list or an array of numbers as a tensor. Anything else is left to NumPy."""
    if isinstance(x, Tensor) or recorder.holds_tensor(x):
        return recorder.as_tensor(x, beside)
    x = np.asarray(x) if isinstance(x, list | tuple) else x
    return recorder.as_tensor(x, beside) if type(x) is np.ndarray and x.dtype.kind in "biufc" else x
