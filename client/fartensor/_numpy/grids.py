"""Grids of coordinates, index arrays, and matrices with a pattern."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import recorder
from fartensor._core.dimensions import integer, integers, resized
from fartensor._core.tensor import Operand, ShapeLike, Tensor
from fartensor._link.sites import known_as
from fartensor._numpy import (
    creation,
    datatypes,
    elementwise,
    joining,
    manipulation,
    masks,
    precision,
)
from fartensor._numpy.conditions import provided, values_of
from fartensor._numpy.creation import DeviceLike
from fartensor_protos import dtypes
from fartensor_protos.dtypes import as_dtype, narrowed
from fartensor_protos.errors import ArgumentError, ShapeError, UnsupportedError, quote
from fartensor_protos.leaving import left_to_numpy

__all__ = [
    "c_", "diag", "diag_indices", "diag_indices_from", "diagflat", "fromfunction", "geomspace",
    "identity", "indices", "ix_", "logspace", "mask_indices", "meshgrid", "mgrid", "ogrid", "r_",
    "tri", "tril_indices", "tril_indices_from", "triu_indices", "triu_indices_from", "vander",
]  # fmt: skip


def meshgrid(
    *arrays: Operand, indexing: Literal["xy", "ij"] = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Tensor, ...]:
    """Coordinate grids from coordinate vectors. With "xy", the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"indexing must be 'xy' or 'ij', not {quote(indexing)}")
    vectors = recorder.as_tensors(*arrays)
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [
        x.reshape(resized((1,) * len(axes), axis, x.size))
        for x, axis in zip(vectors, axes, strict=True)
    ]
    return tuple(
        [
            x.copy() if copy else x
            for x in (lines if sparse else manipulation.broadcast_arrays(*lines))
        ]
    )


def ix_(*arrays: Operand) -> tuple[Tensor, ...]:
    """Indices that select every combination of these, one vector for each axis."""
    vectors = []
    for given, x in zip(arrays, recorder.as_tensors(*arrays), strict=True):
        if x.ndim != 1:
            raise ShapeError(f"shape {x.shape} is not that of a vector")
        if not (x.size or hasattr(given, "dtype")):  # `[]` would be floats.
            x = x.astype(precision.index_dtype(x))
        vectors.append(masks.flatnonzero(x) if x.dtype == bool else x)
    return meshgrid(*vectors, indexing="ij", sparse=True)


def indices(dimensions: ShapeLike, dtype: DTypeLike | None = None, sparse: bool = False) -> Any:
    """For each axis of a shape, every element's index along it."""
    lengths = integers("dimensions", dimensions)
    if min(lengths, default=0) < 0:
        raise ShapeError(f"shape {lengths} has a negative length")
    lines = [creation.arange(n, dtype=dtype) for n in lengths]
    grids = meshgrid(*lines, indexing="ij", sparse=sparse, copy=sparse)
    if not (grids or sparse):
        return creation.arange(0, dtype=dtype)
    return grids if sparse else joining.stack(grids)


def fromfunction(
    function: Callable[..., Any],
    shape: ShapeLike,
    *,
    dtype: DTypeLike = float,
    like: object = None,
    **kwargs: Any,
) -> Any:
    """`function(*indices(shape), **kwargs)`."""
    return function(*creation.asarray(indices(shape, dtype), like=like), **kwargs)


def _line(key: slice) -> Tensor:
    """`start:stop:step` as a range; or, with an imaginary step, as that many points."""
    start, step = 0 if key.start is None else key.start, 1 if key.step is None else key.step
    if isinstance(step, complex | np.complexfloating):
        return creation.linspace(start, key.stop, int(abs(complex(step))))
    return creation.arange(start, key.stop, step)


class _Indexed:
    """A function that is called with square brackets."""

    def __init__(
        self, name: str, function: Callable[[Any, bool], Any], variant: bool, doc: str
    ) -> None:
        self.call: Callable[[Any], Any] = known_as(name)(lambda key: function(key, variant))
        self.__doc__ = doc

    def __getitem__(self, key: Any) -> Any:
        return self.call(key)


def _grid(key: slice | tuple[slice, ...], sparse: bool) -> Any:
    if isinstance(key, slice):
        return _line(key)
    lines = [_line(part) for part in key]
    given = [x for part in key for x in (part.start, part.stop, part.step) if x is not None]
    dtype = narrowed(dtypes.real_part(datatypes.result_type(0, *given)), lines[0].device.dtypes)
    grids = meshgrid(*[x.astype(dtype) for x in lines], indexing="ij", sparse=sparse, copy=sparse)
    return grids if sparse else joining.stack(grids)


def _joined(key: Any, columns: bool) -> Tensor:
    given = list(key) if isinstance(key, tuple) else [key]
    directive = given.pop(0) if given and isinstance(given[0], str) else ""
    try:
        settings = list(map(int, directive.split(","))) if directive else []
    except ValueError:
        error = UnsupportedError(f"{quote(directive)} is not 'axis,rank,start'")
        raise left_to_numpy(error) from None
    axis, rank, start = (*settings, *((-1, 2, 0) if columns else (0, 1, -1))[len(settings) :])
    items = [_line(x) if isinstance(x, slice) else x for x in given]
    parts = recorder.as_tensors(*items)
    dtype = datatypes.result_type(*datatypes.weak_or_else(items, parts))
    parts = [
        creation.asarray(x, dtype, device=part.device) if type(x) is int else part
        for x, part in zip(items, parts, strict=True)
    ]

    def upgraded(x: Tensor) -> Tensor:
        added = max(rank - x.ndim, 0)
        return x[*[None] * (start % (added + 1)), ..., *[None] * (added - start % (added + 1))]

    return joining.concat(
        list(map(upgraded, parts)), axis, dtype=narrowed(dtype, parts[0].device.dtypes)
    )


mgrid = _Indexed(
    "mgrid", _grid, False, "`mgrid[0:2, 0:1:5j]` is the stack of the grids of those ranges."
)
ogrid = _Indexed(
    "ogrid", _grid, True, "Like `mgrid`, but each grid has length 1 along the other axes."
)
r_ = _Indexed(
    "r_", _joined, False, "`r_[a, 0, 1:4]` joins tensors, numbers and ranges along the first axis."
)
c_ = _Indexed(
    "c_", _joined, True, "`c_[a, b]` joins along the last axis, with each vector as a column."
)


def logspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    base: Operand = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`num` values from `base ** start` to `base ** stop`, evenly spaced in their logarithms."""
    exponents = creation.linspace(start, stop, num, endpoint)
    # Several bases broadcast with `start` and `stop`, behind the axis of the values.
    added = max(datatypes.ndim(base) - exponents.ndim + 1, 0)
    values = creation.with_first_axis_at(elementwise.pow(base, exponents[:, *[None] * added]), axis)
    return values if dtype is None else values.astype(dtype)


def geomspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`num` values from `start` to `stop`, each a constant multiple of the one before."""
    first, last = map(precision.as_double, recorder.as_tensors(start, stop))
    zero = ArgumentError("a geometric sequence cannot start or stop at zero")
    first = provided(values_of(start, first) != 0, first, zero)
    first = provided(values_of(stop, last) != 0, first, zero)
    if dtype is not None and as_dtype(dtype).kind == "c":  # It may have to go around zero.
        first, last = first + 0j, last + 0j
    sign = elementwise.sign(first)
    low, high = (elementwise.log10(x / sign) for x in (first, last))
    values = sign * logspace(low, high, num, endpoint)
    values[:1] = first
    if endpoint and num > 1:
        values[-1] = last / sign * sign
    values = creation.with_first_axis_at(values, axis)
    return values if dtype is None else values.astype(dtype)


def identity(
    n: int, dtype: DTypeLike | None = None, *, device: DeviceLike = None, like: object = None
) -> Tensor:
    """The identity matrix."""
    return creation.eye(n, dtype=dtype, device=device, like=like)


def diagflat(v: Operand, k: int = 0) -> Tensor:
    """The matrix that has the flattened elements as diagonal `k`."""
    return diag(recorder.as_tensor(v).reshape(-1), k)


def diag(v: Operand, k: int = 0) -> Tensor:
    """A view of diagonal `k` of a matrix; or the matrix that has a vector as that diagonal."""
    v = recorder.as_tensor(v)
    if v.ndim == 2:
        return v.diagonal(k)
    if v.ndim != 1:
        raise ShapeError(f"shape {v.shape} is that of neither a vector nor a matrix")
    matrix = creation.zeros_like(v, shape=(len(v) + abs(k),) * 2)
    matrix.diagonal(k)[...] = v
    return recorder.finished(matrix)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None, *, like: object = None
) -> Tensor:
    """A matrix with ones on and below diagonal `k`."""
    n, m, k = integer("N", N), integer("M", N if M is None else M), integer("k", k)
    narrow = "int32" if max(n, m) < 1 << 30 else None  # Twice as many are compared at once.
    k, one = max(-n, min(k, m)), creation.ones((), dtype, like=like)
    rows, columns = (creation.arange(a, b, 1, narrow, like=one) for a, b in ((k, n + k), (0, m)))
    return (rows[:, None] >= columns).astype(one.dtype, copy=False)


def mask_indices(n: int, mask_func: Callable[[Tensor, int], Any], k: int = 0) -> tuple[Tensor, ...]:
    """The indices that a function such as `triu` leaves of an `n` by `n` matrix. It waits."""
    return masks.nonzero(mask_func(creation.ones((n, n), int), k))


def vander(x: Operand, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose `N` columns are the powers of a vector, by default highest first."""
    x = recorder.as_tensor(x)
    if x.ndim != 1:
        raise ShapeError(f"shape {x.shape} is not that of a vector")
    if N is not None and integers("N", N) < (0,):
        raise ShapeError(f"N must not be negative, but is {N}")
    powers = x[:, None] ** creation.arange(len(x) if N is None else N, device=x.device)
    return powers if increasing else powers[:, ::-1].copy()


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The indices on and below diagonal `k` of an `n` by `m` matrix. It waits."""
    return masks.nonzero(tri(n, m, k, bool))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The indices on and above diagonal `k` of an `n` by `m` matrix. It waits."""
    return masks.nonzero(~tri(n, m, integer("k", k) - 1, bool))


def tril_indices_from(arr: Tensor, k: int = 0) -> tuple[Tensor, ...]:
    """`tril_indices` for the shape of a matrix, and on its device."""
    return masks.nonzero(creation.tril(_ones_of_matrix(arr), k))


def triu_indices_from(arr: Tensor, k: int = 0) -> tuple[Tensor, ...]:
    """`triu_indices` for the shape of a matrix, and on its device."""
    return masks.nonzero(creation.triu(_ones_of_matrix(arr), k))


def _ones_of_matrix(x: Tensor) -> Tensor:
    if x.ndim != 2:
        raise ShapeError(f"shape {x.shape} is not that of a matrix")
    return creation.ones_like(x, bool)


def diag_indices_from(arr: Tensor) -> tuple[Tensor, ...]:
    """`diag_indices` for the shape of a square matrix, and on its device."""
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise ShapeError(f"shape {arr.shape} is not two or more equal lengths")
    return (creation.arange(len(arr), device=arr.device),) * arr.ndim


def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    """The indices of the main diagonal."""
    return (creation.arange(n),) * ndim
