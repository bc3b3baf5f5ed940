"""`prod`, `cumprod` and `cumsum` of floats, with the zeros, infinities and NaNs of NumPy's order.

For a product, a lane is cut into runs, about as many as they are long, and a thread sums up each.
One thread then carries the lane's product from run to run: in a leap where that is safe, and
otherwise element by element. With its carry known, each run can be finished by itself. Sums come
here only near overflow, and then a lane is one run.

Halves are totalled in float32. To round them at each step, as NumPy does, would leave a whole lane
to one thread.
"""

from functools import cache
from math import isqrt, prod
from typing import NamedTuple

import numpy as np

from fartensor_backends._order import loop_order
from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand, int64s
from fartensor_backends.cuda.compiler import headers
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import converted
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import BOOL, INT64, DType, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec, contiguous, merge_axes

_SHORTEST_RUN = 64
# The room of a run's summary, in totals.
_SUMMARY = 4
_EVERY_LANE = np.array(True)


class _Arithmetic(NamedTuple):
    combine: str
    given: DType
    result: DType

    @property
    def total(self) -> DType:
        return widened(self.result)

    @property
    def one(self) -> Operand:
        return np.array(1, self.total)


class _Lanes(NamedTuple):
    firsts: GpuArray
    """The first element of each."""
    length: int
    step: int
    marks: Operand = _EVERY_LANE
    """Those that are to be done."""

    @classmethod
    def along(cls, x: GpuArray, axis: int) -> "_Lanes":
        return cls(_only(x, _others(x, (axis,))), x.shape[axis], x.strides[axis])

    def heads(self, run: int, runs: int) -> tuple[Operand, ...]:
        """A body's first arguments, for so many runs along a new first axis."""
        firsts = self.firsts
        starts = firsts.part((runs, *firsts.shape), (run * self.step, *firsts.strides))
        return starts, *int64s(self.step), self.marks


def redo(gpu: Gpu, combine: str, marks: GpuArray, x: GpuArray, out: GpuArray, axis: int) -> None:
    """The running totals of the lanes that are marked."""
    arithmetic = _Arithmetic(combine, x.dtype, out.dtype)
    lanes, targets = _Lanes.along(x, axis)._replace(marks=marks), _Lanes.along(out, axis)
    run = _run_length(combine, lanes.length)
    runs = -(-lanes.length // run)
    carries = _carries(gpu, arithmetic, lanes) if runs > 1 else arithmetic.one
    geometry = int64s(targets.step, run, lanes.length)
    places = targets.firsts, targets.heads(run, runs)[0]
    maps.run(gpu, _scanning(arithmetic), (*lanes.heads(run, runs), *geometry, carries, *places))


def workspace(combine: str, lanes: int, length: int, result: Spec) -> int:
    runs = -(-length // _run_length(combine, length))
    return lanes * (runs > 1) * (runs + _SUMMARY * (runs - 1)) * widened(result.dtype).itemsize


def product(gpu: Gpu, bound: Bound) -> Kernel:
    (given,), (result,), axes = bound.inputs, bound.outputs, bound.params["axis"]
    length = prod(given.shape[axis] for axis in axes)

    def multiply(x: Operand, out: GpuArray) -> None:
        x = x if isinstance(x, GpuArray) else converted(gpu, x, given)
        order, kept = loop_order(x.shape, x.strides), _others(x, axes)
        arithmetic = _Arithmetic("multiply", x.dtype, result.dtype)
        if (step := _step(x, axes)) is not None:
            lanes = _Lanes(_only(x, kept), length, step)
        else:
            turned = _only(x, kept + [axis for axis in order if axis in axes])
            copy = converted(gpu, turned, turned.spec)
            lanes = _Lanes.along(copy.reshaped(*copy.shape[: len(kept)], length), len(kept))
        shape, strides = lanes.firsts.shape, lanes.firsts.strides
        run, carry, done = _run_length("multiply", length), arithmetic.one, 0
        if length > run:
            carries = _carries(gpu, arithmetic, lanes)
            last = carries.shape[0] - 1
            carry = carries.part(shape, carries.strides[1:], last * carries.strides[0])
            done = last * run
        rest = lanes.firsts.part(shape, strides, done * lanes.step)
        arguments = (rest, *int64s(lanes.step), lanes.marks, *int64s(length - done), carry)
        maps.run(gpu, _finishing(arithmetic), (*arguments, out.reshaped(*shape)))

    def room(x: Operand) -> int:
        copied = not isinstance(x, GpuArray) or _step(x, axes) is None
        return given.nbytes * copied + workspace("multiply", result.size, length, result)

    return Kernel(multiply, room)


def _step(x: GpuArray, axes: tuple[int, ...]) -> int | None:
    """The one stride that goes through these axes in NumPy's order, if there is one."""
    order = [axis for axis in loop_order(x.shape, x.strides) if axis in axes]
    _, (steps,) = merge_axes(x.shape, [x.strides], order)
    return steps[0] if len(steps) == 1 else None


def _others(x: GpuArray, axes: tuple[int, ...]) -> list[int]:
    return [axis for axis in range(len(x.shape)) if axis not in axes]


def _only(x: GpuArray, axes: list[int]) -> GpuArray:
    """These axes, in this order. Any other stays at index 0."""
    return x.part(tuple([x.shape[at] for at in axes]), tuple([x.strides[at] for at in axes]))


def _carries(gpu: Gpu, arithmetic: _Arithmetic, lanes: _Lanes) -> GpuArray:
    """Along a new first axis, the product with which each run begins. The first's is not set."""
    run, shape = _run_length("multiply", lanes.length), lanes.firsts.shape
    runs = -(-lanes.length // run)
    carries = gpu.allocate(Spec((runs, *shape), arithmetic.total))
    room = Spec((runs - 1, *shape, _SUMMARY), arithmetic.total)
    summaries = gpu.allocate(room).part(room.shape[:-1], contiguous(room).strides[:-1])
    maps.run(gpu, _summing_up(arithmetic), (*lanes.heads(run, runs - 1), *int64s(run), summaries))
    geometry = int64s(run, runs, summaries.strides[0], carries.strides[0])
    firsts = [x.part((1, *shape), x.strides) for x in (summaries, carries)]
    maps.run(gpu, _carrying(arithmetic), (*lanes.heads(run, 1), *geometry, arithmetic.one, *firsts))
    return carries


def _run_length(combine: str, length: int) -> int:
    return max(length if combine == "add" else isqrt(length), _SHORTEST_RUN)


# In each of these bodies, `a0` points into a lane, `a1` is its step and `a2` its mark.


@cache
def _summing_up(arithmetic: _Arithmetic) -> Body:
    code = f"""Summary summary;
  static_assert(sizeof summary <= {_SUMMARY} * sizeof(Total));
  for (int64 k = 0; k < a3; ++k) summary.take(read(k));
  *(Summary*)a4 = summary;"""
    return _body(arithmetic, code, (INT64, arithmetic.total), addresses=[4])


@cache
def _carrying(arithmetic: _Arithmetic) -> Body:
    code = """for (int64 run = 1; run < a4; ++run) {
    if (!((const Summary*)shifted(a8, (run - 1) * a5))->leap(a7)) {
      for (int64 k = (run - 1) * a3; k < run * a3; ++k) a7 = join(a7, read(k));
    }
    *shifted(a9, run * a6) = a7;
  }"""
    return _body(arithmetic, code, (*[INT64] * 4, *[arithmetic.total] * 3), addresses=[8, 9])


@cache
def _scanning(arithmetic: _Arithmetic) -> Body:
    code = f"""const int64 first = ((char*)a8 - (char*)a7) / a3;
  const int64 count = op::minimum(a4, a5 - first);
  for (int64 k = 0; k < count; ++k) {{
    a6 = first + k ? join(a6, read(k)) : read(k);
    *shifted(a8, k * a3) = cast<{name_of(arithmetic.result)}>(a6);
  }}"""
    dtypes = (*[INT64] * 3, arithmetic.total, arithmetic.result, arithmetic.result)
    return _body(arithmetic, code, dtypes, addresses=[7, 8])


@cache
def _finishing(arithmetic: _Arithmetic) -> Body:
    code = f"""for (int64 k = 0; k < a3; ++k) a4 = join(a4, read(k));
  a5 = cast<{name_of(arithmetic.result)}>(a4);"""
    return _body(arithmetic, code, (INT64, arithmetic.total, arithmetic.result), writes=[5])


def _body(
    arithmetic: _Arithmetic, code: str, dtypes: tuple[DType, ...], **roles: list[int]
) -> Body:
    """`dtypes` are those of the arguments from `a3` on."""
    header = f"""{headers("running")}
using Total = {name_of(arithmetic.total)};
using Summary = running::Product<Total>;
inline Total join(Total a, Total b) {{ return op::{arithmetic.combine}(a, b); }}
"""
    element = f"cast<{name_of(arithmetic.result)}>(*shifted(a0, k * a1))"
    code = f"""if (!a2) return;
  const auto read = [&](int64 k) {{ return cast<Total>({element}); }};
  {code}"""
    roles["addresses"] = [0, *roles.get("addresses", [])]
    return Body.of(code, (arithmetic.given, INT64, BOOL, *dtypes), **roles)._replace(header=header)
