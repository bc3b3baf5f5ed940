"""NumPy's names for functions that the standard calls otherwise."""

from functools import update_wrapper
from types import FunctionType

from fartensor._numpy import elementwise, formulas, joining, manipulation, reductions

__all__ = [
    "absolute", "amax", "amin", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "around", "bitwise_not", "concatenate", "conjugate", "degrees", "fix", "invert",
    "left_shift", "mod", "power", "radians", "right_shift", "row_stack", "transpose", "true_divide",
]  # fmt: skip

absolute = elementwise.abs
amax = reductions.max
amin = reductions.min
arccos = elementwise.acos
arccosh = elementwise.acosh
arcsin = elementwise.asin
arcsinh = elementwise.asinh
arctan = elementwise.atan
arctan2 = elementwise.atan2
arctanh = elementwise.atanh
around = elementwise.round
bitwise_not = invert = elementwise.bitwise_invert
concatenate = joining.concat
degrees = formulas.rad2deg
fix = elementwise.trunc
left_shift = elementwise.bitwise_left_shift
mod = elementwise.remainder
power = elementwise.pow
radians = formulas.deg2rad
right_shift = elementwise.bitwise_right_shift
transpose = manipulation.permute_dims
row_stack = joining.vstack
true_divide = elementwise.divide


def _renamed(function: FunctionType, name: str) -> FunctionType:
    """The same function under a name of its own, which its errors can then give."""
    copy = FunctionType(function.__code__, function.__globals__, name, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    update_wrapper(copy, function, ("__doc__", "__annotations__"))
    copy.__module__, copy.__qualname__ = "fartensor", name
    return copy


for _name, _function in list(globals().items()):
    if isinstance(_function, FunctionType) and _function.__module__ not in (__name__, "functools"):
        globals()[_name] = _renamed(_function, _name)

conjugate = elementwise.conj  # NumPy's manual says that the two are one object.
