"""The kernel that carries a running total along each lane: its source, and its launches."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fartensor_backends.cuda.arrays import GpuArray, Operand, struct_of
from fartensor_backends.cuda.compiler import headers
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.teams import Teams, layout_of_lanes
from fartensor_protos.dtypes import INT8, DType, name_of
from fartensor_protos.spec import Spec


class Sweep(NamedTuple):
    """In C++. It also sees its lane's `seat`, and its lane `to` of the result."""

    state: str
    state_bytes: int
    enter: str
    """A state, from the element `x`."""
    combine: str
    """A state, from the earlier `a` and the later `b`."""
    leave: str
    """Statements on `x`, its `index`, and the `total` up to and with it."""
    fills: bool = False
    """Whether they set `result`, which is then stored at that index."""
    parameters: str = ""
    """Any more of the kernel's, each after a comma."""
    header: str = ""


def workspace(sweep: Sweep, teams: Teams) -> int:
    return teams.totals * sweep.state_bytes


def run(
    gpu: Gpu,
    sweep: Sweep,
    teams: Teams,
    arrays: tuple[GpuArray, GpuArray],
    axis: int,
    more: Sequence[Operand] = (),
) -> None:
    """From the first array to the second. It takes two launches if the lanes are cut."""
    types, layouts = zip(*[layout_of_lanes(x, axis) for x in arrays], strict=True)
    source = _source(sweep, *[x.dtype for x in arrays], *types)
    totals = gpu.allocate(Spec((workspace(sweep, teams),), INT8)) if teams.totals else arrays[1]
    arguments = (struct_of(teams), *layouts, *arrays, totals)
    for summing in (True, False) if teams.totals else (False,):
        gpu.launch(source, teams.blocks, (*arguments, np.array(summing), *more))


@lru_cache(maxsize=1024)
def _source(sweep: Sweep, element: DType, result: DType, source: str, target: str) -> str:
    return f"""{headers("block", "lanes")}{sweep.header}
using Element = {name_of(element)};
using Result = {name_of(result)};
using State = {sweep.state};
static_assert(sizeof(State) == {sweep.state_bytes});

extern "C" __global__ void __launch_bounds__(block::THREADS) kernel(
    const block::Teams teams, const {source} source, const {target} target,
    Element* given, Result* out, State* totals, const bool summing{sweep.parameters}) {{
  const block::Seat seat(teams);
  const auto to = target.lane(out, seat.lane);
  const auto leave = [&](const Element (&xs)[lanes::ITEMS], const State (&running)[lanes::ITEMS],
                         int64 first, int count) {{
    [[maybe_unused]] Result results[lanes::ITEMS];
#pragma unroll
    for (int k = 0; k < lanes::ITEMS; ++k) {{
      [[maybe_unused]] const Element x = xs[k];
      [[maybe_unused]] const int64 index = first + k;
      [[maybe_unused]] Result& result = results[k];
      const State total = running[k];
      if (k < count) {{ {sweep.leave} }}
    }}
    {"to.store(results, first, count);" * sweep.fills}
  }};
  lanes::sweep(
      seat, source.lane(given, seat.lane), totals, summing,
      [&](Element x) -> State {{ return {sweep.enter}; }},
      [](State a, State b) -> State {{ return {sweep.combine}; }}, leave);
}}
"""
