"""The kernels that pick elements by index, and those that find indices."""

from collections.abc import Callable, Iterable
from math import prod
from typing import Any

import numpy as np

from fartensor_backends.cancelling import checking
from fartensor_backends.cpu.kernels.elementwise import cast
from fartensor_backends.cpu.kernels.table import TOTALS, Array, allocating, converted, serves
from fartensor_backends.interface import Kernel
from fartensor_protos import compiled
from fartensor_protos.chunks import blocks
from fartensor_protos.dtypes import BOOL, INT64, accumulator
from fartensor_protos.ops import Bound
from fartensor_protos.ops.conditions import check_condition
from fartensor_protos.ops.selection import check_count, check_indices, selected_shape

_BISECTION = compiled.load("fartensor_backends.cpu.kernels.bisection")
_MANY_KEYS = 64
_AT_ONCE, _SOUGHT_AT_ONCE = 1 << 23, 1 << 19
_COMBINED_AT_ONCE = 1 << 15  # For a vector, `ufunc.at` keeps the GIL.


def _checked(shape: tuple[int, ...], indices: tuple[Array, ...], axis: int) -> tuple[Any, ...]:
    """NumPy's key for indices that start at `axis`, once each is known to be in range."""
    for at, index in enumerate(indices, axis):
        for part in _in_blocks(index) if index.size else ():
            check_indices(int(part.min()), int(part.max()), shape[at], at)
    return (slice(None),) * axis + tuple([index.astype(np.intp, copy=False) for index in indices])


def _in_blocks(x: Array) -> Iterable[Array]:
    """A sliding window may show far more elements than it has."""
    if x.size <= _AT_ONCE:
        return (x,)
    return (x[block] for block in checking(blocks(x.shape, _AT_ONCE)))


def _converted_indices(indices: tuple[Array, ...]) -> int:
    return sum(converted(index, INT64) for index in indices)


@serves("take")
def _take(bound: Bound) -> Kernel:
    axis, single = bound.params["axis"], len(bound.inputs) == 2

    def run(x: Array, *arrays: Array) -> None:
        key, out = _checked(x.shape, arrays[:-1], axis), arrays[-1]
        if single and x.flags.c_contiguous:
            np.take(x, key[-1], axis, out, mode="wrap")  # In its default mode, it would copy `out`.
        else:
            out[...] = x[key]

    def workspace(x: Array, *indices: Array) -> int:
        direct = single and x.flags.c_contiguous and indices[0].flags.c_contiguous
        return _converted_indices(indices) + (0 if direct else bound.outputs[0].nbytes)

    return Kernel(run, workspace)


def is_tally(bound: Bound) -> bool:
    """Whether it is a `put` that adds to a vector by a vector of indices, in compiled code."""
    if not (TOTALS and bound.params["combine"] == "add" and bound.result in TOTALS.DTYPES):
        return False
    return len(bound.outputs[0].shape) == len(bound.inputs[1].shape) == 1


@serves("put")
def _put(bound: Bound) -> Kernel:
    axis, combine, dtype = bound.params["axis"], bound.params["combine"], bound.result
    shape = selected_shape(bound.outputs[0], bound.inputs[1:], axis)

    def run(values: Array, *arrays: Array) -> None:
        target = arrays[-1]
        key, values = _checked(target.shape, arrays[:-1], axis), cast(values, dtype)
        if is_tally(bound):
            is_whole = TOTALS.add_at(target, key[0], np.broadcast_to(values, shape))
            assert is_whole
        elif combine:
            terms = np.broadcast_to(values, shape)
            _scatter(getattr(np, combine).at, _COMBINED_AT_ONCE, target, key, axis, terms)
        elif prod(shape) > _AT_ONCE:
            _scatter(
                np.ndarray.__setitem__, _AT_ONCE, target, key, axis, np.broadcast_to(values, shape)
            )
        else:
            target[key] = values

    return Kernel(run, lambda values, *at: converted(values, dtype) + _converted_indices(at))


def _scatter(
    write: Callable[[Array, Any, Array], object],
    at_once: int,
    target: Array,
    key: tuple[Any, ...],
    axis: int,
    terms: Array,
) -> None:
    if terms.size <= at_once:
        write(target, key, terms)
        return
    before, indices = key[:axis], np.broadcast_arrays(*key[axis:])
    most = max(at_once * indices[0].size // terms.size, 1)
    for block in checking(blocks(indices[0].shape, most)):
        write(target, (*before, *[x[block] for x in indices]), terms[*before, *block])


@serves("flatnonzero")
def _flatnonzero(bound: Bound) -> Kernel:
    def find(x: Array) -> Any:
        mask = np.ravel(x.astype(bool, copy=False))
        check_count(int(np.count_nonzero(mask)), bound.outputs[0].size)
        return np.flatnonzero(mask)

    return allocating(
        bound, find, lambda x: converted(x, BOOL) + x.size * (not x.flags.c_contiguous)
    )


@serves("require")
def _require(bound: Bound) -> Kernel:
    def run(holds: Array, out: Array) -> None:
        check_condition(bound, holds)
        out[...] = True

    return Kernel(run)


@serves("searchsorted")
def _searchsorted(bound: Bound) -> Kernel:
    dtype, side = accumulator(bound.loop[0]), bound.params["side"]

    def copies(*operands: Array) -> int:
        return sum(converted(x, dtype) or x.nbytes * (not x.flags.c_contiguous) for x in operands)

    table, keys = bound.inputs
    is_plain = dtype.kind in "iuf" and dtype.itemsize >= 4
    is_compiled = _BISECTION and is_plain and table.size and keys.size >= _MANY_KEYS

    def run(x1: Array, x2: Array, out: Array) -> None:
        known, sought = (np.ascontiguousarray(cast(x, dtype)).reshape(-1) for x in (x1, x2))
        places = out.reshape(-1)
        for start in checking(range(0, len(sought), _SOUGHT_AT_ONCE)):
            span = slice(start, start + _SOUGHT_AT_ONCE)
            if is_compiled:
                _BISECTION.search(known, sought[span], places[span], side == "right")
            else:
                places[span] = known.searchsorted(sought[span], side)

    found = 0 if is_compiled else min(keys.size, _SOUGHT_AT_ONCE) * INT64.itemsize
    return Kernel(run, lambda *operands: found + copies(*operands))
