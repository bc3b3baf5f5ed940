"""Fourier transforms by cuFFT, which takes lanes that lie one after another, and scales nothing."""

from math import prod, sqrt

import cupy
import numpy as np

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels.cupy_arrays import check_count, to_cupy
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import COMPLEX64, name_of, promote, real_part
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec

# cuFFT's letters for the dtypes.
_LETTERS = {"f": "R", "d": "D", "F": "C", "D": "Z"}


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    name, points, axis = bound.op.name, bound.params["n"], bound.params["axis"]
    (given,), (result,), loop = bound.inputs, bound.outputs, bound.loop[0]
    others, is_inverse = (
        given.shape[:axis] + given.shape[axis + 1 :],
        name in ("fft.ifft", "fft.irfft"),
    )
    check_count("points in a batch of transforms", prod(others) * points)
    pair, real = promote((loop, COMPLEX64)), real_part(loop)
    source = Spec((*others, points // 2 + 1 if name == "fft.irfft" else points), loop)
    target = Spec((*others, result.shape[axis]), real if name == "fft.irfft" else pair)
    kind = f"CUFFT_{_LETTERS[source.dtype.char]}2{_LETTERS[target.dtype.char]}"
    scaled = "backward" if is_inverse else "forward"
    scale = {"ortho": 1 / sqrt(points), scaled: 1 / points}.get(bound.params["norm"], 1)
    factor = np.array(scale, real)
    scaling = "a0 * a1" if target.dtype == real else f"{name_of(pair)}{{a0.re * a1, a0.im * a1}}"
    finishing = Body.assigning(scaling, target.dtype, real, result.dtype)

    def is_ready(x: GpuArray) -> bool:
        # cuFFT reads real numbers in pairs, and spoils the operand of an inverse real transform.
        is_safe = name != "fft.irfft" and not x.memory.ptr % pair.itemsize
        return is_safe and x.spec == source and x.is_contiguous

    def run(x: GpuArray, out: GpuArray) -> None:
        x, out, cufft = _lanes(x, axis), _lanes(out, axis), cupy.cuda.cufft
        x = x if is_ready(x) else _gathered(gpu, x, source)
        if name == "fft.irfft":
            _drop_end_phases(gpu, x, points)
        into = out if out.spec == target and out.is_contiguous else gpu.allocate(target)
        plan = gpu.libraries.plan(gpu.stream, points, getattr(cufft, kind), prod(others))
        direction = cufft.CUFFT_INVERSE if is_inverse else cufft.CUFFT_FORWARD
        plan.fft(to_cupy(x), to_cupy(into), direction)
        if into is not out or scale != 1:
            maps.run(gpu, finishing, (into, factor, out))

    # Those two, and the plan's work area, which is larger for a length with a large prime factor.
    nbytes = source.nbytes + target.nbytes + 2 * prod(others) * points * pair.itemsize
    return Kernel(run, lambda x: nbytes)


def _lanes(x: GpuArray, axis: int) -> GpuArray:
    """With the axis moved to the end."""
    shape, strides = (y[:axis] + y[axis + 1 :] + y[axis : axis + 1] for y in (x.shape, x.strides))
    return x.part(shape, strides)


def _gathered(gpu: Gpu, x: GpuArray, spec: Spec) -> GpuArray:
    """A row-major copy, with its lanes cut short or filled up with zeros."""
    shape = (*x.shape[:-1], min(x.shape[-1], spec.shape[-1]))
    copy = gpu.allocate(spec) if shape == spec.shape else gpu.zeros(spec)
    convert(gpu, x.part(shape, x.strides), copy.part(shape, copy.strides))
    return copy


def _drop_end_phases(gpu: Gpu, x: GpuArray, points: int) -> None:
    """A real signal has none. NumPy ignores any that is there, but cuFFT's result is undefined."""
    ends = x.part((*x.shape[:-1], 2 - points % 2), (*x.strides[:-1], points // 2 * x.strides[-1]))
    maps.run(gpu, Body.of("a0.im = 0;", (x.dtype,), updates=[0]), (ends,))
