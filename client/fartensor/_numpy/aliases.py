"""NumPy's names for functions that the standard calls otherwise."""

from fartensor._numpy import elementwise, formulas, joining, manipulation, reductions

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
conjugate = elementwise.conj
degrees = formulas.rad2deg
fix = elementwise.trunc
left_shift = elementwise.bitwise_left_shift
mod = elementwise.remainder
power = elementwise.pow
radians = formulas.deg2rad
right_shift = elementwise.bitwise_right_shift
transpose = manipulation.permute_dims
true_divide = elementwise.divide
