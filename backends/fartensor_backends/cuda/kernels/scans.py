"""Running extremes, and running totals of integers: those that come out the same in any order."""

from functools import cache
from math import prod

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, int64s
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import INT64, DType, widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.sequences import SCANS
from fartensor_protos.spec import Spec

_RUN = 64


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    (result,) = bound.outputs
    wide = Spec(result.shape, widened(result.dtype))

    def run(x: GpuArray, out: GpuArray) -> None:
        totals = out if wide == result else gpu.allocate(wide)
        convert(gpu, x, totals)
        accumulate(gpu, SCANS[bound.op.name], totals, bound.params["axis"])
        if totals is not out:
            convert(gpu, totals, out)

    nbytes = wide.nbytes * (wide != result) + workspace(wide, bound.params["axis"])
    return Kernel(run, lambda x: nbytes)


def workspace(spec: Spec, axis: int) -> int:
    """The bytes that `accumulate` takes."""
    length = spec.shape[axis]
    return 2 * spec.nbytes // max(length, 1) * -(-length // _RUN)


def accumulate(gpu: Gpu, combine: str, x: GpuArray, axis: int) -> None:
    """Replace a row-major array by its running totals under the op `combine`.

    Each thread does a run of the axis. The runs' own totals, accumulated, are then carried in.
    """
    outer, length, inner = prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
    runs, step = -(-length // _RUN), inner * x.dtype.itemsize
    totals = gpu.allocate(Spec((outer, runs, inner), x.dtype))
    starts = x.part(totals.shape, (length * step, _RUN * step, x.dtype.itemsize))
    within, carry = _bodies(combine, x.dtype)
    maps.run(gpu, within, (starts, *int64s(inner, runs, length), totals))
    if runs > 1:
        accumulate(gpu, combine, totals, 1)
        firsts = totals.part((outer, 1, inner), totals.strides)
        maps.run(gpu, carry, (firsts, *int64s(inner, length), x.reshaped(outer, length, inner)))


@cache
def _bodies(combine: str, dtype: DType) -> tuple[Body, Body]:
    within = f"""const int64 left = a3 - i / a1 % a2 * {_RUN};
  a4 = a0[0];
  for (int k = 1; k < {_RUN} && k < left; ++k) a0[k * a1] = a4 = op::{combine}(a4, a0[k * a1]);"""
    carry = f"""const int64 run = i / a1 % a2 / {_RUN};
  if (run) a3 = op::{combine}(a0[(run - 1) * a1], a3);"""
    return (
        Body.of(within, (dtype, INT64, INT64, INT64, dtype), addresses=[0], writes=[4]),
        Body.of(carry, (dtype, INT64, INT64, dtype), addresses=[0], updates=[3]),
    )
