"""The kernels of the reductions."""

from collections.abc import Iterator
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np

from fartensor_backends.cancelling import checking
from fartensor_backends.cpu.kernels.elementwise import castable
from fartensor_backends.cpu.kernels.table import Array, allocating, converted, serves
from fartensor_backends.interface import Kernel
from fartensor_protos.chunks import blocks
from fartensor_protos.dtypes import (
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    DType,
    accumulator,
    floating_or_double,
    widened,
)
from fartensor_protos.ops import Bound

DRIFTS_FROM = {FLOAT16: 1 << 10, FLOAT32: 1 << 16, COMPLEX64: 1 << 16}
_SLICE = 1 << 25
UFUNCS: dict[str, Any] = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "nanmin": np.fmin,
    "nanmax": np.fmax,
    "all": np.logical_and,
    "any": np.logical_or,
}


def _total_dtype(x: Array, axis: tuple[int, ...], dtype: DType) -> DType:
    """The dtype in which to add up `x`: double, where NumPy's sum in `dtype` would drift.

    NumPy adds pairwise only along the innermost axes. Which those are is not the user's choice
    here, since an upload is row-major whatever its source was.
    """
    if prod(x.shape[i] for i in axis) < DRIFTS_FROM.get(dtype, inf):
        return dtype
    inward = sorted((i for i in range(x.ndim) if x.shape[i] > 1), key=lambda i: -abs(x.strides[i]))
    reduced = [i in axis for i in inward]
    return dtype if reduced == sorted(reduced) else np.promote_types(dtype, FLOAT64)


def _reduce(ufunc: np.ufunc, x: Array, axis: tuple[int, ...], dtype: DType) -> Any:
    """A long reduction to one element goes in slices. The engine cuts others by their results."""
    if x.size <= _SLICE or prod(x.shape[i] for i in axis) < x.size:
        return ufunc.reduce(x, axis, dtype)
    wide = FLOAT64 if ufunc is np.add and dtype.kind == "f" else widened(dtype)
    so_far: dict[str, Any] = {}
    for part in _slices(x):
        so_far = {"initial": ufunc.reduce(part, None, wide, **so_far)}
    return so_far["initial"]


def _slices(x: Array) -> Iterator[Array]:
    """In the order of memory, which is NumPy's."""
    x = x.transpose(sorted(range(x.ndim), key=lambda i: -abs(x.strides[i])))
    return (x[block] for block in checking(blocks(x.shape, _SLICE)))


@serves(*UFUNCS)
def _fold(bound: Bound) -> Kernel:
    ufunc, axis, dtype = UFUNCS[bound.op.name], bound.params["axis"], accumulator(bound.result)
    (spec,), (result,) = bound.inputs, bound.outputs
    if spec.dtype == dtype == result.dtype and spec.size < DRIFTS_FROM.get(dtype, _SLICE):
        keeps = len(result.shape) == len(spec.shape)
        if len(axis) == len(spec.shape) or len(spec.shape) <= 2:  # Or `out` may change the order.
            return Kernel(lambda x, out: ufunc.reduce(x, axis, dtype, out, keeps))

    def fold(x: Array) -> Any:
        loop = _total_dtype(x, axis, dtype) if ufunc is np.add else dtype
        return _reduce(ufunc, castable(x, dtype), axis, loop)

    return allocating(bound, fold, lambda x: 0)


@serves("mean")
def _mean(bound: Bound) -> Kernel:
    axis = bound.params["axis"]
    dtype = widened(bound.result)
    count = np.int64(prod(bound.inputs[0].shape[i] for i in axis))

    def mean(x: Array) -> Any:
        total = np.asarray(_reduce(np.add, castable(x, dtype), axis, _total_dtype(x, axis, dtype)))
        return np.true_divide(total, count, out=total, casting="unsafe")

    return allocating(bound, mean, lambda x: 0)


@serves("var", "std")
def _spread(bound: Bound) -> Kernel:
    dtype = accumulator(bound.loop[0])
    axis, correction = bound.params["axis"], bound.params["correction"]
    spread = partial(getattr(np, bound.op.name), axis=axis, ddof=correction)
    widen = dtype != floating_or_double(bound.inputs[0].dtype)

    def run(x: Array) -> Any:
        total = _total_dtype(x, axis, dtype)
        values = spread(x.astype(dtype) if widen else x, dtype=None if total == dtype else total)
        return np.real(values)

    def copies(x: Array) -> int:
        deviations = _total_dtype(x, axis, dtype).itemsize
        return x.size * (widen * dtype.itemsize + deviations)

    return allocating(bound, run, copies)


@serves("argmin", "argmax")
def _position(bound: Bound) -> Kernel:
    axes, dtype = bound.params["axis"], accumulator(bound.loop[0])
    axis = axes[0] if len(axes) == 1 else None
    find = partial(getattr(np, bound.op.name), axis=axis)

    def copies(x: Array) -> int:
        # NumPy searches along a contiguous last axis, and copies the array to get one.
        in_place = x.flags.c_contiguous and axis in (None, x.ndim - 1)
        return converted(x, dtype) + (0 if in_place else x.size * dtype.itemsize)

    return allocating(bound, lambda x: find(x.astype(dtype, copy=False)), copies)


@serves("count_nonzero")
def _count_nonzero(bound: Bound) -> Kernel:
    axis = bound.params["axis"]
    if bound.outputs[0].size == 1 and bound.inputs[0].size > _SLICE:
        return allocating(bound, lambda x: sum(map(np.count_nonzero, _slices(x))), lambda x: 0)
    if len(axis) == len(bound.inputs[0].shape):
        return allocating(bound, np.count_nonzero, lambda x: 0)
    return allocating(bound, partial(np.count_nonzero, axis=axis), lambda x: x.size)
