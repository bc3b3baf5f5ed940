"""The work of a step. The server fixes every argument but the last, and each gives a new chunk."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_backends._fused import Program
from fartensor_backends.cluster.worker.engine import Engine, Memory
from fartensor_backends.cluster.worker.recipes import Inputs
from fartensor_protos.ops import Kind
from fartensor_protos.spec import Layout, Spec, contiguous


class Window(NamedTuple):
    """A view of the step's next chunk."""

    spec: Spec
    layout: Layout


Operand: TypeAlias = Window | NDArray[Any]
Results: TypeAlias = Memory | tuple[Memory, ...]


def arrays_of(operands: Iterable[Operand], inputs: Inputs) -> list[Any]:
    chunks = iter(inputs.chunks)
    return [inputs.engine.view(next(chunks), *x) if isinstance(x, Window) else x for x in operands]


def literal(data: bytes, inputs: Inputs) -> Memory:
    return inputs.engine.adopt(np.frombuffer(bytearray(data), np.uint8))


def pick(at: int, inputs: Inputs) -> Memory:
    """One of the results of work that has several."""
    return inputs.engine.adopt(inputs.chunks[0][at])


def patch(nbytes: int, places: Sequence[tuple[Window, Layout]], inputs: Inputs) -> Memory:
    """Copy a window of each chunk into one more chunk, if there is one, or else into zeros."""
    engine, chunks, spare = inputs
    if len(chunks) == len(places):
        covered = sum([window.spec.nbytes for window, _ in places]) == nbytes
        result = engine.new(nbytes, zeros=not covered)
    elif spare[-1]:
        result = chunks[-1]
    else:
        spec = Spec((nbytes,), np.dtype("uint8"))
        result = _copied(engine, engine.view(chunks[-1], spec), spec)
    for (window, layout), chunk in zip(places, chunks, strict=False):
        copy = engine.copier(window.spec).run
        copy(engine.view(chunk, *window), engine.view(result, window.spec, layout))
    return result


def launch(code: bytes, operands: Sequence[Operand], inputs: Inputs) -> Results:
    """Run an op. An update has its target as its first operand."""
    engine = inputs.engine
    bound, kernel = engine.kernel(code)
    assert kernel is not None
    arrays, first = arrays_of(operands, inputs), bound.outputs[0]
    results = []
    if bound.op.kind is Kind.UPDATE:
        target = arrays.pop(0)
        reused = _reusable(operands[:1], first, inputs)
        results.append(_copied(engine, target, first) if reused is None else reused)
    elif bound.op.kind is Kind.ELEMENTWISE:
        reused = _reusable(operands, first, inputs)
        results += [] if reused is None else [reused]
    results += [engine.new(spec.nbytes) for spec in bound.outputs[len(results) :]]
    if any(spec.size for spec in bound.outputs):
        kernel.run(*arrays, *map(engine.view, results, bound.outputs))
    return _results(results)


def launch_program(
    code: bytes, operands: Sequence[Operand], outputs: Sequence[Spec], inputs: Inputs
) -> Results:
    """Run a program whose arguments are the operands, which it only reads, and then the outputs."""
    engine = inputs.engine
    program, kernel = engine.kernel(code)
    results = [engine.new(spec.nbytes) for spec in outputs]
    arrays = [*arrays_of(operands, inputs), *map(engine.view, results, outputs)]
    if kernel is None:
        _run_unfused(engine, program, arrays)
    else:
        kernel.run(*arrays)
    return _results(results)


def _run_unfused(engine: Engine, program: Program, arguments: list[Any]) -> None:
    """For a program that is too large for one of a GPU's kernels."""
    slots = dict(enumerate(arguments))
    last_use = {slot: at for at, x in enumerate(program.instructions) for slot in x.inputs}
    for at, (bound, operands, output) in enumerate(program.instructions):
        if output not in slots:
            spec = Spec(program.shape, program.temporaries[output - program.arguments])
            slots[output] = engine.backend.allocate(spec)
        engine.backend.prepare(bound).run(*[slots[slot] for slot in (*operands, output)])
        for slot in set(operands):
            if slot >= program.arguments and last_use[slot] == at:
                del slots[slot]


def _reusable(operands: Iterable[Operand], spec: Spec, inputs: Inputs) -> Memory | None:
    """A spare chunk that an operand shows just as a result would."""
    windows = [x for x in operands if isinstance(x, Window)]
    for window, chunk, spare in zip(windows, inputs.chunks, inputs.spare, strict=False):
        if spare and chunk.nbytes == spec.nbytes and window == (spec, contiguous(spec)):
            found: Memory = chunk
            return found
    return None


def _copied(engine: Engine, array: Any, spec: Spec) -> Memory:
    result = engine.new(spec.nbytes)
    engine.copier(spec).run(array, engine.view(result, spec))
    return result


def _results(results: list[Memory]) -> Results:
    return results[0] if len(results) == 1 else tuple(results)
