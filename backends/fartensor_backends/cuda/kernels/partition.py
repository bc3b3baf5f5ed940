"""`partition` of long lanes: a search for the element's key, a byte at a time, and then a split."""

from functools import cache

from fartensor_backends.cuda import sweeps
from fartensor_backends.cuda.arrays import GpuArray, int64s, struct_of
from fartensor_backends.cuda.compiler import headers
from fartensor_backends.cuda.gpu import THREADS, Gpu
from fartensor_backends.cuda.kernels import sorting
from fartensor_backends.cuda.sweeps import Sweep
from fartensor_backends.cuda.teams import layout_of_lanes, teams_along
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import INT64, DType, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec

_SEARCH_WORDS = THREADS + 4


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    (given,), axis = bound.inputs, bound.params["axis"]
    length = given.shape[axis]
    kth, *others = {place % length for place in bound.params["kth"]}
    if others or given.dtype.kind == "c" or length <= sorting.capacity(given.dtype):
        return sorting.prepare(gpu, bound)
    searching = teams_along(given.shape, axis, whole_blocks=True)
    splitting, sweep = teams_along(given.shape, axis), _split(bound.op.name == "argpartition")
    room = Spec((searching.lanes, _SEARCH_WORDS), INT64)

    def run(x: GpuArray, out: GpuArray) -> None:
        searches, (form, layout) = gpu.zeros(room), layout_of_lanes(x, axis)
        arguments = struct_of(searching), layout, x, searches
        for byte in reversed(range(widened(x.dtype).itemsize)):
            source = _narrowing(x.dtype, form)
            gpu.launch(source, searching.blocks, (*arguments, *int64s(8 * byte, kth)))
        sweeps.run(gpu, sweep, splitting, (x, out), axis, [searches])

    nbytes = room.nbytes + sweeps.workspace(sweep, splitting)
    return Kernel(run, lambda x: nbytes)


@cache
def _narrowing(dtype: DType, layout: str) -> str:
    return f"""{headers("block", "lanes", "ordering")}
static_assert(sizeof(ordering::Search) == {8 * _SEARCH_WORDS});

extern "C" __global__ void __launch_bounds__(block::THREADS) kernel(
    const block::Teams teams, const {layout} layout, {name_of(dtype)}* x,
    ordering::Search* searches, const int64 shift, const int64 kth) {{
  const block::Seat seat(teams);
  ordering::narrow(seat, layout.lane(x, seat.lane), searches[seat.lane], shift, kth);
}}
"""


@cache
def _split(wants_order: bool) -> Sweep:
    """It counts the lower elements and the level ones. Each of the three kinds keeps its order."""
    leave = f"""const ordering::Search& found = searches[seat.lane];
        const Counts own = kind_of(x, found);
        const int64 higher = index - total.lower - total.level;
        to[own.lower   ? total.lower - 1
           : own.level ? found.lower + total.level - 1
                       : found.lower + found.level + higher] = {"index" if wants_order else "x"};"""
    header = f"""{headers("ordering")}
struct Counts {{ int64 lower, level; }};

template <class T> Counts kind_of(T x, const ordering::Search& found) {{
  const uint64 key = ordering::key_of(widen(x));
  return {{key < found.prefix, key == found.prefix}};
}}
"""
    enter, combine = "kind_of(x, searches[seat.lane])", "{a.lower + b.lower, a.level + b.level}"
    parameters = ", const ordering::Search* __restrict__ searches"
    return Sweep("Counts", 16, enter, combine, leave, parameters=parameters, header=header)
