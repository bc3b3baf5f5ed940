"""Rules of the ops that make a tensor from a description."""

import math

from fartensor_protos import dtypes, scalars
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import BOOL, FLOAT64, INT64
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError
from fartensor_protos.ops import arguments
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Spec

TRANSFER = "to"
"""The one op whose operand is on another device than its result."""


@define(Kind.KERNEL, TRANSFER)
def _transfer(x: Spec, /) -> Inferred:
    return Inferred((Spec(x.shape, x.dtype),))


@define(Kind.KERNEL, "zeros")
def _zeros(*, shape: Value, dtype: Value = None) -> Inferred:
    return Inferred((Spec(arguments.shape_of(shape), arguments.dtype_or(dtype, FLOAT64)),))


@define(Kind.ELEMENTWISE, "full", leading=1)
def _full(fill_value: Spec, /, *, shape: Value, dtype: Value = None) -> Inferred:
    result = Spec(arguments.shape_of(shape), arguments.dtype_or(dtype, fill_value.dtype))
    if not arguments.broadcasts_to(fill_value.shape, result.shape):
        raise ShapeError(f"a value of shape {fill_value.shape} cannot fill shape {result.shape}")
    return Inferred((result,), (result.dtype,))


@define(Kind.KERNEL, "arange")
def _arange(*, start: Value, stop: Value = None, step: Value = 1, dtype: Value = None) -> Inferred:
    start, stop = (0, start) if stop is None else (start, stop)
    first = arguments.number("start", start)
    end = arguments.number("stop", stop)
    stride = arguments.number("step", step)
    if stride == 0:
        raise ArgumentError("step must not be zero")
    try:
        length = max(math.ceil((end - first) / stride), 0)
    except (ValueError, OverflowError):
        raise ArgumentError(f"cannot count from {first} to {end} in steps of {stride}") from None
    if length == 0 and (end > first if stride > 0 else end < first):
        length = 1  # The quotient underflowed.
    whole = all(isinstance(value, int) for value in (first, end, stride))
    result = arguments.dtype_or(dtype, INT64 if whole else FLOAT64)
    if result == BOOL and length > 2:
        raise DTypeError(f"cannot count {length} values in bool")
    for value in (first, first + stride)[:length]:
        scalars.packer(result)(value)  # Later values may wrap around, but these have to fit.
    return Inferred((Spec((length,), result),), params={"start": first, "step": stride})


@define(Kind.KERNEL, "linspace")
def _linspace(
    start: Spec, stop: Spec, /, *, num: Value, endpoint: Value = True, dtype: Value = None
) -> Inferred:
    count = arguments.integer("num", num)
    if count < 0:
        raise ShapeError(f"num must not be negative, but is {count}")
    loop = dtypes.floating_or_double(arguments.common_dtype((start, stop)))
    shape = (count, *arguments.broadcast(start.shape, stop.shape))
    params = {"endpoint": arguments.flag("endpoint", endpoint)}
    return Inferred((Spec(shape, arguments.dtype_or(dtype, loop)),), (loop, loop), params)


@define(Kind.KERNEL, "eye")
def _eye(*, n_rows: Value, n_cols: Value = None, k: Value = 0, dtype: Value = None) -> Inferred:
    shape = arguments.shape_of((n_rows, n_rows if n_cols is None else n_cols))
    result = Spec(shape, arguments.dtype_or(dtype, FLOAT64))
    return Inferred((result,), params={"k": _diagonal(k, result)})


@define(Kind.KERNEL, "tril", "triu")
def _triangle(x: Spec, /, *, k: Value = 0) -> Inferred:
    if not x.shape:
        raise ShapeError("a 0-d tensor has no triangle")
    result = Spec(x.shape * 2 if len(x.shape) == 1 else x.shape, x.dtype)
    return Inferred((result,), params={"k": _diagonal(k, result)})


def _diagonal(k: Value, matrix: Spec) -> int:
    """All diagonals outside the matrix are alike, so kernels see only the nearest of them."""
    rows, columns = matrix.shape[-2:]
    return max(-rows, min(arguments.integer("k", k), columns))
