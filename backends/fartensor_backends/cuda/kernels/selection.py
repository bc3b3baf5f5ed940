"""The kernels that pick elements by index, and those that find indices or check a condition."""

from collections.abc import Callable
from typing import Any

from fartensor_backends.cuda import maps, sweeps
from fartensor_backends.cuda.arrays import GpuArray, Operand, int64s
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import indices, scatter
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import converted
from fartensor_backends.cuda.sweeps import Sweep
from fartensor_backends.cuda.teams import teams_for
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import BOOL, INT64, UINT64, name_of
from fartensor_protos.ops import Bound
from fartensor_protos.ops.arguments import broadcast
from fartensor_protos.ops.conditions import check_condition
from fartensor_protos.ops.selection import check_count
from fartensor_protos.spec import Spec

CHECKING = frozenset({"take", "put", "flatnonzero", "require"})
"""The ops whose kernels leave a verdict on the device."""

_LISTING = Sweep(
    "int64",
    INT64.itemsize,
    "cast<bool>(x)",
    "a + b",
    """if (cast<bool>(x) && total <= expected) to[total - 1] = index;
        if (index + 1 == teams.length && total != expected) fail(verdicts, check, 0, total);""",
    parameters=", const int64 expected, uint64* verdicts, const int64 check",
)
_REQUIRING = Body.of(
    "a3 = true; if (!a0) fail(a1, a2, 0, 0);",
    (BOOL, UINT64, INT64, BOOL),
    addresses=[1],
    writes=[3],
)


def _take(gpu: Gpu, bound: Bound) -> Kernel:
    first, (given, *chosen) = bound.params["axis"], bound.inputs
    axes, shape = range(first, first + len(chosen)), broadcast(*[x.shape for x in chosen])

    def run(x: GpuArray, *arrays: Any) -> None:
        located = indices.indices_of(x, arrays[:-1], first)
        ends, after = [indices.origins(x, axes, shape), arrays[-1]], len(given.shape) - axes.stop
        with gpu.stream.checks.checking(indices.explaining(located)) as check:
            indices.locate(gpu, check, located, "*shifted(a0, place)", ends, after=after)

    nbytes = indices.workspace(chosen)
    return Kernel(run, lambda *operands: nbytes)


def _flatnonzero(gpu: Gpu, bound: Bound) -> Kernel:
    (given,), (result,) = bound.inputs, bound.outputs
    teams = teams_for(1, given.size, along=True)

    def is_flat(x: Operand) -> bool:
        return isinstance(x, GpuArray) and x.is_contiguous

    def run(x: Any, out: GpuArray) -> None:
        mask = (x if is_flat(x) else converted(gpu, x, Spec(given.shape, BOOL))).reshaped(
            given.size
        )
        with gpu.stream.checks.checking(lambda words: check_count(words[0], result.size)) as check:
            more: list[Operand] = [*int64s(result.size), check.verdicts, check.number]
            sweeps.run(gpu, _LISTING, teams, (mask, out), 0, more)

    nbytes = sweeps.workspace(_LISTING, teams)
    return Kernel(run, lambda x: nbytes + given.size * (not is_flat(x)))


def _require(gpu: Gpu, bound: Bound) -> Kernel:
    def run(holds: Operand, out: GpuArray) -> None:
        with gpu.stream.checks.checking(lambda words: check_condition(bound, False)) as check:
            maps.run(gpu, _REQUIRING, (holds, check.verdicts, check.number, out))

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
    "put": scatter.prepare,
    "flatnonzero": _flatnonzero,
    "require": _require,
    "searchsorted": _searchsorted,
}
