"""`prod`, `cumprod` and `cumsum` of floats, with the zeros, infinities and NaNs of NumPy's order.

A lane is cut into runs, about as many as they are long, and a thread sums up each. One thread then
carries the lane's total from run to run: in a leap where that is safe, and otherwise element by
element. With its carry known, each run can be finished by itself.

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
from fartensor_protos.dtypes import INT64, DType, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec, contiguous, merge_axes

_SHORTEST_RUN = 64
# The room of a run's summary, in totals.
_SUMMARY = 4


class _Arithmetic(NamedTuple):
    adds: bool
    given: DType
    result: DType

    @property
    def total(self) -> DType:
        return widened(self.result)

    @property
    def identity(self) -> Operand:
        return np.array(-0.0 if self.adds else 1, self.total)


class _Lanes(NamedTuple):
    firsts: GpuArray
    """The first element of each."""
    length: int
    step: int

    @classmethod
    def along(cls, x: GpuArray, axis: int) -> "_Lanes":
        return cls(_only(x, _others(x, (axis,))), x.shape[axis], x.strides[axis])

    def starts(self, run: int, runs: int) -> GpuArray:
        """The first elements of so many runs, along a new first axis."""
        return self.firsts.part((runs, *self.firsts.shape), (run * self.step, *self.firsts.strides))


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    (given,), name, axis = bound.inputs, bound.op.name, bound.params["axis"]
    if name == "prod":
        return _product(gpu, bound)
    result = bound.result
    arithmetic = _Arithmetic(name == "cumulative_sum", given.dtype, result)
    length = given.shape[axis]
    run = _run_length(length)

    def scan(x: GpuArray, out: GpuArray) -> None:
        lanes, targets = _Lanes.along(x, axis), _Lanes.along(out, axis)
        carries = _carries(gpu, arithmetic, lanes)
        geometry = int64s(targets.step, lanes.firsts.spec.size, run, length)
        starts, places = (each.starts(run, carries.shape[0]) for each in (lanes, targets))
        maps.run(
            gpu, _scanning(arithmetic), (starts, *int64s(lanes.step), places, *geometry, carries)
        )

    return Kernel(scan, lambda x: _workspace(given.size // length, length, result))


def _product(gpu: Gpu, bound: Bound) -> Kernel:
    (given,), (result,), axes = bound.inputs, bound.outputs, bound.params["axis"]
    length = prod(given.shape[axis] for axis in axes)

    def multiply(x: Operand, out: GpuArray) -> None:
        x = x if isinstance(x, GpuArray) else converted(gpu, x, given)
        order, kept = loop_order(x.shape, x.strides), _others(x, axes)
        arithmetic = _Arithmetic(False, x.dtype, result.dtype)
        if (step := _step(x, axes)) is not None:
            lanes = _Lanes(_only(x, kept), length, step)
        else:
            turned = _only(x, kept + [axis for axis in order if axis in axes])
            copy = converted(gpu, turned, turned.spec)
            lanes = _Lanes.along(copy.reshaped(*copy.shape[: len(kept)], length), len(kept))
        shape, strides = lanes.firsts.shape, lanes.firsts.strides
        run, carry, done = _run_length(length), arithmetic.identity, 0
        if length > run:
            carries = _carries(gpu, arithmetic, lanes)
            last = carries.shape[0] - 1
            carry, done = (
                carries.part(shape, carries.strides[1:], last * carries.strides[0]),
                last * run,
            )
        rest = lanes.firsts.part(shape, strides, done * lanes.step)
        arguments = (rest, *int64s(lanes.step, length - done), carry, out.reshaped(*shape))
        maps.run(gpu, _finishing(arithmetic), arguments)

    def workspace(x: Operand) -> int:
        copied = isinstance(x, GpuArray) and _step(x, axes) is None
        return given.nbytes * copied + _workspace(result.size, length, result.dtype)

    return Kernel(multiply, workspace)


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
    """Along a new first axis, the total with which each run but the first begins."""
    run, shape = _run_length(lanes.length), lanes.firsts.shape
    runs = -(-lanes.length // run)
    carries = gpu.allocate(Spec((runs, *shape), arithmetic.total))
    if runs > 1:
        room = Spec((runs - 1, *shape, _SUMMARY), arithmetic.total)
        summaries = gpu.allocate(room).part(room.shape[:-1], contiguous(room).strides[:-1])
        geometry = int64s(lanes.step, run)
        maps.run(gpu, _summing_up(arithmetic), (lanes.starts(run, runs - 1), *geometry, summaries))
        geometry += int64s(runs, summaries.strides[0], carries.strides[0])
        firsts = [_Lanes.along(x, 0).firsts for x in (summaries, carries)]
        maps.run(
            gpu, _carrying(arithmetic), (lanes.firsts, *geometry, arithmetic.identity, *firsts)
        )
    return carries


def _run_length(length: int) -> int:
    return max(isqrt(length), _SHORTEST_RUN)


def _workspace(lanes: int, length: int, result: DType) -> int:
    runs = -(-length // _run_length(length))
    return lanes * (runs + _SUMMARY * max(runs - 1, 0)) * widened(result).itemsize


# In each of these bodies, `a0` points into a lane and `a1` is its step.


@cache
def _summing_up(arithmetic: _Arithmetic) -> Body:
    code = f"""Summary summary;
  static_assert(sizeof summary <= {_SUMMARY} * sizeof(Total));
  for (int64 k = 0; k < a2; ++k) summary.take(read(k));
  *(Summary*)a3 = summary;"""
    return _body(arithmetic, code, (INT64, arithmetic.total), addresses=[3])


@cache
def _carrying(arithmetic: _Arithmetic) -> Body:
    code = """for (int64 run = 1; run < a3; ++run) {
    if (!((const Summary*)shifted(a7, (run - 1) * a4))->leap(a6)) {
      for (int64 k = (run - 1) * a2; k < run * a2; ++k) a6 = join(a6, read(k));
    }
    *shifted(a8, run * a5) = a6;
  }"""
    return _body(arithmetic, code, (*[INT64] * 4, *[arithmetic.total] * 3), addresses=[7, 8])


@cache
def _scanning(arithmetic: _Arithmetic) -> Body:
    # A run of sums ends just where its leap does. Terms that were added to a large carry one by one
    # would be rounded, perhaps all upwards, and the sums would then fall back at the next run.
    leapt = "first && op::isfinite(a7) && op::isfinite(join(carry, own)) ? join(carry, own) : a7"
    code = f"""const int64 first = i / a4 * a5, count = op::minimum(a5, a6 - first);
  Total carry = a7, own = {{}};
  for (int64 k = 0; k < count; ++k) {{
    const Total x = read(k);
    a7 = first + k ? join(a7, x) : x;
    own = k ? join(own, x) : x;
    *shifted(a2, k * a3) = cast<{name_of(arithmetic.result)}>({leapt if arithmetic.adds else "a7"});
  }}"""
    dtypes = (arithmetic.result, *[INT64] * 4, arithmetic.total)
    return _body(arithmetic, code, dtypes, addresses=[2], updates=[7])


@cache
def _finishing(arithmetic: _Arithmetic) -> Body:
    code = f"""for (int64 k = 0; k < a2; ++k) a3 = join(a3, read(k));
  a4 = cast<{name_of(arithmetic.result)}>(a3);"""
    return _body(arithmetic, code, (INT64, arithmetic.total, arithmetic.result), writes=[4])


def _body(
    arithmetic: _Arithmetic, code: str, dtypes: tuple[DType, ...], **roles: list[int]
) -> Body:
    """`dtypes` are those of the arguments from `a2` on."""
    summary, combine = ("Sum", "add") if arithmetic.adds else ("Product", "multiply")
    header = f"""{headers("running")}
using Total = {name_of(arithmetic.total)};
using Summary = running::{summary}<Total>;
inline Total join(Total a, Total b) {{ return op::{combine}(a, b); }}
"""
    element = f"cast<{name_of(arithmetic.result)}>(*shifted(a0, k * a1))"
    code = f"const auto read = [&](int64 k) {{ return cast<Total>({element}); }};\n  {code}"
    roles["addresses"] = [0, *roles.get("addresses", [])]
    return Body.of(code, (arithmetic.given, INT64, *dtypes), **roles)._replace(header=header)
