"""The kernels that work along one axis: scans, convolution and FFTs."""

from functools import partial
from math import prod

import numpy as np

from fartensor_backends.cpu.kernels.elementwise import cast, castable
from fartensor_backends.cpu.kernels.table import TOTALS, Array, allocating, converted, serves
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import COMPLEX64, FLOAT32, accumulator
from fartensor_protos.ops import Bound
from fartensor_protos.ops.sequences import SCANS, TRANSFORMS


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
    accumulate, axis = getattr(np, SCANS[bound.op.name]).accumulate, bound.params["axis"]
    dtype = accumulator(bound.result)
    if dtype != bound.result:
        return allocating(
            bound, lambda x: accumulate(cast(x, dtype), axis), partial(converted, dtype=dtype)
        )

    operation, shape = SCANS[bound.op.name], bound.outputs[0].shape
    is_compiled = TOTALS and dtype in TOTALS.DTYPES and operation in ("add", "multiply")
    lanes = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])

    def run(x: Array, out: Array) -> None:
        if x.dtype != dtype:  # NumPy would convert all of it into a copy.
            out[...] = castable(x, dtype)
            x = out
        if is_compiled and (x.ndim <= 2 or (x.flags.c_contiguous and out.flags.c_contiguous)):
            TOTALS.scan(x.reshape(lanes), out.reshape(lanes), operation == "multiply")
        else:
            accumulate(x, axis, dtype, out)

    return Kernel(run)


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
