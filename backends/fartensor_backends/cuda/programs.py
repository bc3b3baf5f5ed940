"""Elementwise ops, alone or fused, as the statements of one kernel.

Only names from the op table and the dtype table enter the source.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_backends._fused import Instruction, Program
from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.maps import Body
from fartensor_protos.dtypes import FLOAT32, FLOAT64, DType, name_of
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec

_CONVERSIONS = frozenset({"astype", "copy", "full"})
# These take float16 and bfloat16 as they are. The other ops compute in float32.
_ON_HALVES = frozenset({"nextafter", "where"})
_LAST_FINITE_POWER_OF_TEN = 308


def translate(program: Program) -> tuple[Body, tuple[NDArray[Any], ...]]:
    """The body for a program, and the scalars that it takes after the program's own arguments."""
    return statements(program.instructions, tuple(range(program.arguments)))


@lru_cache(maxsize=4096)
def statements(
    instructions: tuple[Instruction, ...], given: tuple[int, ...]
) -> tuple[Body, tuple[NDArray[Any], ...]]:
    """The same, where these slots are the arguments, in this order. Each must be used."""
    names = {slot: f"a{at}" for at, slot in enumerate(given)}
    dtypes: dict[int, DType] = {}
    reads, writes, lines = set[int](), set[int](), list[str]()
    extras: list[NDArray[Any]] = []
    for bound, inputs, output in instructions:
        specs = (*bound.inputs, *bound.outputs)
        dtypes.update({slot: x.dtype for slot, x in zip((*inputs, output), specs, strict=True)})
        reads.update(slot for slot in inputs if slot not in writes)
        writes.add(output)
        if output not in names:
            names[output] = f"t{len(names) - len(given)}"
            lines.append(f"{name_of(dtypes[output])} {names[output]};")
        operands = [_cast(names[slot], to) for slot, to in zip(inputs, bound.loop, strict=True)]
        if decimals := bound.params.get("decimals"):
            value = f"op::round({operands[0]}, a{len(given) + len(extras)})"
            extras.append(_scale(decimals))
        elif _has_one_exponent(bound):
            value = _expression("pow_by_scalar", operands)
        else:
            value = _expression(bound.op.name, operands)
        lines.append(f"{names[output]} = {_cast(_cast(value, bound.result), dtypes[output])};")

    read = [at for at, slot in enumerate(given) if slot in reads]
    body = Body(
        "\n  ".join(lines),
        (*[dtypes[slot] for slot in given], *[FLOAT64] * len(extras)),
        frozenset(read).union(range(len(given), len(given) + len(extras))),
        frozenset([at for at, slot in enumerate(given) if slot in writes]),
    )
    return body, tuple(extras)


def convert(gpu: Gpu, source: Operand, out: GpuArray) -> None:
    """Queue `out[...] = source`."""
    maps.run(gpu, _conversion(source.dtype, out.dtype), (source, out))


def converted(gpu: Gpu, source: Operand, spec: Spec) -> GpuArray:
    """A new row-major array with the values of `source`, which broadcasts to it."""
    out = gpu.allocate(spec)
    convert(gpu, source, out)
    return out


def row_major(gpu: Gpu, source: Operand, spec: Spec) -> GpuArray:
    """`converted`, unless `source` is such an array already."""
    if isinstance(source, GpuArray) and source.spec == spec and source.is_contiguous:
        return source
    return converted(gpu, source, spec)


@cache
def _conversion(source: DType, target: DType) -> Body:
    return Body.assigning("a0", source, target)


def _has_one_exponent(bound: Bound) -> bool:
    return (
        bound.op.name == "pow" and bound.result in (FLOAT32, FLOAT64) and bound.inputs[1].size == 1
    )


def _expression(name: str, operands: list[str]) -> str:
    if name in _CONVERSIONS:
        return operands[0]
    if name not in _ON_HALVES:
        operands = [f"widen({operand})" for operand in operands]
    return f"op::{name}({', '.join(operands)})"


def _cast(expression: str, dtype: DType) -> str:
    return f"cast<{name_of(dtype)}>({expression})"


def _scale(decimals: int) -> NDArray[Any]:
    """Ten to the power of `abs(decimals)`, rounded at each step as NumPy's is, with their sign."""
    scale = 1.0 if decimals > 0 else -1.0
    for _ in range(min(abs(decimals), _LAST_FINITE_POWER_OF_TEN + 1)):
        scale *= 10
    return np.array(scale)
