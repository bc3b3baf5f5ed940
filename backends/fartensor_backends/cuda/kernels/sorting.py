"""Stable sorts. A block sorts short lanes by itself, where CuPy would merge all lanes as one.

Longer ones go to CuPy, which is given only keys whose order it has as NumPy does.
"""

from functools import cache

import cupy
import numpy as np

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, int64s
from fartensor_backends.cuda.compiler import headers
from fartensor_backends.cuda.gpu import THREADS, Gpu
from fartensor_backends.cuda.kernels.cupy_arrays import dense, from_cupy, is_dense, to_cupy
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert
from fartensor_backends.cuda.teams import layout_of_lanes
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import INT8, INT64, DType, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec

_BUSY_BLOCKS = 1024  # Enough for the largest cards.


def capacity(dtype: DType) -> int:
    """The most elements that a block's shared memory holds, with their positions."""
    return 4096 if dtype.itemsize <= 8 else 2048


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    (given,), axis = bound.inputs, bound.params["axis"]
    spec, wants_order = Spec(given.shape, widened(given.dtype)), bound.op.name.startswith("arg")
    if given.shape[axis] <= capacity(given.dtype):
        return Kernel(lambda x, out: _sort_in_blocks(gpu, x, out, axis, wants_order))
    function = cupy.argsort if wants_order else cupy.sort

    def run(x: GpuArray, out: GpuArray) -> None:
        keys = _with_one_nan(gpu, x, spec) if spec.dtype.kind == "f" else dense(gpu, x, spec)
        gpu.stream.detour()
        convert(gpu, from_cupy(function(to_cupy(keys), axis)), out)

    def run_on_complex(x: GpuArray, out: GpuArray) -> None:
        order = _order_of_complex(gpu, x, axis)
        convert(gpu, order if wants_order else _taken(gpu, x, order, axis), out)

    def copied(x: GpuArray) -> int:
        return spec.nbytes * (spec.dtype.kind == "f" or not is_dense(x, spec))

    if spec.dtype.kind == "c":
        return Kernel(run_on_complex, lambda x: _workspace(spec) + spec.nbytes)
    return Kernel(run, lambda x: _workspace(spec) + copied(x))


def rank(gpu: Gpu, x: GpuArray) -> tuple[GpuArray, GpuArray]:
    """A contiguous vector with no NaN in ascending order, and the stable order that makes it so."""
    if x.spec.size > capacity(x.dtype):
        order = _order(gpu, x, 0)
    else:
        order = gpu.allocate(Spec(x.shape, INT64))
        _sort_in_blocks(gpu, x, order, 0, wants_order=True)
    return _taken(gpu, x, order, 0), order


def rank_workspace(spec: Spec) -> int:
    return _workspace(spec) + spec.nbytes


def _workspace(spec: Spec) -> int:
    """Thrust's merge sort keeps two copies of the values, of their positions and of their rows."""
    return 2 * spec.size * (spec.dtype.itemsize + 16)


def _sort_in_blocks(gpu: Gpu, x: GpuArray, out: GpuArray, axis: int, wants_order: bool) -> None:
    length = x.shape[axis]
    lanes, bits = x.spec.size // length, (length - 1).bit_length()
    # Fewer lanes to a block, if the card would otherwise have too few.
    each = max(min(capacity(x.dtype) >> bits, max(lanes // _BUSY_BLOCKS, 2 * THREADS >> bits)), 1)
    forms, layouts = zip(*[layout_of_lanes(y, axis) for y in (x, out)], strict=True)
    arguments = *layouts, x, out, *int64s(lanes, length, each, bits)
    gpu.launch(_block_source(x.dtype, wants_order, *forms), -(-lanes // each), arguments)


@cache
def _block_source(dtype: DType, wants_order: bool, source: str, target: str) -> str:
    results = "positions" if wants_order else "keys"
    return f"""{headers("block", "lanes", "ordering")}
using T = {name_of(dtype)};

extern "C" __global__ void __launch_bounds__(block::THREADS) kernel(
    const {source} source, const {target} target, T* x, {"int64" if wants_order else "T"}* out,
    const int64 all, const int64 length, const int64 each, const int64 bits) {{
  __shared__ T keys[{capacity(dtype)}];
  __shared__ uint16 positions[{capacity(dtype)}];
  const int64 first = blockIdx.x * each;
  const int count = op::minimum(each, all - first), mask = (1 << bits) - 1;
  for (int at = threadIdx.x; at < count << bits; at += block::THREADS) {{
    positions[at] = at & mask;
    if ((at & mask) < length) keys[at] = source.lane(x, first + (at >> bits))[at & mask];
  }}
  ordering::sort(keys, positions, count, bits, length);
  for (int at = threadIdx.x; at < count << bits; at += block::THREADS) {{
    if ((at & mask) >= length) continue;
    target.lane(out, first + (at >> bits))[at & mask] = {results}[at];
  }}
}}
"""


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
    gpu.stream.detour()
    return from_cupy(cupy.argsort(to_cupy(keys), axis))


def _taken(gpu: Gpu, x: GpuArray, order: GpuArray, axis: int) -> GpuArray:
    """`take_along_axis`."""
    out = gpu.allocate(x.spec)
    firsts = x.part((*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.strides)
    dtypes = (x.dtype, INT64, INT64, x.dtype)
    body = Body.of("a3 = *shifted(a0, a1 * a2);", dtypes, addresses=[0], writes=[3])
    maps.run(gpu, body, (firsts, order, *int64s(x.strides[axis]), out))
    return out
