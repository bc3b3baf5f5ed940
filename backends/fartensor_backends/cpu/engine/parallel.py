"""Large ops that are not elementwise, on all the workers, and in parts that end soon.

Most are cut along an axis on which their parts do not depend on each other. A part runs the op's
ordinary kernel, so the result has the same bits.
"""

import platform
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil, log2, prod
from typing import NamedTuple

import numpy as np

from fartensor_backends._fused import Instruction, Program, Reduction
from fartensor_backends.cpu import kernels
from fartensor_backends.cpu.engine import costs, draws, lanes
from fartensor_backends.cpu.engine.folding import can_fold
from fartensor_backends.cpu.engine.fused import Engine
from fartensor_backends.cpu.host.workers import Workers
from fartensor_backends.cpu.kernels import creation, sorting
from fartensor_backends.cpu.kernels.selection import is_tally
from fartensor_backends.cpu.kernels.table import Array
from fartensor_backends.interface import Kernel
from fartensor_protos import ops
from fartensor_protos.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64
from fartensor_protos.ops import Bound
from fartensor_protos.ops.reductions import CHOICES, TOTALS
from fartensor_protos.ops.sequences import SCANS, SORTS, TRANSFORMS
from fartensor_protos.spec import Shape, Spec

# In the nanoseconds of `costs`.
_PER_MULTIPLIED_BYTE = 0.005
_PER_MATRIX = 100
_WITHOUT_BLAS = 20
# NumPy keeps the GIL through a product of up to 500 elements, so its parts must be larger.
_HOLDS_THE_GIL = 2048
_PER_SORTED_ELEMENT = 5
_PER_SEARCH_STEP = 1
_PER_REDUCED_ELEMENT = 4  # Of a half, or of whatever else cannot be folded.

_RAMPS = {"arange": creation.arange, "linspace": creation.linspace}
_SORTERS = {"sort": sorting.sorter, "argsort": sorting.argsorter}
# Elsewhere NumPy partitions with no vector instructions, which takes about as long as its sort.
_HALVING_PAYS = platform.machine().lower() in ("x86_64", "amd64")


class _Cut(NamedTuple):
    axes: tuple[int | None, ...]
    """For each operand and output; None if every part needs all of it."""
    cost: float
    parts_per_thread: int = 4
    slices_itself: bool = False
    """The kernel heeds a cancel, however large its part is."""

    @property
    def slices(self) -> int:
        return 1 if self.slices_itself else ceil(self.cost / costs.PER_SLICE)


def prepare(bound: Bound, engine: Engine) -> Kernel | None:
    """None if the op is too small for threads, or cannot be shared out."""
    name = bound.op.name
    if name == "put" and is_tally(bound):
        return lanes.tally(bound, engine.workers)
    if name == "convolve":
        return lanes.convolution(bound, engine.workers)
    if name.startswith("random."):
        return draws.prepare(bound, engine.workers)
    if name == "flatnonzero":
        return lanes.positions(bound, engine.workers)
    if name in _RAMPS:
        return _ramp(bound, engine.workers)
    if not bound.inputs or bound.op.kind is not ops.Kind.KERNEL:
        return None
    if name in ("argmin", "argmax") and bound.outputs[0].size == 1:
        return lanes.position(bound, engine.workers)
    if name in ("any", "all") and (bound.inputs[0].dtype, bound.outputs[0].size) == (BOOL, 1):
        return None  # NumPy stops at the first element that decides it.
    if can_fold(bound) or name in ("var", "std"):
        if costs.threads_for(bound.inputs[0].size * costs.per_element(bound)) == 1:
            return None
        if can_fold(bound):
            return _fold(bound, engine)
        if bound.inputs[0].dtype == bound.result in (FLOAT32, FLOAT64):
            return _spread(bound, engine)
    if name in _SORTERS and _HALVING_PAYS:
        (spec,), axis = bound.inputs, bound.params["axis"]
        threads = min(costs.threads_for(spec.size * _PER_SORTED_ELEMENT), engine.workers.threads)
        if spec.size == spec.shape[axis] and threads > 1:
            return _SORTERS[name](bound, partial(lanes.sort, engine.workers, threads))
    return _cut_up(bound, engine.workers.threads, engine)


def _ramp(bound: Bound, workers: Workers) -> Kernel | None:
    threads = min(costs.threads_for(bound.outputs[0].nbytes * costs.PER_BYTE), workers.threads)
    if threads == 1:
        return None
    kernel = _RAMPS[bound.op.name](bound, partial(workers.each, threads=threads))
    return Kernel(kernel.run, lambda *x: threads * creation.PIECE_BYTES + _workspace(kernel, *x))


def _cut_up(bound: Bound, threads: int, engine: Engine) -> Kernel | None:
    if (cut := _cut(bound)) is None:
        return None
    threads = min(costs.threads_for(cut.cost), threads)
    return _in_parts(bound, cut, threads, engine) if threads > 1 or cut.slices > 1 else None


def _fold(bound: Bound, engine: Engine) -> Kernel:
    """A fused program that is nothing but its reduction."""
    program = Program(bound.inputs[0].shape, 2, (), (), Reduction(bound, 0, 1))
    kernel, out = engine.prepare(program), _stand_in(bound.outputs[0])
    return Kernel(kernel.run, lambda x: _workspace(kernel, x, out))


def _spread(bound: Bound, engine: Engine) -> Kernel:
    """Two passes, as in NumPy, but the deviations never exist in full."""
    (spec,), (result,), axes = bound.inputs, bound.outputs, bound.params["axis"]
    over = (("axis", axes), ("keepdims", True))
    average = ops.bind_named("mean", (spec,), over)
    (centre,) = average.outputs
    instructions = (
        Instruction(ops.bind_named("subtract", (spec, centre)), (0, 1), 3),
        Instruction(ops.bind_named("square", (spec,)), (3,), 3),
    )
    total = Reduction(ops.bind_named("sum", (spec,), over), 3, 2)
    first = _fold(average, engine)
    second = engine.prepare(Program(spec.shape, 3, (spec.dtype,), instructions, total))
    freedom = np.float64(max(spec.size // result.size - bound.params["correction"], 0))

    def run(x: Array, out: Array) -> None:
        means = np.empty(centre.shape, centre.dtype)
        first.run(x, means)
        second.run(x, means, out)
        np.true_divide(out, freedom, out=out, casting="unsafe")
        if bound.op.name == "std":
            np.sqrt(out, out)

    def workspace(x: Array) -> int:
        passes = _workspace(first, x), _workspace(second, x, _stand_in(centre), _stand_in(result))
        return centre.nbytes + max(passes)

    return Kernel(run, workspace)


def _cut(bound: Bound) -> _Cut | None:
    name, first, out = bound.op.name, bound.inputs[0], bound.outputs[0]
    if name == "matmul":
        return _cut_product(bound)
    if name.startswith("linalg."):
        return _cut_stack(bound)
    cost = max(first.nbytes, out.nbytes) * costs.PER_BYTE
    if name in TOTALS or name in CHOICES:
        kept = [axis for axis in range(len(first.shape)) if axis not in bound.params["axis"]]
        axis = _longest(first.shape, kept)
        # In a narrower part, NumPy may loop along another axis, and then rounds otherwise.
        is_exact = name in ("argmin", "argmax", "prod") and bound.result != FLOAT16
        cost = 4 * cost if is_exact else first.size * _PER_REDUCED_ELEMENT
        if axis is None or not (is_exact or cost > costs.PER_SLICE):
            return None
        keeps_axes = len(out.shape) == len(first.shape)
        return _Cut((axis, axis if keeps_axes else kept.index(axis)), cost)
    if name in TRANSFORMS or name in SCANS or name in SORTS:
        along = bound.params["axis"]
        axis = _longest(first.shape, [at for at in range(len(first.shape)) if at != along])
        factor = 4 if name in SCANS else 2 * log2(first.shape[along] + 1)
        return None if axis is None else _Cut((axis, axis), factor * cost)
    if name == "concat" and bound.params["axis"] is not None:
        axis = _longest(
            out.shape, [at for at in range(len(out.shape)) if at != bound.params["axis"]]
        )
        few = len(bound.inputs) <= 16
        return _Cut((axis,) * (len(bound.inputs) + 1), cost / 2) if few and axis == 0 else None
    if name == "searchsorted" and len(out.shape) and first.dtype == bound.loop[0]:
        return _Cut((None, 0, 0), out.size * log2(first.size + 2) * _PER_SEARCH_STEP, 2)
    if name == "take" and bound.params["axis"] > 0 and first.shape[0] > 1:
        return _Cut((0, *[None] * (len(bound.inputs) - 1), 0), 2 * out.nbytes * costs.PER_BYTE)
    if name == "take" and bound.params["axis"] == 0:
        shapes = [x.shape for x in bound.inputs[1:]]
        rank = max(map(len, shapes))
        first_axes = [0 if len(x) == rank and x[:1] > (1,) else None for x in shapes]
        cost = 4 * len(shapes) * out.nbytes * costs.PER_BYTE
        return _Cut((None, *first_axes, 0), cost) if 0 in first_axes else None
    return None


def _cut_product(bound: Bound) -> _Cut | None:
    """Along the batch, or else along the rows or the columns of the result."""
    a, b = (x.shape for x in bound.inputs)
    out = bound.outputs[0].shape
    if prod(out) < _HOLDS_THE_GIL:
        return None
    batch = len(out) - (len(a) > 1) - (len(b) > 1)
    multiplications = prod(out) * a[-1] * (1 if bound.result.kind in "fcV" else _WITHOUT_BLAS)
    cost = multiplications * bound.result.itemsize * _PER_MULTIPLIED_BYTE
    cost += sum(x.nbytes for x in (*bound.inputs, *bound.outputs)) * costs.PER_BYTE
    if (axis := _longest(out, range(batch))) is not None:
        places = [(axis - batch + len(shape) - 2, shape) for shape in (a, b)]
        axes = [at if at >= 0 and shape[at] > 1 else None for at, shape in places]
        return _Cut((*axes, axis), cost + _PER_MATRIX * prod(out[:batch]), slices_itself=True)
    rows, columns = a[-2] if len(a) > 1 else 1, b[-1] if len(b) > 1 else 1
    # BLAS packs the operand that is not cut once for each part, so there are few.
    if rows >= max(columns, 2):
        return _Cut((len(a) - 2, None, batch), cost, 1, True)
    return _Cut((None, len(b) - 1, len(out) - 1), cost, 1, True) if columns > 1 else None


def _cut_stack(bound: Bound) -> _Cut | None:
    """A factorisation of each of many matrices."""
    shape = bound.inputs[0].shape
    if len(shape) < 3 or any(x.shape[:1] != shape[:1] or len(x.shape) < 3 for x in bound.inputs):
        return None
    if len({len(x.shape) for x in bound.inputs}) > 1:
        return None
    each = 10 * _PER_MATRIX + prod(shape[-2:]) * min(shape[-2:])
    return _Cut(
        (0,) * len(bound.inputs + bound.outputs), each * prod(shape[:-2]), slices_itself=True
    )


def _longest(shape: Shape, axes: Sequence[int]) -> int | None:
    """The first of the axes that gives enough parts, or else the longest."""
    axis = max(axes, key=lambda axis: min(shape[axis], 64), default=None)
    return axis if axis is not None and shape[axis] > 1 else None


def _in_parts(bound: Bound, cut: _Cut, threads: int, engine: Engine) -> Kernel:
    specs, last = (*bound.inputs, *bound.outputs), cut.axes[-1]
    assert last is not None
    length = specs[-1].shape[last]
    step = -(-length // max(threads * cut.parts_per_thread if threads > 1 else 1, cut.slices))
    while step > 1 and length % step == 1:  # NumPy would take a last, lone lane in another order.
        step += 1
    parts = -(-length // step)
    threads = min(threads, parts)

    def kernel_for(count: int) -> Kernel:
        cut_specs = tuple(
            x if at is None else x._replace(shape=(*x.shape[:at], count, *x.shape[at + 1 :]))
            for x, at in zip(specs, cut.axes, strict=True)
        )
        given = len(bound.inputs)
        smaller = replace(bound, inputs=cut_specs[:given], outputs=cut_specs[given:])
        is_still_long = count == 1 < length < cut.slices
        return (_cut_up(smaller, 1, engine) if is_still_long else None) or kernels.prepare(smaller)

    whole, rest = kernel_for(step), kernel_for(length - (parts - 1) * step)

    def part(arrays: Sequence[Array], number: int) -> list[Array]:
        piece = slice(number * step, number * step + step)
        return [
            x if at is None else x[(*[slice(None)] * at, piece)]
            for x, at in zip(arrays, cut.axes, strict=False)
        ]

    def run(*arrays: Array) -> None:
        def run_part(number: int) -> None:
            (whole if number < parts - 1 else rest).run(*part(arrays, number))

        engine.workers.each(run_part, parts, threads)

    return Kernel(run, lambda *operands: threads * _workspace(whole, *part(operands, 0)))


def _workspace(kernel: Kernel, *arrays: Array) -> int:
    return kernel.workspace(*arrays) if kernel.workspace else 0


def _stand_in(spec: Spec) -> Array:
    """Enough of an array to work out a workspace, with no memory."""
    return np.broadcast_to(np.zeros((), spec.dtype), spec.shape)
