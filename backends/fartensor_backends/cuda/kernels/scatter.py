"""`put`. Where an index repeats, the last value wins, and floats add up the same on every run."""

from functools import cache
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand, int64s
from fartensor_backends.cuda.checks import Check
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import indices, sorting
from fartensor_backends.cuda.kernels.indices import leading, origins
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import row_major
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import DTYPES, INT64, UINT64, DType, kind, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.arguments import broadcast
from fartensor_protos.ops.selection import selected_shape
from fartensor_protos.spec import Spec

_TURN = DTYPES["uint32"]
# A table with the last turn for each place is quicker than a sort, if it is not much longer.
_TABLE_FACTOR = 64
# So many values for one place are joined by a thread of their own, and so are as many of those.
_CHUNK = 256
_LEVELS = 2


class _Target(NamedTuple):
    """A `key` stands for the place that lies `key * unit` bytes from the lowest."""

    array: GpuArray
    axes: range
    unit: int
    lowest: int
    places: int

    @classmethod
    def of(cls, array: GpuArray, axes: range) -> "_Target":
        reach = [max(array.shape[at] - 1, 0) * array.strides[at] for at in axes]
        unit = gcd(*[array.strides[at] for at in axes]) or 1
        lowest = sum([x for x in reach if x < 0])
        return cls(array, axes, unit, lowest, sum(map(abs, reach)) // unit + 1)

    def arguments(self, check: Check, keys: GpuArray) -> tuple[Operand, ...]:
        """The first ones of each body that writes."""
        return check.verdicts, check.guard, self.spread(keys), *int64s(self.unit)

    def spread(self, x: GpuArray) -> Operand:
        return leading(x, len(self.array.shape) - self.axes.stop)

    def origins(self, keys: GpuArray) -> GpuArray:
        return origins(self.array, self.axes, keys.shape, self.lowest)


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    first, combine, dtype = bound.params["axis"], bound.params["combine"], bound.result
    (given, *chosen), (spec,) = bound.inputs, bound.outputs
    axes, shape = range(first, first + len(chosen)), broadcast(*[x.shape for x in chosen])
    count, selection = prod(shape), Spec(selected_shape(spec, chosen, first), dtype)
    atomic = combine == "add" and dtype.kind in "iu" and dtype.itemsize >= 4
    any_order = atomic or count <= 1 or (not combine and given.size == 1)
    has_table = not (any_order or combine) and count < 1 << 32
    table = min(_TABLE_FACTOR * count, prod(spec.shape[first : axes.stop])) * has_table

    def run(values: Operand, *arrays: Any) -> None:
        target = _Target.of(arrays[-1], axes)
        located = indices.indices_of(target.array, arrays[:-1], first, target.unit)
        narrowest = np.promote_types(np.min_scalar_type(target.places), np.uint16)
        with gpu.stream.checks.checking(indices.explaining(located)) as check:
            if not count:
                for index in located:  # One that is not empty can still be out of range.
                    unused = gpu.allocate(Spec(index.values.shape, INT64))
                    indices.locate(gpu, check, [index], "place", [unused])
                return
            keys = gpu.allocate(Spec(shape, narrowest))
            start = -target.lowest // target.unit
            indices.locate(gpu, check, located, "place", [keys], start=start)
            if any_order:
                body = _writing(keys.dtype, values.dtype, dtype, "atomic" if atomic else combine)
                maps.run(gpu, body, (*target.arguments(check, keys), values, target.origins(keys)))
            elif target.places <= table:
                _write_winners(gpu, check, target, keys, values)
            else:
                rows = row_major(gpu, values, selection)
                _write_in_order(gpu, check, target, keys.reshaped(count), rows, combine)

    nbytes = indices.workspace(chosen) + INT64.itemsize * (count or max(x.size for x in chosen))
    if not any_order:
        in_order = 2 * selection.nbytes + sorting.rank_workspace(Spec((count,), INT64))
        nbytes += max(in_order, table * _TURN.itemsize)
    return Kernel(run, lambda *operands: nbytes)


def _write_winners(
    gpu: Gpu, check: Check, target: _Target, keys: GpuArray, values: Operand
) -> None:
    table = gpu.allocate(Spec((target.places,), _TURN))
    turns = table.part(keys.shape, (0,) * len(keys.shape))
    for statement in ("a0[*a1] = 0;", "atomicMax(a0 + *a1, uint32(i));"):
        maps.run(gpu, Body.of(statement, (_TURN, keys.dtype), addresses=[0, 1]), (turns, keys))
    body = _writing(keys.dtype, values.dtype, target.array.dtype, None, by_turns=True)
    firsts = keys.part((), ()), table.part((), ())
    maps.run(gpu, body, (*target.arguments(check, keys), values, *firsts, target.origins(keys)))


def _write_in_order(
    gpu: Gpu, check: Check, target: _Target, keys: GpuArray, rows: GpuArray, combine: str | None
) -> None:
    """Sort the keys, so that one thread can write all the values for a place."""
    (count,), axis, dtype = keys.shape, target.axes.start, rows.dtype
    ranked, order = sorting.rank(gpu, keys)
    before, after = rows.shape[:axis], target.array.shape[target.axes.stop :]
    levels = [rows.reshaped(*before, count, *after)]
    # A product of floats depends on their order by more than rounding.
    is_chunked = combine and not (combine == "multiply" and kind(dtype) in "fc")
    while is_chunked and len(levels) <= _LEVELS and count >= _CHUNK ** len(levels):
        size = _CHUNK ** len(levels)
        totals = gpu.allocate(Spec((*before, count // size, *after), widened(dtype)))
        starts = ranked.part((count // size,), (size * keys.dtype.itemsize,))
        arguments = (
            target.spread(starts),
            *[x.part((), ()) for x in (ranked, order)],
            *_firsts(levels[-1], axis),
            totals,
        )
        maps.run(gpu, _chunking(keys.dtype, levels[-1].dtype, combine, len(levels)), arguments)
        levels.append(totals)
    arguments = (
        *target.arguments(check, ranked),
        *[x.part((), ()) for x in (ranked, order)],
        *int64s(count),
        *[x for level in levels for x in _firsts(level, axis)],
        target.origins(ranked),
    )
    maps.run(gpu, _writing_in_order(keys.dtype, dtype, combine, len(levels) - 1), arguments)


def _firsts(x: GpuArray, axis: int) -> tuple[Operand, Operand]:
    """The first element of each lane, and their step."""
    return origins(x, range(axis, axis + 1), (1,)), np.array(x.strides[axis], np.int64)


def _joined(dtype: DType, combine: str | None, total: str, value: str) -> str:
    if combine:
        value = f"op::{combine}(widen({total}), widen({value}))"
    return f"{total} = cast<{name_of(dtype)}>({value});"


def _guarded(code: str, key: DType, dtypes: list[DType], addresses: list[int]) -> Body:
    """`a2` points to a key, and `place` to its place. `dtypes` are those from `a4` on."""
    last = 3 + len(dtypes)
    code = (
        f"if (*a0 & a1) return;\n  const auto place = shifted(a{last}, int64(*a2) * a3);\n  {code}"
    )
    return Body.of(code, (UINT64, UINT64, key, INT64, *dtypes), addresses=[0, 2, *addresses, last])


@cache
def _writing(
    key: DType, given: DType, dtype: DType, combine: str | None, by_turns: bool = False
) -> Body:
    value, unsigned = f"cast<{name_of(dtype)}>(a4)", f"uint{8 * dtype.itemsize}"
    code = _joined(dtype, combine, "*place", value)
    if combine == "atomic":
        code = f"atomicAdd(({unsigned}*)place, {unsigned}({value}));"
    if by_turns:
        return _guarded(f"if (a6[*a2] == a2 - a5) {code}", key, [given, key, _TURN, dtype], [5, 6])
    return _guarded(code, key, [given, dtype], [])


@cache
def _chunking(key: DType, given: DType, combine: str, level: int) -> Body:
    """The total of the chunk whose keys begin at `a0`, if they are all the same."""
    position, size = "a2[first + k]" if level == 1 else "first + k", _CHUNK**level
    code = f"""const int64 first = (a0 - a1) / {size // _CHUNK};
  const auto read = [&](int k) {{ return widen(*shifted(a3, ({position}) * a4)); }};
  a5 = read(0);
  if (a0[{size - 1}] != *a0) return;
#pragma unroll 8
  for (int k = 1; k < {_CHUNK}; ++k) a5 = op::{combine}(a5, read(k));"""
    dtypes = (key, key, INT64, given, INT64, widened(given))
    return Body.of(code, dtypes, addresses=[0, 1, 2, 3], writes=[5])


@cache
def _writing_in_order(key: DType, dtype: DType, combine: str | None, levels: int) -> Body:
    """`a4` has the sorted keys, `a5` their turns, and `a6` their number. Then come the levels.

    Of the equal keys, the last one's thread writes; or the first one's, which goes through all.
    """
    leaps = ""
    for level in range(levels, 0, -1):
        size, at = _CHUNK**level, 7 + 2 * level
        # A sum that is not finite may have overflowed where NumPy's would not.
        leaps += f"""if (k % {size} == 0 && k + {size} <= a6 && a4[k + {size - 1}] == *a2) {{
      const auto chunk = *shifted(a{at}, k / {size} * a{at + 1});
      if (op::isfinite(chunk)) {{
        total = op::{combine}(total, chunk), k += {size - 1};
        continue;
      }}
    }}
    """
    writer = "!first || a2[-1] != *a2" if combine else "first + 1 == a6 || a2[1] != *a2"
    joining = _joined(widened(dtype), combine, "total", "*shifted(a7, a5[k] * a8)")
    code = f"""const int64 first = a2 - a4;
  if (!({writer})) return;
  auto total = widen(*place);
  for (int64 k = first; k < a6 && a4[k] == *a2; ++k) {{
    {leaps}{joining}
  }}
  *place = cast<{name_of(dtype)}>(total);"""
    dtypes = [key, INT64, INT64, dtype, INT64, *[widened(dtype), INT64] * levels, dtype]
    return _guarded(code, key, dtypes, [4, 5, *range(7, 8 + 2 * levels, 2)])
