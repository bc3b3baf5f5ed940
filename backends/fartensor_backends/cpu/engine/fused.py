"""Runs a fused program tile by tile on all the workers, by NumPy's loops or as compiled code."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from math import inf, prod

from fartensor_backends._fused import Instruction, Program
from fartensor_backends.cancelling import check_cancelled
from fartensor_backends.cpu.engine import costs, tiling
from fartensor_backends.cpu.engine.blocked import Blocked, Compute
from fartensor_backends.cpu.engine.choice import Choice
from fartensor_backends.cpu.engine.folding import Fold
from fartensor_backends.cpu.engine.jit import Compiled, Compiler
from fartensor_backends.cpu.engine.tiling import Tiling
from fartensor_backends.cpu.host.workers import Workers
from fartensor_backends.cpu.kernels.table import Array
from fartensor_backends.interface import Kernel
from fartensor_protos import ops
from fartensor_protos.spec import (
    Shape,
    Spec,
    Strides,
    broadcast_strides,
    collapsed,
    contiguous,
    layout_of,
)

# Of the widest dtype. With smaller tiles the threads queue for the GIL, which each takes between
# two NumPy calls; with larger ones the temporaries leave the cache.
TILE_BYTES = 1 << 20
# A tile that is folded needs twice as much Python. But its totals need room, if they are many.
_FOLDED_TILES = 2
# Compiled code has no temporaries, so its tiles need only share out the work and let a cancel in.
_COMPILED_TILES = 4
_TILES_PER_THREAD = 2
# What takes less than this on several threads may take less still on one.
_BRIEF_SECONDS = 0.002


class Engine:
    """What all of a CPU's fused programs share."""

    def __init__(self, workers: Workers, compiler: Compiler | None) -> None:
        self.workers = workers
        self.compiler = compiler
        self._plans = lru_cache(maxsize=1024)(partial(Plan, self))

    def prepare(self, program: Program) -> Kernel:
        return Kernel(
            lambda *arguments: self.plan_for(program, arguments).run(arguments),
            lambda *arguments: self.plan_for(program, arguments).workspace,
        )

    def plan_for(self, program: Program, arguments: Sequence[Array]) -> "Plan":
        return self._plans(program, tuple([(x.shape, x.strides) for x in arguments]))


class Plan:
    """A program for arguments with certain strides. It learns which way of running is quickest."""

    def __init__(
        self, engine: Engine, program: Program, layouts: Sequence[tuple[Shape, Strides]]
    ) -> None:
        self._engine = engine
        shape, reduction = program.shape, program.reduction
        strides = [_strides(program, at, *layout) for at, layout in enumerate(layouts)]
        bounds = [step.bound for step in program.instructions]
        bounds += [reduction.bound] if reduction else []
        widest = max(dtype.itemsize for bound in bounds for dtype in (*bound.loop, bound.result))
        size, length = prod(shape), max(TILE_BYTES // widest, 1)
        cost = sum(map(costs.per_element, bounds))
        threads = self._threads = min(costs.threads_for(size * cost), engine.workers.threads)
        # Not by the threads that this host has, so that sums come out the same on every host.
        fine = min(length, max(int(costs.PER_CALL * len(bounds) / cost), 1))
        if reduction and reduction.bound.outputs[0].size <= fine:
            fine *= _FOLDED_TILES
        lead, total = _lead(program, strides), reduction and reduction.output
        self.tiling = tiling.cut(shape, strides, lead, fine, total)
        self._coarse, self._fold = self.tiling, None
        self._terms: int | None = None
        if reduction:
            self._fold = Fold(reduction.bound, self.tiling, reduction.output)
            if reduction.input < program.arguments:
                self._terms = reduction.input
            program = _gathered(program, self.tiling)
        else:
            shared = -(-size // (threads * _TILES_PER_THREAD)) if threads > 1 else size
            self._coarse = tiling.cut(shape, strides, lead, min(length * _COMPILED_TILES, shared))
        self._program = program
        self.blocked = Blocked(program)
        scratch = prod(self.tiling.extents) * self.blocked.bytes_per_element
        self.workspace = threads * scratch
        if self._fold:
            self.workspace += self._fold.workspace + threads * self._fold.tile_workspace
        self._choice: Choice[tuple[bool, int]] = Choice()

    @cached_property
    def compiled(self) -> Compiled | None:
        compiler = self._engine.compiler
        return compiler.entry(self._program, self._coarse) if compiler else None

    def run(self, arguments: Sequence[Array]) -> None:
        began, compiled = time.perf_counter(), self.compiled
        way = native, threads = self._choice.among(self._ways())
        if compiled and native:
            reduction = self._program.reduction
            start = compiled.bind(arguments, self._coarse, reduction and reduction.input)
        else:
            start = self.blocked.bind(arguments, self.tiling)
        self._run(start, self._coarse if native else self.tiling, threads, arguments)
        seconds = time.perf_counter() - began
        self._choice.took(way, seconds)
        if compiled and not native:
            compiled.heat(seconds)

    def _ways(self) -> list[tuple[bool, int]]:
        """Those worth trying: whether compiled, and on how many threads."""
        best, ready = self._choice.best, bool(self.compiled and self.compiled.ready)
        ways = [(ready, self._threads)]
        if self._threads > 1 and best.get(ways[0], inf) < _BRIEF_SECONDS:
            ways.append((ready, 1))
        if ready and (False, self._threads) in best:
            ways.append((False, self._threads))
        return ways

    def _run(
        self,
        start: Callable[[], Compute],
        tiles: Tiling,
        threads: int,
        arguments: Sequence[Array],
    ) -> None:
        fold, reduction = self._fold, self._program.reduction
        if fold and reduction:
            partials = fold.begin(arguments[reduction.output])

        def work(tasks: Iterator[int]) -> None:
            compute = start()
            for task in tasks:
                total = None
                for number in fold.tiles(task) if fold else (task,):
                    check_cancelled()
                    values = compute(tile := tiles.tile(number))
                    if fold and values is not None:
                        total = fold.add(total, values)
                if fold and total is not None:
                    fold.put(partials, task, tile, total)

        self._engine.workers.share(work, fold.tasks if fold else tiles.tiles, threads)
        if fold and reduction:
            terms = None if self._terms is None else arguments[self._terms]
            fold.finish(partials, arguments[reduction.output], terms)


def _strides(program: Program, at: int, shape: Shape, strides: Strides) -> Strides:
    """An argument's strides over the program's shape."""
    reduction = program.reduction
    if reduction and at == reduction.output:
        kept = collapsed(program.shape, reduction.bound.params["axis"])
        return contiguous(Spec(kept, reduction.bound.outputs[0].dtype)).strides
    return broadcast_strides(layout_of(shape, strides, 0).strides, program.shape)


def _lead(program: Program, strides: Sequence[Strides]) -> Strides:
    """The strides of what is written last, or else of an operand that is not broadcast."""
    written = [step.output for step in reversed(program.instructions)]
    total = program.reduction and program.reduction.output
    for at in (*written, *range(program.arguments)):
        if at < program.arguments and at != total:
            steps = strides[at]
            if all(step or length == 1 for step, length in zip(steps, program.shape, strict=True)):
                return steps
    return (0,) * len(program.shape)


def _gathered(program: Program, tiles: Tiling) -> Program:
    """NumPy folds along memory. Where rows are too short for that, it is given a turned copy."""
    reduction = program.reduction
    assert reduction is not None
    if reduction.input >= program.arguments or not tiles.against_memory:
        return program
    (spec,), slot = reduction.bound.inputs, program.arguments + len(program.temporaries)
    copy = Instruction(ops.bind_named("copy", (spec,)), (reduction.input,), slot)
    return program._replace(
        temporaries=(*program.temporaries, spec.dtype),
        instructions=(*program.instructions, copy),
        reduction=reduction._replace(input=slot),
    )
