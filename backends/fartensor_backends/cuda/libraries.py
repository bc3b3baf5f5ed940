"""The ops that CuPy's own routines serve, with the checks that CuPy leaves out."""

from collections.abc import Callable
from typing import Any

import cupy
import cupyx
import numpy as np

from fartensor_backends.cuda import reductions
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.programs import convert, converted
from fartensor_backends.cuda.transfers import download
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT64, DType, as_dtype
from fartensor_protos.errors import LinAlgError
from fartensor_protos.ops import Bound
from fartensor_protos.ops.linalg import BREAKDOWNS
from fartensor_protos.ops.selection import check_indices
from fartensor_protos.spec import Spec, contiguous

_BFLOAT16_TENSOR_CORES = 80  # The compute capability.
_CUPY_HAS_BFLOAT16 = np.lib.NumpyVersion(np.__version__) >= "2.1.2"


def _to_cupy(array: GpuArray, dtype: DType | None = None) -> Any:
    """CuPy's view of an array that `_is_dense`."""
    order = "C" if array.is_contiguous else "F"
    return cupy.ndarray(array.shape, dtype or array.dtype, array.memory, order=order)


def _from_cupy(array: Any) -> GpuArray:
    whole = GpuArray(array.data, Spec((), as_dtype(array.dtype)), ())
    return whole.part(array.shape, array.strides)


def _is_dense(x: Operand, spec: Spec) -> bool:
    """Whether a library can take `x` as it is: row-major, or a transposed row-major matrix."""
    if not isinstance(x, GpuArray) or x.spec != spec:
        return False
    columns_first = contiguous(Spec(x.shape[::-1], x.dtype)).strides[::-1]
    return x.is_contiguous or (len(x.shape) == 2 and x.strides == columns_first)


def _dense(gpu: Gpu, x: Operand, spec: Spec) -> GpuArray:
    return x if isinstance(x, GpuArray) and _is_dense(x, spec) else converted(gpu, x, spec)


def _matmul(gpu: Gpu, bound: Bound) -> Kernel:
    (result,), dtype = bound.outputs, bound.result
    # Only between two matrices does CuPy multiply halves in float32, on the tensor cores.
    matrices = all(len(x.shape) == 2 for x in bound.inputs) and result.size > 1
    native = dtype == FLOAT16 or (_CUPY_HAS_BFLOAT16 and gpu.capability >= _BFLOAT16_TENSOR_CORES)
    if dtype in (FLOAT16, BFLOAT16) and not (matrices and native):
        dtype = FLOAT32
    specs = [Spec(x.shape, dtype) for x in bound.inputs]
    product = Spec(result.shape, dtype)

    def run(a: GpuArray, b: GpuArray, out: GpuArray) -> None:
        if not specs[0].size:
            convert(gpu, np.zeros((), out.dtype), out)
            return
        into = out if product == result else gpu.allocate(product)
        factors = [_dense(gpu, x, spec) for x, spec in zip((a, b), specs, strict=True)]
        gpu.stream.enter()
        cupy.matmul(*map(_to_cupy, factors), out=_to_cupy(into))
        if into is not out:
            convert(gpu, into, out)

    def workspace(*operands: GpuArray) -> int:
        # CuPy's own copies: of integers, of a transposed matrix beside a batch, of a dot's terms.
        copied = dtype.kind in "biu" or product.size == 1 or len(product.shape) > 2
        return (
            product.nbytes * (product != result)
            + sum(
                spec.nbytes * (not _is_dense(x, spec) or (copied and not x.is_contiguous))
                for x, spec in zip(operands, specs, strict=True)
            )
            + specs[0].nbytes * (product.size == 1)
        )

    return Kernel(run, workspace)


def _factorise(gpu: Gpu, bound: Bound) -> Kernel:
    name, count = bound.op.name, len(bound.inputs)
    function = getattr(cupy.linalg, name.removeprefix("linalg."))
    specs = [Spec(x.shape, bound.loop[0]) for x in bound.inputs]
    if name == "linalg.solve":
        # CuPy does not broadcast batches.
        matrices, sides = (x.shape for x in specs)
        batch = bound.outputs[0].shape[: -min(len(sides), 2)]
        specs[0] = Spec(batch + matrices[-2:], bound.result)
        specs[1] = Spec(bound.outputs[0].shape if len(sides) > 1 else sides, bound.result)

    def run(*arrays: GpuArray) -> None:
        operands = [_dense(gpu, x, spec) for x, spec in zip(arrays, specs, strict=False)]
        gpu.stream.enter()
        try:
            with cupyx.errstate(linalg="raise"):  # By default, CuPy returns garbage.
                results = function(*map(_to_cupy, operands), **bound.params)
        except np.linalg.LinAlgError:
            raise LinAlgError(BREAKDOWNS[name]) from None
        results = [_from_cupy(x) for x in (results if name == "linalg.eigh" else [results])]
        # cuSOLVER can call NaNs converged, and CuPy ignores its verdict on a batch.
        if name == "linalg.eigh" and _has_nan(gpu, results[0]):
            raise LinAlgError(BREAKDOWNS[name])
        for result, out in zip(results, arrays[count:], strict=True):
            convert(gpu, result, out)

    # Our copy and CuPy's of each operand, and the results. cuSOLVER's own workspace is not known
    # beforehand; the pool's limit holds it.
    workspace = 2 * sum(x.nbytes for x in specs) + sum(x.nbytes for x in bound.outputs)
    return Kernel(run, lambda *operands: workspace)


def _has_nan(gpu: Gpu, array: GpuArray) -> bool:
    return any(np.isnan(np.frombuffer(data, array.dtype)).any() for data in download(gpu, array))


def _take(gpu: Gpu, bound: Bound) -> Kernel:
    axis, (source, given) = bound.params["axis"], bound.inputs
    wide = Spec(given.shape, INT64)
    moved_as = FLOAT16 if source.dtype == BFLOAT16 else source.dtype

    def run(x: GpuArray, indices: Operand, out: GpuArray) -> None:
        # CuPy would wrap an index that is out of range around.
        lowest, highest = (reductions.extreme(gpu, name, indices) for name in ("min", "max"))
        check_indices(lowest, highest, source.shape[axis], axis)
        x, indices = _dense(gpu, x, source), _dense(gpu, indices, wide)
        gpu.stream.enter()
        cupy.take(_to_cupy(x, moved_as), _to_cupy(indices), axis, _to_cupy(out, moved_as))

    def workspace(x: GpuArray, indices: Operand) -> int:
        copies = source.nbytes * (not x.is_contiguous) + wide.nbytes
        return copies + reductions.extreme_workspace(given)

    return Kernel(run, workspace)


FACTORIES: dict[str, Callable[[Gpu, Bound], Kernel]] = {
    "matmul": _matmul,
    "take": _take,
    **dict.fromkeys(BREAKDOWNS, _factorise),
}
