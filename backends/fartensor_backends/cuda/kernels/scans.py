"""Running totals and extremes.

Totals of floats are taken in parts, and a part can overflow or vanish where NumPy's total would
not. A lane in which that might happen is marked, and is then done again in NumPy's order.
"""

from functools import cache

import numpy as np

from fartensor_backends._order import depends_on_order
from fartensor_backends.cuda import sweeps
from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.compiler import headers
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import running
from fartensor_backends.cuda.sweeps import Sweep
from fartensor_backends.cuda.teams import ITEMS, teams_along
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import BOOL, DType, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.sequences import SCANS
from fartensor_protos.spec import Spec

_RISKS = {
    "add": "running::is_vast(cast<State>(cast<Result>(x)), teams.length)",
    "multiply": "!running::is_moderate(total)",
}


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    (result,), axis, combine = bound.outputs, bound.params["axis"], SCANS[bound.op.name]
    teams, is_risky = teams_along(result.shape, axis), depends_on_order(bound)
    sweep = _sweep(combine, result.dtype, is_risky)
    marks = Spec(result.shape[:axis] + result.shape[axis + 1 :], BOOL)

    def run(x: GpuArray, out: GpuArray) -> None:
        if not is_risky:
            sweeps.run(gpu, sweep, teams, (x, out), axis)
        elif teams.length <= ITEMS:  # One thread takes them in order.
            sweeps.run(gpu, sweep, teams, (x, out), axis, [np.zeros((), np.int64)])
        else:
            marked = gpu.zeros(marks)
            sweeps.run(gpu, sweep, teams, (x, out), axis, [marked])
            running.redo(gpu, combine, marked, x, out, axis)

    nbytes = sweeps.workspace(sweep, teams)
    if is_risky:
        nbytes += marks.nbytes + running.workspace(combine, teams.lanes, teams.length, result)
    return Kernel(run, lambda x: nbytes)


@cache
def _sweep(combine: str, result: DType, is_risky: bool) -> Sweep:
    total = widened(result)
    sweep = Sweep(
        name_of(total),
        total.itemsize,
        "cast<State>(cast<Result>(x))",
        f"op::{combine}(a, b)",
        "result = cast<Result>(total);",
        fills=True,
    )
    if not is_risky:
        return sweep
    return sweep._replace(
        leave=f"{sweep.leave} if (marks && {_RISKS[combine]}) marks[seat.lane] = true;",
        parameters=", bool* marks",
        header=headers("running"),
    )
