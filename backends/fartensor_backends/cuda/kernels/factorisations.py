"""Factorisations by `cupy.linalg`, with the checks that CuPy leaves out."""

from functools import partial
from math import prod
from typing import Any

import cupy
import cupyx
import numpy as np

from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import reductions
from fartensor_backends.cuda.kernels.cupy_arrays import check_count, dense, from_cupy, to_cupy
from fartensor_backends.cuda.programs import convert
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import FLOAT64
from fartensor_protos.errors import LinAlgError
from fartensor_protos.ops import Bound
from fartensor_protos.ops.linalg import BREAKDOWNS, NEED_FINITE
from fartensor_protos.spec import Spec


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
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

    def factorise(operands: list[GpuArray]) -> Any:
        # By default, CuPy returns garbage.
        with cupyx.errstate(linalg="raise" if bound.fallible else "ignore"):
            return function(*map(to_cupy, operands), **bound.params)

    def run(*arrays: GpuArray) -> None:
        operands = [dense(gpu, x, spec) for x, spec in zip(arrays, specs, strict=False)]
        if name in NEED_FINITE and not reductions.all_finite(gpu, operands[0]):
            raise LinAlgError(BREAKDOWNS[name])
        try:
            results = gpu.libraries.solve(gpu.stream, partial(factorise, operands))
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
