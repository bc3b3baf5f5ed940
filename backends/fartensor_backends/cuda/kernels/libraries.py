"""The ops that CuPy's own routines serve, with the checks that CuPy leaves out."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import cupy
import cupyx
import numpy as np

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import reductions
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert, converted
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import FLOAT64, as_dtype
from fartensor_protos.errors import LinAlgError, UnsupportedError
from fartensor_protos.ops import Bound
from fartensor_protos.ops.linalg import BREAKDOWNS, NEED_FINITE
from fartensor_protos.ops.sequences import TRANSFORMS
from fartensor_protos.spec import Spec, contiguous

_LARGEST_INT = (1 << 31) - 1


def check_count(what: str, count: int) -> None:
    """Refuse what cuBLAS, cuSOLVER or cuFFT takes as a C `int`. CuPy would let it wrap around."""
    if count > _LARGEST_INT:
        raise UnsupportedError(
            f"a GPU takes up to {_LARGEST_INT:,} {what}, not {count:,}; work on slices, or move "
            'the tensors with to("cpu")'
        )


def to_cupy(array: GpuArray) -> Any:
    """CuPy's view of an array that `is_dense`."""
    order = "C" if array.is_contiguous else "F"
    return cupy.ndarray(array.shape, array.dtype, array.memory, order=order)


def from_cupy(array: Any) -> GpuArray:
    whole = GpuArray(array.data, Spec((), as_dtype(array.dtype)), ())
    return whole.part(array.shape, array.strides)


def is_dense(x: Operand, spec: Spec) -> bool:
    """Whether a library can take `x` as it is: row-major, or a transposed row-major matrix."""
    if not isinstance(x, GpuArray) or x.spec != spec:
        return False
    columns_first = contiguous(Spec(x.shape[::-1], x.dtype)).strides[::-1]
    return x.is_contiguous or (len(x.shape) == 2 and x.strides == columns_first)


def dense(gpu: Gpu, x: Operand, spec: Spec) -> GpuArray:
    return x if isinstance(x, GpuArray) and is_dense(x, spec) else converted(gpu, x, spec)


def _factorise(gpu: Gpu, bound: Bound) -> Kernel:
    name, count = bound.op.name, len(bound.inputs)
    function = (
        partial(cupy.linalg.svd, compute_uv=False)
        if name == "linalg.svdvals"
        else getattr(cupy.linalg, name.removeprefix("linalg."))
    )
    dtype = np.promote_types(bound.loop[0], FLOAT64)  # NumPy too factorises in double precision.
    specs = [Spec(x.shape, dtype) for x in bound.inputs]
    if name == "linalg.solve":
        # CuPy does not broadcast batches.
        matrices, sides = (x.shape for x in specs)
        batch = bound.outputs[0].shape[: -min(len(sides), 2)]
        specs[0] = Spec(batch + matrices[-2:], dtype)
        specs[1] = Spec(bound.outputs[0].shape if len(sides) > 1 else sides, dtype)
    rank = len(specs[0].shape)
    check_count("matrices in a batch", prod(specs[0].shape[:-2]))
    # The strides of a batch, and the length of cuSOLVER's workspace, are products of lengths.
    for x in (specs[0], *bound.outputs):
        check_count(
            "elements in a matrix that is factorised, or a result", prod(x.shape[rank - 2 :])
        )

    def run(*arrays: GpuArray) -> None:
        operands = [dense(gpu, x, spec) for x, spec in zip(arrays, specs, strict=False)]
        if name in NEED_FINITE and not reductions.all_finite(gpu, operands[0]):
            raise LinAlgError(BREAKDOWNS[name])
        gpu.stream.enter()
        try:
            # By default, CuPy returns garbage.
            with cupyx.errstate(linalg="raise" if bound.fallible else "ignore"):
                results = function(*map(to_cupy, operands), **bound.params)
        except np.linalg.LinAlgError:
            raise LinAlgError(BREAKDOWNS[name]) from None
        results = [from_cupy(x) for x in (results if len(bound.outputs) > 1 else [results])]
        # cuSOLVER can call NaNs converged, and CuPy ignores its verdict on a batch.
        if name in ("linalg.eigh", "linalg.eigvalsh") and not reductions.all_finite(
            gpu, results[0]
        ):
            raise LinAlgError(BREAKDOWNS[name])
        for result, out in zip(results, arrays[count:], strict=True):
            convert(gpu, result, out)

    # Our copy and CuPy's of each operand, and the results. cuSOLVER's own workspace is not known
    # beforehand; the pool's limit holds it.
    widening = dtype.itemsize // bound.loop[0].itemsize
    workspace = 2 * sum(x.nbytes for x in specs) + widening * sum(x.nbytes for x in bound.outputs)
    return Kernel(run, lambda *operands: workspace)


def _transform(gpu: Gpu, bound: Bound) -> Kernel:
    name, points, axis = bound.op.name, bound.params["n"], bound.params["axis"]
    function = getattr(cupy.fft, name.removeprefix("fft."))
    spec = Spec(bound.inputs[0].shape, bound.loop[0])
    lanes = prod(spec.shape[:axis] + spec.shape[axis + 1 :])
    check_count("points in a batch of transforms", lanes * points)

    def run(x: GpuArray, out: GpuArray) -> None:
        # cuFFT reads real numbers in pairs, and CuPy before 14.3 does not see to their alignment.
        misaligned = name == "fft.rfft" and x.memory.ptr % (2 * spec.dtype.itemsize)
        x = converted(gpu, x, spec) if misaligned or name == "fft.irfft" else dense(gpu, x, spec)
        if name == "fft.irfft":
            # A real signal has no phase at either end of its spectrum. NumPy ignores any that is
            # there, but cuFFT's result is then undefined.
            shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
            for end in (at for at in {0, 0 if points % 2 else points // 2} if at < x.shape[axis]):
                lane = x.part(shape, x.strides, end * x.strides[axis])
                maps.run(gpu, Body.of("a0.im = 0;", (x.dtype,), updates=[0]), (lane,))
        gpu.stream.enter()
        # A cached plan would keep memory that no account sees, and be shared between streams.
        cupy.fft.config.get_plan_cache().set_size(0)
        convert(gpu, from_cupy(function(to_cupy(x), **bound.params)), out)

    # Our copy and CuPy's of the operand; the result, and the plan's work area.
    workspace = 2 * spec.nbytes + 3 * bound.outputs[0].nbytes
    return Kernel(run, lambda x: workspace)


FACTORIES: dict[str, Callable[[Gpu, Bound], Kernel]] = {
    **dict.fromkeys(BREAKDOWNS, _factorise),
    **dict.fromkeys(TRANSFORMS, _transform),
}
