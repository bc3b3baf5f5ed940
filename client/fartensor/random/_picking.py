"""Choosing and reordering elements. The device draws their indices.

Data that no tensor can hold, such as strings, is picked from on the host, which waits.
"""

import operator
from collections.abc import MutableSequence
from math import prod
from typing import Any

import numpy as np

from fartensor._core import recorder
from fartensor._core.prepare import plain
from fartensor._core.tensor import Tensor, strides_of
from fartensor._numpy import cumulative, manipulation, searching, selection
from fartensor.random._bits import BitGenerator, Parameter, Size, or_number, refusals
from fartensor.random._integers import integers
from fartensor_protos.dtypes import FLOAT64
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError
from fartensor_protos.ops import arguments
from fartensor_protos.ops.random import drawn_shape


@refusals()
def choice(
    bits: BitGenerator, a: Any, size: Size, replace: bool, p: Any, axis: int, shuffle: bool
) -> Any:
    pool, shape = _pool(bits, a), drawn_shape(plain(size, "size"))
    if isinstance(pool, int):
        n = pool
    elif bits.legacy and pool.ndim > 1:
        raise ShapeError(f"a must have one axis, but has shape {pool.shape}")
    else:
        axis = arguments.axis_of(operator.index(axis), pool.ndim)
        n = pool.shape[axis]
    count = prod(shape)
    if n <= 0 < count:
        raise ArgumentError(f"cannot choose from {n} elements")
    weights = [] if p is None else [_probabilities(bits, p, n)]
    if not replace:
        for x in weights:
            bits.require((x > 0).sum() >= count, "enough")
        chosen = bits.draw("sample", *weights, n=n, size=shape, shuffle=bool(shuffle))
    elif weights:
        totals = cumulative.cumsum(bits.operand(weights[0]).astype(bits.real, copy=False))
        totals /= totals[-1]
        chosen = searching.searchsorted(totals, bits.draw("random", size=shape), side="right")
    else:
        chosen = integers(bits, 0, n, shape)
    return or_number(chosen, size) if isinstance(pool, int) else _taken(pool, chosen, axis)


@refusals()
def permutation(bits: BitGenerator, x: Any, axis: int) -> Any:
    pool = _pool(bits, x)
    if isinstance(pool, int):
        return bits.draw("permutation", n=max(pool, 0))
    axis = arguments.axis_of(operator.index(axis), pool.ndim)
    return _taken(pool, bits.draw("permutation", n=pool.shape[axis]), axis)


@refusals()
def permuted(bits: BitGenerator, x: Any, axis: int | None, out: Any) -> Any:
    pool = _elements(bits, x)
    if not isinstance(pool, Tensor) and pool.dtype.kind in "biufc":
        pool = recorder.as_tensor(pool, beside=bits.words)
    if axis is not None:
        axis = arguments.axis_of(operator.index(axis), pool.ndim)
    if out is None:
        out = pool.copy("K")
    elif not isinstance(out, Tensor | np.ndarray) or not np.can_cast(pool.dtype, out.dtype):
        raise DTypeError(f"out must be a tensor or an array that can hold any {pool.dtype}")
    elif out.shape != pool.shape:
        raise ShapeError(f"out has shape {out.shape}, but x has {pool.shape}")
    if axis is None:
        source, target = (pool.T, out.T) if _is_column_major(out) else (pool, out)
        target[...] = permutation(bits, source.reshape(-1), 0).reshape(source.shape)
        return out
    others = pool.shape[:axis] + pool.shape[axis + 1 :]
    orders = bits.draw("permutation", n=pool.shape[axis], size=others)
    orders = manipulation.moveaxis(orders, -1, axis)
    if isinstance(pool, Tensor):
        out[...] = selection.take_along_axis(pool, orders.to(pool.device), axis)
    else:
        out[...] = np.take_along_axis(pool, orders.numpy(), axis)
    return out


def _is_column_major(x: Parameter) -> bool:
    """NumPy shuffles such an array in the order of its memory."""
    strides = strides_of(x) if isinstance(x, Tensor) else x.strides
    return all(
        length == 1 or stride == x.itemsize * prod(x.shape[:at])
        for at, (length, stride) in enumerate(zip(x.shape, strides, strict=True))
    )


@refusals()
def shuffle(bits: BitGenerator, x: Any, axis: int) -> None:
    if isinstance(x, Tensor | np.ndarray):
        axis = arguments.axis_of(operator.index(axis), x.ndim)
        if x.size:
            order = bits.draw("permutation", n=x.shape[axis])
            x[...] = (
                _taken(x, order, axis) if isinstance(x, Tensor) else x.take(order.numpy(), axis)
            )
    elif isinstance(x, MutableSequence) and axis == 0:
        items = list(x)
        for place, origin in enumerate(bits.draw("permutation", n=len(x)).tolist()):
            x[place] = items[origin]
    else:
        raise DTypeError(f"cannot shuffle axis {axis} of a {type(x).__name__}")


def _pool(bits: BitGenerator, x: Any) -> int | Parameter:
    """The elements to pick from, or their number."""
    pool = _elements(bits, x)
    return pool if pool.ndim else operator.index(pool.item())


def _elements(bits: BitGenerator, x: Any) -> Parameter:
    if recorder.holds_tensor(x):
        x = recorder.as_tensor(x, beside=bits.words)
    return x if isinstance(x, Tensor) else np.asarray(x)


def _taken(pool: Parameter, indices: Tensor, axis: int) -> Any:
    if not isinstance(pool, Tensor):
        if pool.dtype.kind not in "biufc":
            return pool.take(indices.numpy(), axis)
        pool = recorder.as_tensor(pool, beside=indices)
    return selection.take(pool, indices.to(pool.device), axis)


def _probabilities(bits: BitGenerator, p: Any, n: int) -> Parameter:
    """`p`, checked. As in NumPy, a narrower float's total may be further from 1."""
    given = bits.parameter(p)
    wide = bits.parameter(given, "real")
    if given.shape != (n,):
        raise ShapeError(f"p of shape {given.shape} does not suit {n} elements")
    narrow = given.dtype.type in (np.float16, np.float32)
    tolerance = float(np.finfo(given.dtype if narrow else FLOAT64).eps) ** 0.5
    bits.require(wide, "weight")
    bits.require(abs(wide.sum() - 1) <= tolerance, "total")
    return given if narrow else wide
