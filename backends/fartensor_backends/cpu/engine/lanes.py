"""Ops on one long vector, which cannot simply be cut along another axis, on all the workers."""

from collections.abc import Callable, Iterator
from itertools import accumulate

import numpy as np

from fartensor_backends.cancelling import checking
from fartensor_backends.cpu import kernels
from fartensor_backends.cpu.engine import costs
from fartensor_backends.cpu.host.workers import Workers
from fartensor_backends.cpu.kernels.elementwise import cast
from fartensor_backends.cpu.kernels.table import TOTALS, UNLOCKED, Array
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import BOOL, INT64, accumulator, widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.selection import check_count

# In the nanoseconds of `costs`.
_PER_TALLY, _PER_TAP, _PER_SLOW_TAP = 1, 0.1, 2

_APART = 16  # Integers between the threads' counts, so that they share no cache line.
_PIECE = 1 << 15  # Elements of a convolution, which stay in the cache.
_MANY_TAPS = 1 << 10
_SORTED_AT_ONCE = 1 << 24


def tally(bound: Bound, workers: Workers) -> Kernel | None:
    """Each thread counts apart. That is exact only for integers, and pays only for few bins."""
    (values, indices), (bins,) = bound.inputs, bound.outputs
    threads = min(costs.threads_for(indices.size * _PER_TALLY), workers.threads)
    is_plain = bins.dtype == values.dtype == indices.dtype == INT64
    if threads == 1 or not is_plain or 8 * threads * bins.size > indices.size:
        return None
    serial = kernels.prepare(bound)

    def run(terms: Array, places: Array, target: Array) -> None:
        counts, failed = np.zeros((threads, bins.size + _APART), INT64)[:, : bins.size], []
        pieces = [np.array_split(x, threads) for x in np.broadcast_arrays(places, terms)]

        def work(numbers: Iterator[int]) -> None:
            for at in numbers:
                if not TOTALS.add_at(counts[at], pieces[0][at], pieces[1][at]):
                    failed.append(at)

        workers.share(work, threads, threads)
        if failed:
            serial.run(terms, places, target)  # It raises the error.
        target += counts.sum(0)

    return Kernel(run, lambda *_: (threads + 1) * (bins.size + _APART) * INT64.itemsize)


def position(bound: Bound, workers: Workers) -> Kernel | None:
    """`argmin` or `argmax`: the best of each piece, and then the best of those."""
    (spec,) = bound.inputs
    threads = min(costs.threads_for(spec.nbytes * costs.PER_BYTE), workers.threads)
    is_brief = threads == 1 and spec.size * _PER_TALLY < costs.PER_SLICE
    if is_brief or len(spec.shape) > 1 or spec.dtype.kind not in "iuf":
        return None
    find, step = getattr(np.ndarray, bound.op.name), 4 * _PIECE

    def run(x: Array, out: Array) -> None:
        places = np.arange(0, len(x), step)

        def search(at: int) -> None:
            places[at] += find(x[at * step :][:step])

        workers.each(search, len(places), threads)
        out[...] = places[find(x[places])]

    return Kernel(run, lambda x: threads * step * spec.dtype.itemsize + spec.nbytes // _PIECE)


def sort(workers: Workers, threads: int, values: Array, axis: int) -> None:
    """It is halved about its median, until each thread has a part, and no part is long."""

    def on_each(action: Callable[[Array], object]) -> None:
        workers.each(lambda number: action(parts[number]), len(parts), threads)

    parts = [values.reshape(-1)]
    while len(parts[0]) > (1 if len(parts) < threads else _SORTED_AT_ONCE):
        on_each(lambda part: part.partition(len(part) // 2))
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    on_each(np.ndarray.sort)


def positions(bound: Bound, workers: Workers) -> Kernel | None:
    """`flatnonzero` of a mask. The count of each piece says where its positions go."""
    (spec,), step = bound.inputs, 4 * _PIECE
    if spec.dtype != BOOL or spec.size < 2 * step:
        return None
    threads = min(costs.threads_for(spec.size * _PER_TALLY), workers.threads)

    def run(mask: Array, out: Array) -> None:
        pieces = np.split(np.ravel(mask), range(step, mask.size, step))
        starts = [0, *accumulate(int(np.count_nonzero(x)) for x in checking(pieces))]
        check_count(starts[-1], out.size)

        def find(at: int) -> None:
            np.add(np.flatnonzero(pieces[at]), at * step, out[starts[at] : starts[at + 1]])

        workers.each(find, len(pieces), threads)

    scratch = threads * step * INT64.itemsize
    return Kernel(run, lambda mask: scratch + mask.size * (not mask.flags.c_contiguous))


def convolution(bound: Bound, workers: Workers) -> Kernel | None:
    """Each element is NumPy's own dot product, so the pieces change no value."""
    taps, length = sorted([x.size for x in bound.inputs])
    dtype, start = accumulator(bound.result), bound.params["start"]
    per_tap = _PER_TAP if dtype.kind == "f" and dtype == widened(dtype) else _PER_SLOW_TAP
    cost = bound.outputs[0].size * taps * per_tap
    threads = min(costs.threads_for(cost), workers.threads)
    if threads == 1 and cost < costs.PER_SLICE:
        return None
    copies = sum(x.size for x in bound.inputs if x.dtype != dtype)

    def with_few_taps(a: Array, v: Array, out: Array) -> None:
        """Where the shorter operand lies within the longer; and then the two ends."""
        inner, head = length - taps + 1, taps - 1 - start

        def work(numbers: Iterator[int]) -> None:
            for at in numbers:
                piece = np.convolve(a[at * _PIECE :][: _PIECE + taps - 1], v, "valid")
                out[head + at * _PIECE :][: len(piece)] = piece

        workers.share(work, -(-inner // _PIECE), threads)
        if len(out) > inner:
            out[:head] = np.convolve(a[:taps], v)[start : taps - 1]
            out[head + inner :] = np.convolve(a[-taps:], v)[taps:][: len(out) - head - inner]

    def with_many_taps(a: Array, v: Array, out: Array) -> None:
        a, v = np.ascontiguousarray(a), v[::-1].copy()
        step = max(min(int(min(costs.PER_SLICE, cost / threads) / 4 / per_tap / taps), _PIECE), 1)

        def work(numbers: Iterator[int]) -> None:
            for at in numbers:
                piece = np.empty(len(part := out[at * step :][:step]), dtype)
                UNLOCKED.correlate(a, v, piece, start + at * step)
                part[...] = piece

        workers.share(work, -(-len(out) // step), threads)

    if UNLOCKED and taps >= _MANY_TAPS:
        method, elements = with_many_taps, copies + length + taps + threads * _PIECE
    elif taps <= _PIECE and length >= 2 * _PIECE:
        method, elements = with_few_taps, copies + threads * 2 * (_PIECE + 2 * taps)
    else:
        return None

    def run(a: Array, v: Array, out: Array) -> None:
        a, v = (a, v) if len(a) >= len(v) else (v, a)
        method(cast(a, dtype), cast(v, dtype), out)

    return Kernel(run, lambda *_: elements * dtype.itemsize)
