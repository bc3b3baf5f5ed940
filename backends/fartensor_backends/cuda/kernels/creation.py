"""The kernels that compute an element from its position, and those that join arrays."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import accumulator, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec, contiguous


def _mapping(gpu: Gpu, bound: Bound, expression: str, *scalars: int | NDArray[Any]) -> Kernel:
    """A kernel for an expression of the operands, then the `scalars`, as `a0`, `a1`, ..."""
    values = [np.array(x, np.int64) if isinstance(x, int) else x for x in scalars]
    body = Body.assigning(expression, *[x.dtype for x in (*bound.inputs, *values, *bound.outputs)])
    return Kernel(lambda *arrays: maps.run(gpu, body, (*arrays[:-1], *values, arrays[-1])))


def _arange(gpu: Gpu, bound: Bound) -> Kernel:
    start, step, (spec,) = bound.params["start"], bound.params["step"], bound.outputs
    # As NumPy does: round the first two values to the dtype, and go on by their difference.
    ends = np.zeros(2, spec.dtype)
    with np.errstate(all="ignore"):
        ends[: spec.size] = [start, start + step][: spec.size]
    ends = ends.astype(widened(spec.dtype))
    later = f"op::add(a0, op::multiply(cast<{name_of(ends.dtype)}>(i), op::subtract(a1, a0)))"
    return _mapping(gpu, bound, f"i == 0 ? a0 : i == 1 ? a1 : {later}", ends[0, ...], ends[1, ...])


def _linspace(gpu: Gpu, bound: Bound) -> Kernel:
    (spec,), endpoint = bound.outputs, bound.params["endpoint"]
    loop = name_of(accumulator(bound.loop[0]))
    value = "op::floor(cast<float64>(value))" if spec.dtype.kind in "iu" else "value"
    # a2 elements have the same place `at` on the way, of a3 steps; the place a4 is exactly `stop`.
    expression = f"""[&] {{
    const auto rounded = [](auto x) {{ return widen(cast<{loop}>(x)); }};
    const int64 at = i / a2;
    const auto start = rounded(a0), stop = rounded(a1), place = rounded(at), steps = rounded(a3);
    const auto span = rounded(op::subtract(stop, start)), step = rounded(op::divide(span, steps));
    const auto way = cast<bool>(step) ? op::multiply(place, step)
                                      : op::multiply(rounded(op::divide(place, steps)), span);
    const auto value = at == a4 ? stop : rounded(op::add(rounded(way), start));
    return {value};
  }}()"""
    count = spec.shape[0]
    last = count - 1 if endpoint and count > 1 else -1
    return _mapping(gpu, bound, expression, prod(spec.shape[1:]), max(count - endpoint, 1), last)


def _eye(gpu: Gpu, bound: Bound) -> Kernel:
    columns = bound.outputs[0].shape[1]
    return _mapping(gpu, bound, "i % a0 - i / a0 == a1", columns, bound.params["k"])


def _triangle(gpu: Gpu, bound: Bound) -> Kernel:
    rows, columns = bound.outputs[0].shape[-2:]
    inside = "<=" if bound.op.name == "tril" else ">="
    expression = f"i % a2 - i / a2 % a1 {inside} a3 ? a0 : {name_of(bound.result)}{{}}"
    return _mapping(gpu, bound, expression, rows, columns, bound.params["k"])


def _join(gpu: Gpu, bound: Bound) -> Kernel:
    axis, stacking = bound.params["axis"], bound.op.name == "stack"

    def run(*arrays: Any) -> None:
        out: GpuArray = arrays[-1]
        operands: tuple[Operand, ...] = arrays[:-1]
        offset = 0
        for x in operands:
            if axis is None:
                place = Spec(x.shape, out.dtype)
                strides, step = contiguous(place).strides, place.nbytes
            elif stacking:
                strides, step = out.strides[:axis] + out.strides[axis + 1 :], out.strides[axis]
            else:
                strides, step = out.strides, out.strides[axis] * x.shape[axis]
            convert(gpu, x, out.part(x.shape, strides, offset))
            offset += step

    return Kernel(run)


FACTORIES: dict[str, Callable[[Gpu, Bound], Kernel]] = {
    "arange": _arange,
    "linspace": _linspace,
    "eye": _eye,
    "tril": _triangle,
    "triu": _triangle,
    "concat": _join,
    "stack": _join,
}
