"""The kernels of the ops that are not elementwise, each with the workspace that NumPy takes."""

from collections.abc import Callable
from functools import partial
from math import inf, prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_backends.cpu.elementwise import castable
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import (
    BFLOAT16,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    DType,
    floating_or_double,
)
from fartensor_protos.errors import LinAlgError
from fartensor_protos.ops import Bound
from fartensor_protos.ops.linalg import BREAKDOWNS
from fartensor_protos.ops.selection import check_indices

_Array: TypeAlias = NDArray[Any]
_Factory: TypeAlias = Callable[[Bound], Kernel]

_FACTORIES: dict[str, _Factory] = {}
_PIECE = 1 << 16
_DRIFTS_FROM = {FLOAT16: 1 << 10, FLOAT32: 1 << 16, COMPLEX64: 1 << 16}


def prepare(bound: Bound) -> Kernel:
    """The kernel for `bound`."""
    return _FACTORIES[bound.op.name](bound)


def _serves(*names: str) -> Callable[[_Factory], _Factory]:
    def enter(factory: _Factory) -> _Factory:
        _FACTORIES.update(dict.fromkeys(names, factory))
        return factory

    return enter


def _allocating(bound: Bound, function: Callable[..., Any], copies: Callable[..., int]) -> Kernel:
    """Adapt a function that allocates its result, and `copies(*operands)` bytes besides."""
    result_bytes = bound.outputs[0].size * _accumulator(bound.result).itemsize

    def run(*arrays: _Array) -> None:
        out = arrays[-1]
        out[...] = castable(np.reshape(function(*arrays[:-1]), out.shape), out.dtype)

    return Kernel(run, lambda *operands: result_bytes + copies(*operands))


def _accumulator(dtype: DType) -> DType:
    return FLOAT32 if dtype == BFLOAT16 else dtype


def _total_dtype(x: _Array, axis: tuple[int, ...], dtype: DType) -> DType:
    """The dtype in which to add up `x`: double, where NumPy's sum in `dtype` would drift.

    NumPy adds pairwise only along the innermost axes. Which those are is not the user's choice
    here, since an upload is row-major whatever its source was.
    """
    if prod(x.shape[i] for i in axis) < _DRIFTS_FROM.get(dtype, inf):
        return dtype
    inward = sorted((i for i in range(x.ndim) if x.shape[i] > 1), key=lambda i: -abs(x.strides[i]))
    reduced = [i in axis for i in inward]
    return dtype if reduced == sorted(reduced) else np.promote_types(dtype, FLOAT64)


def _converted(x: _Array, dtype: DType) -> int:
    """The bytes of the copy that `x.astype(dtype, copy=False)` makes."""
    return 0 if x.dtype == dtype else x.size * dtype.itemsize


@_serves("arange")
def _arange(bound: Bound) -> Kernel:
    start, step, dtype = bound.params["start"], bound.params["step"], bound.result
    compute = FLOAT32 if dtype in (FLOAT16, BFLOAT16) else dtype

    def run(out: _Array) -> None:
        # As NumPy does: round the first two values to the dtype, and go on by their difference.
        out[:2] = [start, start + step][: out.size]
        if out.size > 2:
            first, second = out[:2].astype(compute)
            for at in range(2, out.size, _PIECE):
                counts = np.arange(at, min(at + _PIECE, out.size)).astype(compute)
                out[at : at + _PIECE] = first + counts * (second - first)

    return Kernel(run)


@_serves("linspace")
def _linspace(bound: Bound) -> Kernel:
    (result,), loop = bound.outputs, _accumulator(bound.loop[0])

    def run(start: _Array, stop: _Array, out: _Array) -> None:
        values = np.linspace(start.astype(loop), stop.astype(loop), result.shape[0], **bound.params)
        values = castable(values, out.dtype)
        out[...] = np.floor(values, out=values) if out.dtype.kind in "iu" else values

    # Besides the values: start, stop, their difference and the step; and a count for each row.
    ends = prod(result.shape[1:])
    besides = 4 * ends + result.shape[0] * (len(result.shape) > 1)
    return Kernel(run, lambda *_: (result.size + besides) * loop.itemsize)


@_serves("eye")
def _eye(bound: Bound) -> Kernel:
    k = bound.params["k"]

    def run(out: _Array) -> None:
        out[...] = 0
        np.fill_diagonal(out[max(-k, 0) :, max(k, 0) :], 1)

    return Kernel(run)


@_serves("tril", "triu")
def _triangle(bound: Bound) -> Kernel:
    rows, columns = bound.outputs[0].shape[-2:]
    lower = bound.op.name == "tril"
    k = bound.params["k"] - (not lower)

    def run(x: _Array, out: _Array) -> None:
        below = np.tri(rows, columns, k, dtype=bool)
        np.copyto(out, x)
        np.copyto(out, np.zeros((), out.dtype), where=~below if lower else below)

    return Kernel(run, lambda x: 2 * rows * columns + 8 * (rows + columns))


@_serves("concat", "stack")
def _join(bound: Bound) -> Kernel:
    join: Any = np.concatenate if bound.op.name == "concat" else np.stack
    axis = bound.params["axis"]
    return Kernel(lambda *arrays: join(arrays[:-1], axis, out=arrays[-1], casting="unsafe"))


@_serves("sum", "prod", "min", "max", "all", "any")
def _fold(bound: Bound) -> Kernel:
    ufunc = {
        "sum": np.add,
        "prod": np.multiply,
        "min": np.minimum,
        "max": np.maximum,
        "all": np.logical_and,
        "any": np.logical_or,
    }[bound.op.name]
    axis, dtype = bound.params["axis"], _accumulator(bound.result)

    def fold(x: _Array) -> Any:
        loop = _total_dtype(x, axis, dtype) if ufunc is np.add else dtype
        return ufunc.reduce(castable(x, dtype), axis, loop)

    return _allocating(bound, fold, lambda x: 0)


@_serves("mean")
def _mean(bound: Bound) -> Kernel:
    axis = bound.params["axis"]
    dtype = FLOAT32 if bound.result in (FLOAT16, BFLOAT16) else bound.result
    count = np.int64(prod(bound.inputs[0].shape[i] for i in axis))

    def mean(x: _Array) -> Any:
        total = np.asarray(np.add.reduce(castable(x, dtype), axis, _total_dtype(x, axis, dtype)))
        return np.true_divide(total, count, out=total, casting="unsafe")

    return _allocating(bound, mean, lambda x: 0)


@_serves("var", "std")
def _spread(bound: Bound) -> Kernel:
    dtype = _accumulator(bound.loop[0])
    axis, correction = bound.params["axis"], bound.params["correction"]
    spread = partial(getattr(np, bound.op.name), axis=axis, ddof=correction)
    widen = dtype != floating_or_double(bound.inputs[0].dtype)

    def run(x: _Array) -> Any:
        total = _total_dtype(x, axis, dtype)
        values = spread(x.astype(dtype) if widen else x, dtype=None if total == dtype else total)
        return np.real(values)

    def copies(x: _Array) -> int:
        deviations = _total_dtype(x, axis, dtype).itemsize
        return x.size * (widen * dtype.itemsize + deviations)

    return _allocating(bound, run, copies)


@_serves("argmin", "argmax")
def _position(bound: Bound) -> Kernel:
    axes, dtype = bound.params["axis"], _accumulator(bound.loop[0])
    axis = axes[0] if len(axes) == 1 else None
    find = partial(getattr(np, bound.op.name), axis=axis)

    def copies(x: _Array) -> int:
        # NumPy searches along a contiguous last axis, and copies the array to get one.
        in_place = x.flags.c_contiguous and axis in (None, x.ndim - 1)
        return _converted(x, dtype) + (0 if in_place else x.size * dtype.itemsize)

    return _allocating(bound, lambda x: find(x.astype(dtype, copy=False)), copies)


@_serves("count_nonzero")
def _count_nonzero(bound: Bound) -> Kernel:
    axis = bound.params["axis"]
    if len(axis) == len(bound.inputs[0].shape):
        return _allocating(bound, np.count_nonzero, lambda x: 0)
    return _allocating(bound, partial(np.count_nonzero, axis=axis), lambda x: x.size)


@_serves("matmul")
def _matmul(bound: Bound) -> Kernel:
    dtype = _accumulator(bound.result)

    def copies(*operands: _Array) -> int:
        return sum(_converted(x, dtype) or _copied_for_blas(x) for x in operands)

    if BFLOAT16 in (x.dtype for x in bound.inputs):
        return _allocating(bound, lambda a, b: a.astype(dtype) @ b.astype(dtype), copies)
    return Kernel(np.matmul, copies)


def _copied_for_blas(x: _Array) -> int:
    """BLAS needs one unit stride and none negative. NumPy copies each matrix that lacks that."""
    strides = [stride for stride in x.strides[-2:] if stride] or [x.itemsize]
    return 0 if min(strides) == x.itemsize else prod(x.shape[-2:]) * x.itemsize


@_serves(*BREAKDOWNS)
def _factorise(bound: Bound) -> Kernel:
    name, count = bound.op.name, len(bound.inputs)
    function = getattr(np.linalg, name.removeprefix("linalg."))

    def run(*arrays: _Array) -> None:
        try:
            results = function(*arrays[:count], **bound.params)
        except np.linalg.LinAlgError:
            raise LinAlgError(BREAKDOWNS[name]) from None
        results = results if isinstance(results, tuple) else (results,)
        for out, result in zip(arrays[count:], results, strict=True):
            out[...] = result

    # NumPy works in double precision: on the operands, the results, and LAPACK's three matrices.
    elements = sum(x.size for x in bound.inputs) + 2 * sum(x.size for x in bound.outputs)
    elements += 3 * bound.inputs[0].shape[-1] ** 2
    return Kernel(run, lambda *_: elements * (16 if bound.loop[0].kind == "c" else 8))


@_serves("take")
def _take(bound: Bound) -> Kernel:
    axis = bound.params["axis"]

    def run(x: _Array, indices: _Array, out: _Array) -> None:
        check_indices(int(indices.min()), int(indices.max()), x.shape[axis], axis)
        # In its default mode, NumPy would make a copy of `out`.
        np.take(x, indices.astype(np.intp, copy=False), axis, out, mode="wrap")

    return Kernel(run, lambda x, indices: 8 * indices.size + x.nbytes * (not x.flags.c_contiguous))
