"""Elementwise ops and fused programs: one step for each chunk."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from fartensor_backends._fused import Instruction, Program
from fartensor_backends.cluster import grids, stream, tiles
from fartensor_backends.cluster.arrays import ClusterArray, Operand, Storage, reader
from fartensor_backends.cluster.kernels.table import Shapes, on_tiles, resized, serves
from fartensor_backends.cluster.worker import pickling, works
from fartensor_protos.ops import OPS, Bound, Kind
from fartensor_protos.ops.elementwise import check_exponent
from fartensor_protos.spec import Shape, Spec


@serves(*[name for name, op in OPS.items() if op.kind is Kind.ELEMENTWISE])
def _elementwise(bound: Bound, *arrays: ClusterArray) -> None:
    *operands, out = arrays
    if bound.fallible:
        _check_exponents(bound, operands[1])
    read = reader()
    out.write(
        (box, on_tiles(bound, [read(x, box) for x in operands], grids.shape_of(box))[0])
        for box in grids.boxes(_grid(operands, out))
    )


def fused(program: Program, arguments: Sequence[Operand]) -> list[Storage]:
    """Give the storages that it has written. If it raises, it has written none."""
    program, reads, writes = _apart(program)
    operands = [arguments[slot] for slot in reads]
    outputs = [x for slot in writes if isinstance(x := arguments[slot], ClusterArray)]
    read, code = reader(), cache(partial(_code, program))
    parts: dict[Storage, list[tuple[ClusterArray, tiles.Tile]]] = {x.base: [] for x in outputs}
    for box in grids.boxes(_grid(operands, outputs[-1])):
        given, shape = [read(x, box) for x in operands], grids.shape_of(box)
        specs = [Spec(shape, x.dtype) for x in outputs]
        shapes = tuple([x.shape for x in given])
        work = partial(works.launch_program, code(shapes, shape), tiles.windows(given), specs)
        for out, tile in zip(outputs, tiles.computed(work, given, specs), strict=True):
            parts[out.base].append((out[box], tile))
    contents = [storage.written(own) for storage, own in parts.items()]
    for storage, content in zip(parts, contents, strict=True):
        storage.content = content
    return list(parts)


def _grid(operands: Sequence[Operand], out: ClusterArray) -> grids.Grid:
    """The work goes where the widest operand is."""
    full = [x for x in operands if isinstance(x, ClusterArray) and x.shape == out.shape]
    return max(full, key=lambda x: x.unbroadcast().spec.nbytes, default=out).grid()


def _check_exponents(bound: Bound, exponents: Operand) -> None:
    if isinstance(exponents, ClusterArray):
        parts = [exponents[box].read() for box in grids.boxes(exponents.grid())]
        lowest = stream.current().fetch([tiles.apply("min", x.astype(bound.result)) for x in parts])
    else:
        lowest = [exponents.astype(bound.result)]
    check_exponent(np.min(lowest))


def _apart(program: Program) -> tuple[Program, list[int], list[int]]:
    """The program with outputs apart from its operands, since no chunk may change.

    Its arguments are those of the slots that the original reads, and then those that it writes.
    """
    reads: dict[int, None] = {}
    writes: dict[int, None] = {}
    for _, inputs, output in program.instructions:
        reads.update({x: None for x in inputs if x < program.arguments and x not in writes})
        if output < program.arguments:
            writes[output] = None
    arguments = len(reads) + len(writes)
    slots = {slot: at for at, slot in enumerate(reads)}
    outputs = {slot: at for at, slot in enumerate(writes, len(reads))}
    instructions = []
    for bound, inputs, output in program.instructions:
        operands = tuple([slots[x] for x in inputs])
        slots[output] = outputs.get(output, output - program.arguments + arguments)
        instructions.append(Instruction(bound, operands, slots[output]))
    renumbered = program._replace(arguments=arguments, instructions=tuple(instructions))
    return renumbered, list(reads), list(writes)


def _code(program: Program, operands: Shapes, shape: Shape) -> bytes:
    """The program for operands and outputs of these shapes."""
    instructions = []
    for bound, inputs, output in program.instructions:
        shapes = tuple([operands[x] if x < len(operands) else shape for x in inputs])
        instructions.append(Instruction(resized(bound, shapes, (shape,)), inputs, output))
    return pickling.dumps(program._replace(shape=shape, instructions=tuple(instructions)))
