"""Rules of the reductions. Kernels get `axis` as a tuple, and an output of the final shape."""

from typing import Any

from fartensor_protos import dtypes
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import BOOL, INT64, DType
from fartensor_protos.errors import DTypeError, ShapeError
from fartensor_protos.ops import arguments
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Spec, collapsed

TOTALS = frozenset({"all", "any", "count_nonzero", "mean", "prod", "std", "sum", "var"})
CHOICES = frozenset({"argmax", "argmin", "max", "min", "nanmax", "nanmin"})
"""The reductions that pick an element, and so need one."""


def _reduce(
    x: Spec, axis: Value, keepdims: Value, result: DType, loop: DType, **params: Any
) -> Inferred:
    axes = arguments.axes_of(axis, len(x.shape))
    if arguments.flag("keepdims", keepdims):
        shape = collapsed(x.shape, axes)
    else:
        shape = tuple([n for i, n in enumerate(x.shape) if i not in axes])
    return Inferred((Spec(shape, result),), (loop,), {"axis": axes, **params})


def _select(x: Spec, axis: Value, keepdims: Value, result: DType) -> Inferred:
    inferred = _reduce(x, axis, keepdims, result, x.dtype)
    if any(x.shape[i] == 0 for i in inferred.params["axis"]):
        raise ShapeError(f"an empty axis of shape {x.shape} has no element to choose")
    return inferred


@define(Kind.KERNEL, "sum", "prod")
def _total(
    x: Spec, /, *, axis: Value = None, dtype: Value = None, keepdims: Value = False
) -> Inferred:
    result = arguments.dtype_or(dtype, dtypes.total(x.dtype))
    return _reduce(x, axis, keepdims, result, result)


@define(Kind.KERNEL, "mean")
def _mean(
    x: Spec, /, *, axis: Value = None, dtype: Value = None, keepdims: Value = False
) -> Inferred:
    result = arguments.dtype_or(dtype, dtypes.floating_or_double(x.dtype))
    return _reduce(x, axis, keepdims, result, result)


@define(Kind.KERNEL, "var", "std")
def _spread(
    x: Spec,
    /,
    *,
    axis: Value = None,
    dtype: Value = None,
    correction: Value = 0,
    keepdims: Value = False,
) -> Inferred:
    loop = arguments.dtype_or(dtype, dtypes.floating_or_double(x.dtype))
    if dtypes.kind(loop) not in "fc" or not dtypes.can_hold(loop, x.dtype):
        raise DTypeError(f"cannot be computed in {loop} for a {x.dtype} tensor")
    correction = arguments.number("correction", correction)
    return _reduce(x, axis, keepdims, dtypes.real_part(loop), loop, correction=correction)


@define(Kind.KERNEL, "min", "max", "nanmin", "nanmax")
def _extreme(x: Spec, /, *, axis: Value = None, keepdims: Value = False) -> Inferred:
    return _select(x, axis, keepdims, x.dtype)


@define(Kind.KERNEL, "argmin", "argmax")
def _position(x: Spec, /, *, axis: Value = None, keepdims: Value = False) -> Inferred:
    return _select(x, None if axis is None else arguments.integer("axis", axis), keepdims, INT64)


@define(Kind.KERNEL, "all", "any")
def _truth(x: Spec, /, *, axis: Value = None, keepdims: Value = False) -> Inferred:
    return _reduce(x, axis, keepdims, BOOL, BOOL)


@define(Kind.KERNEL, "count_nonzero")
def _count(x: Spec, /, *, axis: Value = None, keepdims: Value = False) -> Inferred:
    return _reduce(x, axis, keepdims, INT64, BOOL)
