"""The kernels that sort. They give what a stable sort does, mostly by NumPy's quicker one."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fartensor_backends.cpu.kernels.elementwise import cast
from fartensor_backends.cpu.kernels.table import Array, allocating, converted, serves
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import accumulator
from fartensor_protos.ops import Bound

Sort: TypeAlias = Callable[[Array, int], None]
"""Sorts in place along an axis. Ties may go any way."""

_PACKED_FROM = 1 << 11
# If more than one key in so many has lost bits that mattered, they are all sorted the slow way.
_FEW = 8


@serves("sort")
def sorter(bound: Bound, sort: Sort = np.ndarray.sort) -> Kernel:
    (spec,), axis, dtype = bound.inputs, bound.params["axis"], accumulator(bound.result)

    def run(x: Array, out: Array) -> None:
        values = out if dtype == out.dtype else np.empty(out.shape, dtype)
        values[...] = x
        # Only zeros of both signs can tell whether it is stable. For bytes, that is a radix sort.
        telling = dtype.kind == "c" or (dtype.kind == "f" and _has_negative_zero(values))
        if telling or dtype.itemsize == 1:
            values.sort(axis, stable=True)
        else:
            sort(values, axis)
        if values is not out:
            out[...] = values

    lane = 2 * spec.shape[axis] * dtype.itemsize
    return Kernel(run, lambda x: lane + converted(x, dtype))


def _has_negative_zero(x: Array) -> bool:
    bits = x.view(f"i{x.itemsize}")
    return bool(bits.min() == np.iinfo(bits.dtype).min)


@serves("argsort")
def argsorter(bound: Bound, sort: Sort = np.ndarray.sort) -> Kernel:
    (spec,), axis = bound.inputs, bound.params["axis"]
    if spec.dtype.kind not in "iuf" or spec.dtype.itemsize < 4 or spec.size < _PACKED_FROM:
        return _by_numpy(bound)

    def run(x: Array, out: Array) -> None:
        if not _sort_packed(x.swapaxes(axis, -1), out.swapaxes(axis, -1), sort):
            out[...] = np.argsort(x, axis, stable=True)

    return Kernel(run, lambda x: (18 + 2 * x.ndim) * x.size + 24 * x.shape[axis])


def _sort_packed(x: Array, out: Array, sort: Sort) -> bool:
    """Sort integers that have each key's leading bits, and then its index, which settles ties."""
    length, packed = x.shape[-1], out.view(np.uint64)
    index_bits = (length - 1).bit_length()
    _write_ranks(x, out)
    lowest = int(out.min())
    lost_bits = max((int(out.max()) - lowest).bit_length() + index_bits - 64, 0)
    out -= lowest
    if lost_bits:
        packed >>= lost_bits
    packed <<= index_bits
    out |= np.arange(length)
    sort(packed, -1)
    tied = (packed[..., 1:] ^ packed[..., :-1]) < 1 << index_bits if lost_bits else None
    out &= (1 << index_bits) - 1
    return tied is None or not tied.any() or _settle(x, out, tied)


def _write_ranks(x: Array, out: Array) -> None:
    """Signed integers that are in the order of `x`, and equal where its elements sort as equal."""
    if x.dtype.kind != "f":
        out[...] = x
        if x.dtype == np.uint64:
            out ^= np.iinfo(np.int64).min
        return
    bits = x.view(f"i{x.itemsize}")
    np.bitwise_and(bits, np.iinfo(bits.dtype).max, out=out)
    if np.isnan(x.min()):
        nans = np.isnan(x)
        np.copyto(out, np.array(np.inf, x.dtype).view(bits.dtype) + 1, where=nans)
        bits = np.where(nans, 0, bits)
    signs = bits >> 8 * x.itemsize - 1
    out ^= signs
    out -= signs


def _settle(x: Array, order: Array, tied: Array) -> bool:
    """Put right the keys that are `tied` with the next, if there are few."""
    if np.count_nonzero(tied) * _FEW > x.size:
        ranked = np.take_along_axis(x, order, -1)
        ahead, behind = ranked[..., :-1], ranked[..., 1:]
        return not (tied & (ahead != behind) & ((ahead == ahead) | (behind == behind))).any()
    in_a_run = np.zeros(x.shape, bool)
    in_a_run[..., 1:] = tied
    in_a_run[..., :-1] |= tied
    *lanes, _ = places = np.nonzero(in_a_run)
    indices = order[places]
    order[places] = indices[np.lexsort((x[*lanes, indices], *lanes[::-1]))]
    return True


@serves("partition")
def _partition(bound: Bound) -> Kernel:
    (spec,), axis = bound.inputs, bound.params["axis"]
    if accumulator(spec.dtype) != spec.dtype:
        return _by_numpy(bound)

    def run(x: Array, out: Array) -> None:
        out[...] = x
        out.partition(bound.params["kth"], axis)

    return Kernel(run, lambda x: spec.shape[axis] * spec.dtype.itemsize)


@serves("argpartition")
def _by_numpy(bound: Bound) -> Kernel:
    (spec,), dtype, function = bound.inputs, accumulator(bound.loop[0]), getattr(np, bound.op.name)
    lane = spec.shape[bound.params["axis"]] * (dtype.itemsize + 16)
    return allocating(
        bound,
        lambda x: function(cast(x, dtype), **bound.params),
        lambda x: lane + converted(x, dtype),
    )
