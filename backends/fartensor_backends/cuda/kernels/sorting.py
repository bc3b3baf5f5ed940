"""Sorts, by CuPy's stable sort, which is given only keys whose order it has as NumPy does."""

import cupy
import numpy as np

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, int64s
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels.libraries import dense, from_cupy, is_dense, to_cupy
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import INT8, INT64, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    (given,), axis = bound.inputs, bound.params["axis"]
    spec, wants_order = Spec(given.shape, widened(given.dtype)), bound.op.name.startswith("arg")
    function = cupy.argsort if wants_order else cupy.sort

    def run(x: GpuArray, out: GpuArray) -> None:
        keys = _with_one_nan(gpu, x, spec) if spec.dtype.kind == "f" else dense(gpu, x, spec)
        gpu.stream.enter()
        convert(gpu, from_cupy(function(to_cupy(keys), axis)), out)

    def run_on_complex(x: GpuArray, out: GpuArray) -> None:
        order = _order_of_complex(gpu, x, axis)
        convert(gpu, order if wants_order else _taken(gpu, x, order, axis), out)

    def copied(x: GpuArray) -> int:
        return spec.nbytes * (spec.dtype.kind == "f" or not is_dense(x, spec))

    if spec.dtype.kind == "c":
        return Kernel(run_on_complex, lambda x: workspace(spec) + spec.nbytes)
    return Kernel(run, lambda x: workspace(spec) + copied(x))


def rank(gpu: Gpu, x: GpuArray) -> tuple[GpuArray, GpuArray]:
    """A contiguous vector with no NaN in ascending order, and the stable order that makes it so."""
    order = _order(gpu, x, 0)
    return from_cupy(cupy.take(to_cupy(x), to_cupy(order))), order


def workspace(spec: Spec) -> int:
    """Thrust's merge sort keeps two copies of the values, of their positions and of their rows."""
    return 2 * spec.size * (spec.dtype.itemsize + 16)


def _with_one_nan(gpu: Gpu, x: GpuArray, spec: Spec) -> GpuArray:
    """CuPy sorts a vector of floats by their bits, which puts a NaN that has a sign first."""
    keys = gpu.allocate(spec)
    body = Body.assigning("op::isnan(widen(a0)) ? a1 : widen(a0)", x.dtype, spec.dtype, spec.dtype)
    maps.run(gpu, body, (x, np.array(np.nan, spec.dtype), keys))
    return keys


def _order_of_complex(gpu: Gpu, x: GpuArray, axis: int) -> GpuArray:
    """By the parts that are not NaN, and then, which counts for more, by which parts are.

    Where there are several lanes, CuPy takes all numbers that have a NaN for equal.
    """
    keys, classes = gpu.allocate(x.spec), gpu.allocate(Spec(x.shape, INT8))
    code = "a1 = op::without_nans(a0); a2 = op::nan_class(a0);"
    maps.run(gpu, Body.of(code, (x.dtype, x.dtype, INT8), writes=[1, 2]), (x, keys, classes))
    first = _order(gpu, keys, axis)
    del keys
    return _taken(gpu, first, _order(gpu, _taken(gpu, classes, first, axis), axis), axis)


def _order(gpu: Gpu, keys: GpuArray, axis: int) -> GpuArray:
    gpu.stream.enter()
    return from_cupy(cupy.argsort(to_cupy(keys), axis))


def _taken(gpu: Gpu, x: GpuArray, order: GpuArray, axis: int) -> GpuArray:
    """`take_along_axis`."""
    out = gpu.allocate(x.spec)
    firsts = x.part((*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.strides)
    dtypes = (x.dtype, INT64, INT64, x.dtype)
    body = Body.of("a3 = *shifted(a0, a1 * a2);", dtypes, addresses=[0], writes=[3])
    maps.run(gpu, body, (firsts, order, *int64s(x.strides[axis]), out))
    return out
