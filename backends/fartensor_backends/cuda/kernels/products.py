"""Sums of products: by cuBLAS where it serves, and otherwise by generated kernels."""

from math import prod

import cupy
import numpy as np

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, int64s
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import reductions
from fartensor_backends.cuda.kernels.libraries import check_count, dense, is_dense, to_cupy
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import INT64, is_bfloat16, kind, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.arguments import broadcast
from fartensor_protos.spec import Spec

_BFLOAT16_TENSOR_CORES = 80  # The compute capability.
_CUPY_HAS_BFLOAT16 = np.lib.NumpyVersion(np.__version__) >= "2.1.2"


def matmul(gpu: Gpu, bound: Bound) -> Kernel:
    inner = bound.inputs[0].shape[-1]
    if inner and bound.outputs[0].size == 1:
        return _dot(gpu, bound)  # CuPy's would flush subnormals.
    if inner and kind(bound.result) in "fc":
        return _by_cublas(gpu, bound)
    return _by_element(gpu, bound)  # CuPy's kernel for integers counts in 32 bits.


def convolve(gpu: Gpu, bound: Bound) -> Kernel:
    term = _term(bound, "*shifted(a0, k * a4)", "*shifted(a1, (at - k) * a5)")
    code = f"""const int64 at = i + a6, end = op::minimum(at + 1, a2);
  {name_of(widened(bound.result))} total{{}};
  for (int64 k = op::maximum<int64>(at + 1 - a3, 0); k < end; ++k) total = op::add(total, {term});
  a7 = cast<{name_of(bound.result)}>(total);"""
    dtypes = (*[x.dtype for x in bound.inputs], *[INT64] * 5, bound.result)
    body = Body.of(code, dtypes, addresses=[0, 1], writes=[7])

    def run(a: GpuArray, v: GpuArray, out: GpuArray) -> None:
        geometry = int64s(*a.shape, *v.shape, *a.strides, *v.strides, bound.params["start"])
        maps.run(gpu, body, (a.part((), ()), v.part((), ()), *geometry, out))

    return Kernel(run)


def _term(bound: Bound, a: str, b: str) -> str:
    loop = name_of(bound.result)
    return f"op::multiply(widen(cast<{loop}>({a})), widen(cast<{loop}>({b})))"


def _dot(gpu: Gpu, bound: Bound) -> Kernel:
    spec = Spec((bound.inputs[0].size,), widened(bound.result))
    body = Body.assigning(_term(bound, "a0", "a1"), *[x.dtype for x in (*bound.inputs, spec)])

    def run(a: GpuArray, b: GpuArray, out: GpuArray) -> None:
        terms = gpu.allocate(spec)
        # Every other axis has length 1, and so stride 0.
        vectors = [x.part(spec.shape, (sum(x.strides),)) for x in (a, b)]
        maps.run(gpu, body, (*vectors, terms))
        reductions.add_up(gpu, terms, out)

    return Kernel(run, lambda a, b: spec.nbytes + reductions.whole_workspace(spec))


def _by_element(gpu: Gpu, bound: Bound) -> Kernel:
    term = _term(bound, "*shifted(a0, k * a3)", "*shifted(a1, k * a4)")
    code = f"""{name_of(widened(bound.result))} total{{}};
  for (int64 k = 0; k < a2; ++k) total = op::add(total, {term});
  a5 = cast<{name_of(bound.result)}>(total);"""
    dtypes = (*[x.dtype for x in bound.inputs], INT64, INT64, INT64, bound.result)
    body = Body.of(code, dtypes, addresses=[0, 1], writes=[5])

    def run(a: GpuArray, b: GpuArray, out: GpuArray) -> None:
        if len(b.shape) == 1:
            b, out = b.part((*b.shape, 1), (*b.strides, 0)), out.reshaped(*out.shape, 1)
        if len(a.shape) == 1:
            out = out.reshaped(*out.shape[:-1], 1, out.shape[-1])
        rows = a.part((*a.shape[:-1], 1), a.strides)
        columns = b.part((*b.shape[:-2], 1, b.shape[-1]), b.strides)
        maps.run(
            gpu, body, (rows, columns, *int64s(a.shape[-1], a.strides[-1], b.strides[-2]), out)
        )

    return Kernel(run)


def _by_cublas(gpu: Gpu, bound: Bound) -> Kernel:
    (result,), dtype = bound.outputs, bound.result
    a, b = (x.shape for x in bound.inputs)
    check_count("rows or columns in a product", max(a[-2:] + b[-2:]))
    check_count("matrices in a batch", prod(broadcast(a[:-2], b[:-2])))
    # Only between two matrices does CuPy multiply halves in float32, on the tensor cores.
    matrices = all(len(x.shape) == 2 for x in bound.inputs)
    has_bfloat16 = _CUPY_HAS_BFLOAT16 and gpu.capability >= _BFLOAT16_TENSOR_CORES
    native = has_bfloat16 or not is_bfloat16(dtype)
    dtype = dtype if matrices and native else widened(dtype)
    specs = [Spec(x.shape, dtype) for x in bound.inputs]
    product = Spec(result.shape, dtype)

    def run(a: GpuArray, b: GpuArray, out: GpuArray) -> None:
        into = out if product == result else gpu.allocate(product)
        factors = [dense(gpu, x, spec) for x, spec in zip((a, b), specs, strict=True)]
        gpu.stream.enter()
        cupy.matmul(*map(to_cupy, factors), out=to_cupy(into))
        if into is not out:
            convert(gpu, into, out)

    def workspace(*operands: GpuArray) -> int:
        batched = len(product.shape) > 2  # CuPy then makes its own copy of a transposed matrix.
        return product.nbytes * (product != result) + sum(
            spec.nbytes * (not is_dense(x, spec) or (batched and not x.is_contiguous))
            for x, spec in zip(operands, specs, strict=True)
        )

    return Kernel(run, workspace)
