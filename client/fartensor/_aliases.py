"""NumPy's names for functions that the standard calls otherwise."""

from fartensor import _elementwise, _formulas, _joining, _manipulation, _reductions

absolute = _elementwise.abs
amax = _reductions.max
amin = _reductions.min
arccos = _elementwise.acos
arccosh = _elementwise.acosh
arcsin = _elementwise.asin
arcsinh = _elementwise.asinh
arctan = _elementwise.atan
arctan2 = _elementwise.atan2
arctanh = _elementwise.atanh
around = _elementwise.round
bitwise_not = invert = _elementwise.bitwise_invert
concatenate = _joining.concat
conjugate = _elementwise.conj
degrees = _formulas.rad2deg
fix = _elementwise.trunc
left_shift = _elementwise.bitwise_left_shift
mod = _elementwise.remainder
power = _elementwise.pow
radians = _formulas.deg2rad
right_shift = _elementwise.bitwise_right_shift
transpose = _manipulation.permute_dims
true_divide = _elementwise.divide
