"""The kernel that computes terms, folds them along some axes, and finishes each result.

It is one launch. Where a lane is cut into parts, the block that is done last joins them. The order
depends only on the shape and the strides of what is folded, so fusion does not change a result.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import Operand, index_type, struct_of
from fartensor_backends.cuda.compiler import headers
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.maps import Body, Layouts
from fartensor_backends.cuda.teams import ITEMS, Teams, teams_for
from fartensor_protos.dtypes import INT8, DType, name_of
from fartensor_protos.spec import Shape, Spec, Strides, broadcast_strides, merge_axes

# A thread adds up so many terms apart from the rest, which keeps a long sum accurate.
_RUN = 32
# The kernel's own parameters take as much room as those of this many arrays.
_OWN_PARAMETERS = 6


class Fold(NamedTuple):
    """A reduction in C++."""

    loop: DType
    identity: complex
    """The term that changes nothing."""
    state: str
    """The type of a partial result."""
    state_bytes: int
    enter: str
    """A state, from the term `x` in the dtype `loop`, and its `index` among those folded."""
    combine: str
    """The op that makes one state of two."""
    leave: str = "total"
    """The result, from the state `total` and the argument `divisor`."""
    is_indexed: bool = False


class Folding(NamedTuple):
    """The first variable of each body is no argument: `terms` sets it, and `finish` is given it."""

    fold: Fold
    shape: Shape
    axes: tuple[int, ...]
    terms: Body
    finish: Body
    """What it writes has the result's shape, with or without the axes."""
    divisor: float = 1

    def fits(self) -> bool:
        besides = len(self.finish.dtypes) + _OWN_PARAMETERS
        return maps.fits(self.terms, len(self.shape) + 1, besides)

    def workspace(self) -> int:
        lanes = prod([n for axis, n in enumerate(self.shape) if axis not in self.axes])
        length = prod([self.shape[axis] for axis in self.axes])
        totals = max(teams_for(lanes, length, along=x).totals for x in (True, False))
        return totals * max(self.fold.state_bytes, 4)

    def run(
        self, gpu: Gpu, lead: Strides, operands: Sequence[Operand], results: Sequence[Operand]
    ) -> None:
        """`lead` are the strides by which the terms are taken to lie."""
        plan = _plan(self, lead, maps.layouts_of(operands), maps.layouts_of(results))
        source, teams, constants = plan
        stream = gpu.stream
        stream.enter()
        totals = stream.arrivals
        if teams.totals:
            totals = gpu.allocate(Spec((teams.totals * max(self.fold.state_bytes, 4),), INT8))
        gpu.launch(source, teams.blocks, (*constants, totals, stream.arrivals, *operands, *results))


@lru_cache(maxsize=4096)
def _plan(
    folding: Folding, lead: Strides, operands: Layouts, results: Layouts
) -> tuple[str, Teams, tuple[NDArray[Any], ...]]:
    fold, shape, axes, terms, finish, divisor = folding
    by_memory = sorted(range(len(shape)), key=lambda axis: -abs(lead[axis]))
    kept_axes = [axis for axis in by_memory if axis not in axes]
    folded_axes = sorted(axes) if fold.is_indexed else [x for x in by_memory if x in axes]
    closest = next((axis for axis in reversed(by_memory) if lead[axis]), None)

    before, after = maps.access_of(terms, operands, 1), maps.access_of(finish, results, 1)
    read = [broadcast_strides(x[1], shape) for x in maps.strided(operands, before)]
    result_shape = next(x[0] for at, x in enumerate(results, 1) if x and at in finish.writes)
    written = [list(broadcast_strides(x[1], result_shape)) for x in maps.strided(results, after)]
    for axis in sorted(axes) if len(result_shape) < len(shape) else ():
        for strides in written:
            strides.insert(axis, 0)
    kept, kept_strides = merge_axes(shape, [*read, *map(tuple, written)], kept_axes)
    folded, folded_strides = merge_axes(shape, read or [(0,) * len(shape)], folded_axes)

    teams = teams_for(prod(kept), prod(folded), along=closest is None or closest in axes)
    index = index_type(max(teams.lanes, teams.length))
    source = _source(fold, terms, f"-{before}", finish, f"-{after}", len(kept), len(folded), index)
    geometry = struct_of(teams, kept, *kept_strides, folded, *folded_strides)
    return source, teams, (geometry, np.array(fold.identity, fold.loop), np.array(float(divisor)))


@lru_cache(maxsize=1024)
def _source(
    fold: Fold,
    terms: Body,
    before: str,
    finish: Body,
    after: str,
    kept: int,
    folded: int,
    index: str,
) -> str:
    read, written = maps.arrays_in(before), maps.arrays_in(after)
    rows = "".join(
        f"const auto row{at} = shifted(p{at}, row.offset(g.kept_strides[{n}])); "
        for n, at in enumerate(read)
    )
    places = {
        at: f"*shifted(row{at}, at.offset(g.folded_strides[{n}]))" for n, at in enumerate(read)
    }
    ends = {
        at: f"*shifted(q{at}, row.offset(g.kept_strides[{n}]))"
        for n, at in enumerate(written, len(read))
    }
    batch = maps.batch_size(terms, before, ITEMS)
    taking = maps.batch(
        terms,
        before,
        places,
        batch,
        "const Index i = first + (k << seat.bits); if (i >= end) break; "
        f"[[maybe_unused]] const Position<{folded}, Index> at(g.folded, i);",
        f"recent = combine(recent, enter(cast<{name_of(fold.loop)}>(a0), i));",
    )
    value = f"cast<{name_of(finish.dtypes[0])}>({fold.leave})"
    return f"""{headers("block")}
{maps.element_function(terms)}
{maps.element_function(finish, "finish")}
using Index = {index};
using State = {fold.state};
static_assert(sizeof(State) == {fold.state_bytes});

struct Geometry {{
  block::Teams teams;
  int64 kept[{kept}], kept_strides[{len(read) + len(written)}][{kept}];
  int64 folded[{folded}], folded_strides[{max(len(read), 1)}][{folded}];
}};

inline State enter({name_of(fold.loop)} x, int64 index) {{ return {fold.enter}; }}

extern "C" __global__ void __launch_bounds__(block::THREADS) kernel(
    const Geometry g, const {name_of(fold.loop)} identity, const double divisor,
    block::Words<State>* totals, uint32* arrivals,
    {", ".join([*maps.parameters(terms, before), *maps.parameters(finish, after, "q")])}) {{
  const auto combine = [](State a, State b) {{ return op::{fold.combine}(a, b); }};
  const block::Seat seat(g.teams);
  const Position<{kept}, Index> row(g.kept, seat.lane);
  {rows}
  const State nothing = enter(identity, g.teams.length);
  State total = nothing, recent = nothing;
  const Index end = seat.end;
  int taken = 0;
#pragma unroll 1
  for (Index first = seat.begin + seat.rank; first < end; first += {batch} << seat.bits) {{
    {taking}
    if ((taken += {batch}) == {_RUN}) total = combine(total, recent), recent = nothing, taken = 0;
  }}
  total = block::fold(seat, combine(total, recent), combine);

  const bool leads = seat.has_lane && !seat.rank;
  if (seat.parts > 1) {{
    totals += seat.lane * seat.parts;
    if (leads) totals[seat.part] = block::Words<State>::of(total);
    if (!block::is_last(arrivals + seat.group, seat.parts)) return;
    total = nothing;
    for (uint32 part = seat.rank; seat.has_lane && part < seat.parts; part += 1 << seat.bits) {{
      total = combine(total, block::fresh<State>(totals + part));
    }}
    total = block::fold(seat, total, combine);
  }}
  if (!leads) return;
  const int64 i = seat.lane;
  {maps.visit(finish, after, ends | {0: value}, "finish", "q")}
}}
"""
