"""The kernels that compute an element from its position, and those that join arrays."""

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np

from fartensor_backends.cancelling import checking
from fartensor_backends.cpu.kernels.elementwise import castable
from fartensor_backends.cpu.kernels.table import Array, serves
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import FLOAT64, accumulator, widened
from fartensor_protos.ops import Bound

Each: TypeAlias = Callable[[Callable[[int], object], int], None]
"""Calls a function with each number below a count, in any order."""

_PIECE = 1 << 15
PIECE_BYTES = 24 * _PIECE
"""The most that the counts of a piece take, with their conversion."""
_JOINED_AT_ONCE = 512  # NumPy keeps the GIL while it copies small arrays.


def _in_turn(do: Callable[[int], object], tasks: int) -> None:
    for number in checking(range(tasks)):
        do(number)


@serves("arange")
def arange(bound: Bound, each: Each = _in_turn) -> Kernel:
    start, step, dtype = bound.params["start"], bound.params["step"], bound.result
    compute = widened(dtype)

    def run(out: Array) -> None:
        # As NumPy does: round the first two values to the dtype, and go on by their difference.
        out[:2] = [start, start + step][: out.size]
        head = out[:2].astype(compute)

        def fill(number: int) -> None:
            piece = out[(at := 2 + number * _PIECE) :][:_PIECE]
            counts = np.arange(at, at + piece.size).astype(compute, copy=False)
            counts *= head[1] - head[0]
            np.add(head[0], counts, piece, casting="unsafe")

        each(fill, -(-(out.size - 2) // _PIECE))

    return Kernel(run)


@serves("linspace")
def linspace(bound: Bound, each: Each | None = None) -> Kernel:
    (result,), loop = bound.outputs, accumulator(bound.loop[0])
    steps = result.shape[0] - bound.params["endpoint"]

    def run(start: Array, stop: Array, out: Array) -> None:
        is_plain = out.ndim == 1 and out.dtype == start.dtype == stop.dtype == loop == FLOAT64
        if each and is_plain and (step := (stop - start) / steps):

            def fill(number: int) -> None:
                piece = out[(at := number * _PIECE) :][:_PIECE]
                np.multiply(np.arange(at, at + piece.size, dtype=loop), step, piece)
                piece += start

            each(fill, -(-out.size // _PIECE))
            out[steps:] = stop
            return
        values = np.linspace(start.astype(loop), stop.astype(loop), result.shape[0], **bound.params)
        values = castable(values, out.dtype)
        out[...] = np.floor(values, out=values) if out.dtype.kind in "iu" else values

    # Besides the values: start, stop, their difference and the step; and a count for each row.
    ends = prod(result.shape[1:])
    besides = 4 * ends + result.shape[0] * (len(result.shape) > 1)
    return Kernel(run, lambda *_: (result.size + besides) * loop.itemsize)


@serves("eye")
def _eye(bound: Bound) -> Kernel:
    k = bound.params["k"]

    def run(out: Array) -> None:
        out[...] = 0
        np.fill_diagonal(out[max(-k, 0) :, max(k, 0) :], 1)

    return Kernel(run)


@serves("tril", "triu")
def _triangle(bound: Bound) -> Kernel:
    rows, columns = bound.outputs[0].shape[-2:]
    lower = bound.op.name == "tril"
    k = bound.params["k"] - (not lower)

    def run(x: Array, out: Array) -> None:
        below = np.tri(rows, columns, k, dtype=bool)
        np.copyto(out, x)
        np.copyto(out, np.zeros((), out.dtype), where=~below if lower else below)

    return Kernel(run, lambda x: 2 * rows * columns + 8 * (rows + columns))


@serves("concat", "stack")
def _join(bound: Bound) -> Kernel:
    join: Any = np.concatenate if bound.op.name == "concat" else np.stack
    axis = bound.params["axis"]
    if len(bound.inputs) <= _JOINED_AT_ONCE:
        return Kernel(lambda *arrays: join(arrays[:-1], axis, out=arrays[-1], casting="unsafe"))

    def extent(x: Array) -> int:
        return 1 if join is np.stack else x.size if axis is None else int(x.shape[axis])

    def run(*arrays: Array) -> None:
        (*operands, out), end = arrays, 0
        for at in checking(range(0, len(operands), _JOINED_AT_ONCE)):
            some = operands[at : at + _JOINED_AT_ONCE]
            start, end = end, end + sum(map(extent, some))
            join(some, axis, out=out[*[slice(None)] * (axis or 0), start:end], casting="unsafe")

    return Kernel(run)
