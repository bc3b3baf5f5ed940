"""The kernels that work along one axis: scans, convolution and FFTs."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from fartensor_backends.cancelling import checking
from fartensor_backends.cpu.kernels.elementwise import cast, castable
from fartensor_backends.cpu.kernels.table import (
    KEEPS_THE_GIL,
    TOTALS,
    Array,
    allocating,
    converted,
    serves,
)
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import COMPLEX64, FLOAT32, accumulator
from fartensor_protos.ops import Bound
from fartensor_protos.ops.sequences import SCANS, TRANSFORMS

_PIECE = 1 << 15  # Elements of a scan, through which NumPy may keep the GIL.
_LONG_SCAN = 1 << 26


@serves("convolve")
def _convolve(bound: Bound) -> Kernel:
    dtype, mode = accumulator(bound.result), bound.params["mode"]
    return allocating(
        bound,
        lambda a, v: np.convolve(cast(a, dtype), cast(v, dtype), mode),
        lambda a, v: 2 * (a.size + v.size) * dtype.itemsize,
    )


@serves(*SCANS)
def _scan(bound: Bound) -> Kernel:
    operation, (result,), axis = SCANS[bound.op.name], bound.outputs, bound.params["axis"]
    accumulate, dtype = getattr(np, operation).accumulate, accumulator(bound.result)
    is_compiled = TOTALS and dtype in TOTALS.DTYPES and operation in ("add", "multiply")
    before, after = prod(result.shape[:axis]), prod(result.shape[axis + 1 :])

    def suits_compiled(x: Array, out: Array) -> bool:
        is_dense = x.flags.c_contiguous and out.flags.c_contiguous
        return bool(is_compiled) and (x.ndim <= 2 or is_dense)

    def at_once(x: Array, out: Array) -> None:
        if x.dtype != dtype:  # NumPy would convert all of it into a copy.
            out[...] = castable(x, dtype)
            x = out
        if suits_compiled(x, out):
            lanes = before, -1, after
            TOTALS.scan(x.reshape(lanes), out.reshape(lanes), operation == "multiply")
        else:
            accumulate(x, axis, dtype, out)

    def by_length(x: Array, out: Array) -> None:
        frees_gil = suits_compiled(x, out) or (x.ndim == 1 and x.dtype == dtype)
        if frees_gil and x.size <= _LONG_SCAN:
            at_once(x, out)
        else:
            _in_pieces(at_once, axis, x, out)

    run = by_length if result.size > _PIECE and before * after <= KEEPS_THE_GIL else at_once
    if dtype == bound.result:
        return Kernel(run)

    def widened(x: Array) -> Array:
        run(x, totals := np.empty(x.shape, dtype))
        return totals

    return allocating(bound, widened, partial(converted, dtype=dtype))


def _in_pieces(scan: Callable[[Array, Array], None], axis: int, x: Array, out: Array) -> None:
    """Each piece begins with the last totals of the one before, so the values are the same."""
    lanes, length = [slice(None)] * axis, out.shape[axis]
    step = max(_PIECE * length // out.size, 1)
    for at in checking(range(0, length, step)):
        new = *lanes, slice(at, at + step)
        out[new] = castable(x[new], out.dtype)
        piece = out[*lanes, max(at - 1, 0) : at + step]
        scan(piece, piece)


@serves(*TRANSFORMS)
def _transform(bound: Bound) -> Kernel:
    if not bound.inputs[0].size:  # NumPy's `irfft` would leave whatever was in memory.
        return Kernel(lambda x, out: out.fill(0))
    function, (dtype,) = getattr(np.fft, bound.op.name.removeprefix("fft.")), bound.loop
    points = rest = bound.params["n"]
    for factor in (2, 3, 5, 7, 11):
        while rest % factor == 0:
            rest //= factor
    # For its plan and its buffers. A length with a large prime factor is padded to twice as long.
    buffers = (4 if rest == 1 else 12) * points * 2 * dtype.itemsize
    if dtype in (FLOAT32, COMPLEX64):  # NumPy may work on copies in double precision.
        buffers += 2 * (bound.inputs[0].size * dtype.itemsize + bound.outputs[0].size * 8)
    if bound.result.itemsize == 2:
        return allocating(
            bound,
            lambda x: function(cast(x, dtype), **bound.params),
            lambda x: converted(x, dtype) + buffers + bound.outputs[0].nbytes,
        )
    return Kernel(
        lambda x, out: function(cast(x, dtype), **bound.params, out=out),
        lambda x: converted(x, dtype) + buffers,
    )
