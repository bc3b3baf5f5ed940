"""The kernels that pick elements by index, and those that find indices.

Indices are checked first, because nothing on a GPU would notice one that is out of range.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand, int64s
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import reductions, scans, sorting
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert, converted
from fartensor_backends.cuda.transfers import value_of
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import BOOL, INT64, DType, name_of
from fartensor_protos.ops import Bound
from fartensor_protos.ops.arguments import broadcast
from fartensor_protos.ops.conditions import check_condition
from fartensor_protos.ops.selection import check_count, check_indices, selected_shape
from fartensor_protos.spec import Shape, Spec


def _offsets(gpu: Gpu, x: GpuArray, indices: Sequence[Operand], axis: int) -> GpuArray:
    """For each combination of the indices, the bytes from the start of `x` to its element."""
    offsets = gpu.allocate(Spec(broadcast(*[index.shape for index in indices]), INT64))
    convert(gpu, np.zeros((), INT64), offsets)
    for at, index in enumerate(indices, axis):
        if prod(index.shape):
            lowest, highest = (reductions.extreme(gpu, name, index) for name in ("min", "max"))
            check_indices(lowest, highest, x.shape[at], at)
        code = "a3 += (int64(a0) + (int64(a0) < 0 ? a1 : 0)) * a2;"
        body = Body.of(code, (index.dtype, INT64, INT64, INT64), updates=[3])
        maps.run(gpu, body, (index, *int64s(x.shape[at], x.strides[at]), offsets))
    return offsets


def _offsets_workspace(indices: Sequence[Spec]) -> int:
    count = prod(broadcast(*[index.shape for index in indices]))
    return 8 * count + max(map(reductions.whole_workspace, indices))


def _origins(x: GpuArray, axes: range, chosen: Shape) -> GpuArray:
    """`x`, with `axes` replaced by axes of shape `chosen`, along which it stays at index 0."""
    before, after = slice(axes.start), slice(axes.stop, None)
    strides = x.strides[before] + (0,) * len(chosen) + x.strides[after]
    return x.part(x.shape[before] + chosen + x.shape[after], strides)


def _leading(x: GpuArray, more: int) -> GpuArray:
    """`x`, followed by axes of length 1."""
    return x.reshaped(*x.shape, *[1] * more)


def _take(gpu: Gpu, bound: Bound) -> Kernel:
    first, dtype = bound.params["axis"], bound.result
    axes = range(first, first + len(bound.inputs) - 1)
    body = Body.of("a2 = *shifted(a0, a1);", (dtype, INT64, dtype), addresses=[0], writes=[2])

    def run(x: GpuArray, *arrays: Any) -> None:
        offsets = _offsets(gpu, x, arrays[:-1], first)
        spread = _leading(offsets, len(x.shape) - axes.stop)
        maps.run(gpu, body, (_origins(x, axes, offsets.shape), spread, arrays[-1]))

    workspace = _offsets_workspace(bound.inputs[1:])
    return Kernel(run, lambda *operands: workspace)


def _put(gpu: Gpu, bound: Bound) -> Kernel:
    first, combine, dtype = bound.params["axis"], bound.params["combine"], bound.result
    (given, *indices), (spec,) = bound.inputs, bound.outputs
    axes, selection = range(first, first + len(indices)), selected_shape(spec, indices, first)
    count, after = prod(broadcast(*[x.shape for x in indices])), len(spec.shape) - axes.stop
    # Where an index repeats, the last value wins and floats add up in order. That takes a sort.
    atomic = combine == "add" and dtype.kind in "iu" and dtype.itemsize >= 4
    any_order = atomic or count <= 1 or (not combine and given.size == 1)

    def run(values: Operand, *arrays: Any) -> None:
        target: GpuArray = arrays[-1]
        offsets = _offsets(gpu, target, arrays[:-1], first)
        if any_order:
            body = _put_unordered(values.dtype, dtype, "atomic" if atomic else combine)
            origins = _origins(target, axes, offsets.shape)
            maps.run(gpu, body, (values, _leading(offsets, after), origins))
            return
        origins = _origins(target, axes, (count,))
        rows = converted(gpu, values, Spec(selection, dtype)).reshaped(*origins.shape)
        ranked, order = sorting.rank(gpu, offsets.reshaped(count))
        arguments: tuple[Operand, ...] = (
            _origins(rows, range(first, first + 1), (count,)),
            _leading(ranked, after),
            _leading(order, after),
            ranked.part((), ()),
            *int64s(count, rows.strides[first]),
            origins,
        )
        maps.run(gpu, _put_in_order(dtype, combine), arguments)

    workspace = _offsets_workspace(indices)
    if not any_order:
        workspace += Spec(selection, dtype).nbytes + sorting.workspace(Spec((count,), INT64))
    return Kernel(run, lambda *operands: workspace)


def _joined(dtype: DType, combine: str | None, value: str) -> str:
    """The statement that writes a value to `*place`."""
    value = f"cast<{name_of(dtype)}>({value})"
    if combine == "atomic":
        unsigned = f"uint{8 * dtype.itemsize}"
        return f"atomicAdd(({unsigned}*)place, {unsigned}({value}));"
    if combine:
        value = f"cast<{name_of(dtype)}>(op::{combine}(widen(*place), widen({value})))"
    return f"*place = {value};"


@cache
def _put_unordered(given: DType, dtype: DType, combine: str | None) -> Body:
    code = f"const auto place = shifted(a2, a1);\n  {_joined(dtype, combine, 'a0')}"
    return Body.of(code, (given, INT64, dtype), addresses=[2])


@cache
def _put_in_order(dtype: DType, combine: str | None) -> Body:
    # a1 and a2 point into the sorted offsets and their order. Of the equal offsets, one thread
    # writes: the last, or the first, which then goes through them all.
    write = _joined(dtype, combine, "*shifted(a0, a2[k] * a5)")
    writer = "a1 == a3 || a1[-1] != *a1" if combine else "left == 1 || a1[1] != *a1"
    code = f"""const int64 left = a4 - (a1 - a3);
  const auto place = shifted(a6, *a1);
  if ({writer}) for (int64 k = 0; k < left && a1[k] == *a1; ++k) {write}"""
    return Body.of(code, (dtype, *[INT64] * 5, dtype), addresses=[0, 1, 2, 3, 6])


def _flatnonzero(gpu: Gpu, bound: Bound) -> Kernel:
    (given,), (result,) = bound.inputs, bound.outputs
    counted = Spec((given.size,), INT64)
    body = Body.of("if (a0) a2[a1 - 1] = i;", (BOOL, INT64, INT64), addresses=[2])

    def run(x: Operand, out: GpuArray) -> None:
        mask = converted(gpu, x, Spec(given.shape, BOOL)).reshaped(given.size)
        counts = converted(gpu, mask, counted)
        scans.accumulate(gpu, "add", counts, 0)
        check_count(value_of(gpu, counts.part((), (), counted.nbytes - 8)), result.size)
        maps.run(gpu, body, (mask, counts, out.part(counted.shape, (0,))))

    return Kernel(run, lambda x: given.size + counted.nbytes + scans.workspace(counted, 0))


def _require(gpu: Gpu, bound: Bound) -> Kernel:
    def run(holds: Operand, out: GpuArray) -> None:
        check_condition(bound, value_of(gpu, holds) if isinstance(holds, GpuArray) else holds)
        convert(gpu, holds, out)

    return Kernel(run)


def _searchsorted(gpu: Gpu, bound: Bound) -> Kernel:
    (keys, sought), loop = bound.inputs, name_of(bound.loop[0])
    left = bound.params["side"] == "left"
    onward = "op::sorts_before(key, sought)" if left else "!op::sorts_before(sought, key)"
    code = f"""const auto sought = widen(cast<{loop}>(a1));
  a4 = 0;
  for (int64 end = a2; a4 < end;) {{
    const int64 middle = a4 + (end - a4) / 2;
    const auto key = widen(cast<{loop}>(*shifted(a0, middle * a3)));
    if ({onward}) a4 = middle + 1;
    else end = middle;
  }}"""
    body = Body.of(code, (keys.dtype, sought.dtype, *[INT64] * 3), addresses=[0], writes=[4])
    return Kernel(
        lambda x1, x2, out: maps.run(
            gpu, body, (x1.part((), ()), x2, *int64s(*x1.shape, *x1.strides), out)
        )
    )


FACTORIES: dict[str, Callable[[Gpu, Bound], Kernel]] = {
    "take": _take,
    "put": _put,
    "flatnonzero": _flatnonzero,
    "require": _require,
    "searchsorted": _searchsorted,
}
