"""A fused program as values that are each computed once, in stages.

A stage is one vector loop, followed by the calls to NumPy's loops whose operands it has made ready.
"""

from dataclasses import dataclass
from typing import NamedTuple

from fartensor_backends._fused import Program
from fartensor_backends.cpu.engine.jit import numpy_abi, vectors
from fartensor_backends.cpu.kernels import elementwise
from fartensor_protos.dtypes import DType, widened

LOAD, CAST = "load", "cast"


class Step(NamedTuple):
    """An instruction without its shapes. With no `op`, it only converts."""

    op: str | None
    ufunc: object
    loop: tuple[DType, ...]
    result: DType
    inputs: tuple[int, ...]
    output: int


class Structure(NamedTuple):
    """All that a program's code depends on."""

    steps: tuple[Step, ...]
    dtypes: tuple[DType | None, ...]
    """For each slot that a step uses."""
    arguments: int
    folded: int | None
    """The temporary that a reduction needs."""


@dataclass(eq=False, frozen=True)
class Value:
    """One for each element."""

    op: str
    dtype: DType
    operands: tuple["Value", ...] = ()
    stage: int = 0
    """The first in which it can be had."""
    slot: int = -1
    """Of a load."""
    loop: numpy_abi.Loop | None = None
    """Of a call to NumPy."""


class Graph(NamedTuple):
    values: list[Value]
    """In an order in which they can be computed."""
    stores: dict[int, Value]


class NotCompilableError(Exception):
    """The program has an op, a dtype or a conversion that is left to NumPy."""


def structure_of(program: Program) -> Structure:
    dtypes: list[DType | None] = [None] * (program.arguments + len(program.temporaries))
    steps = []
    for bound, inputs, output in program.instructions:
        for slot, spec in zip((*inputs, output), (*bound.inputs, *bound.outputs), strict=True):
            dtypes[slot] = spec.dtype
        op = None if elementwise.only_converts(bound) else bound.op.name
        steps.append(
            Step(op, elementwise.ufunc_of(bound), bound.loop, bound.result, inputs, output)
        )
    reduction = program.reduction
    folded = reduction.input if reduction and reduction.input >= program.arguments else None
    return Structure(tuple(steps), tuple(dtypes), program.arguments, folded)


def graph_of(structure: Structure) -> Graph:
    values: list[Value] = []
    held: dict[int, Value] = {}

    def make(op: str, dtype: DType, *operands: Value, loop: numpy_abi.Loop | None = None) -> Value:
        stage = max(x.stage for x in operands) + (loop is not None)
        values.append(Value(op, dtype, operands, stage, loop=loop))
        return values[-1]

    def cast(value: Value, dtype: DType | None) -> Value:
        assert dtype is not None
        if widened(dtype) != dtype or not vectors.can_cast(value.dtype, dtype):
            raise NotCompilableError
        return value if value.dtype == dtype else make(CAST, dtype, value)

    def read(slot: int) -> Value:
        if slot not in held:
            dtype = structure.dtypes[slot]
            if dtype is None or widened(dtype) != dtype:
                raise NotCompilableError
            held[slot] = Value(LOAD, dtype, slot=slot)
        return held[slot]

    for op, ufunc, loop, result, inputs, output in structure.steps:
        operands = [cast(read(slot), dtype) for slot, dtype in zip(inputs, loop, strict=True)]
        if op is None:
            value = cast(operands[0], result)
        elif vectors.has_op(op, loop):
            value = make(op, result, *operands)
        elif ufunc and (found := numpy_abi.loop_of(ufunc, (*loop, result))):
            value = make(op, result, *operands, loop=found)
        else:
            raise NotCompilableError
        held[output] = cast(value, structure.dtypes[output])
    kept = {s.output for s in structure.steps if s.output < structure.arguments}
    kept |= {structure.folded} - {None}  # type: ignore[arg-type]
    return Graph(values, {slot: held[slot] for slot in sorted(kept)})
