"""From index arrays to places in memory, with the check that a GPU would not make by itself."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import NamedTuple

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand, int64s
from fartensor_backends.cuda.checks import Check, Explain
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.maps import Body
from fartensor_protos.dtypes import INT64, UINT64, DType
from fartensor_protos.ops.arguments import broadcast
from fartensor_protos.ops.selection import check_indices
from fartensor_protos.spec import Shape, Spec

_AT_ONCE = 4  # More might not fit in a launch's parameters.


class Index(NamedTuple):
    values: Operand
    axis: int
    length: int
    step: int


def indices_of(x: GpuArray, arrays: Sequence[Operand], first: int, unit: int = 1) -> list[Index]:
    """For the axes from `first` on. Steps count in `unit` bytes."""
    return [Index(i, at, x.shape[at], x.strides[at] // unit) for at, i in enumerate(arrays, first)]


def explaining(indices: Sequence[Index]) -> Explain:
    axes = [(index.axis, index.length) for index in indices if prod(index.values.shape)]

    def explain(words: list[int]) -> None:
        for axis, length in axes:
            check_indices(-words[2 * axis], words[2 * axis + 1], length, axis)

    return explain


def origins(x: GpuArray, axes: range, chosen: Shape, offset: int = 0) -> GpuArray:
    """`x`, with `axes` replaced by axes of shape `chosen`, along which it does not move."""
    before, after = slice(axes.start), slice(axes.stop, None)
    strides = x.strides[before] + (0,) * len(chosen) + x.strides[after]
    return x.part(x.shape[before] + chosen + x.shape[after], strides, offset)


def leading(x: Operand, more: int) -> Operand:
    """`x`, followed by axes of length 1."""
    if not (more and isinstance(x, GpuArray)):
        return x
    return x.part(x.shape + (1,) * more, x.strides + (0,) * more)


def workspace(indices: Sequence[Spec]) -> int:
    count = prod(broadcast(*[index.shape for index in indices]))
    return INT64.itemsize * count * (len(indices) > _AT_ONCE)


def locate(
    gpu: Gpu,
    check: Check,
    indices: Sequence[Index],
    expression: str,
    arrays: Sequence[GpuArray],
    *,
    start: int = 0,
    after: int = 0,
) -> None:
    """Set the last array to an expression of `place`, and of the address `a0` in any other.

    The indices broadcast to all but its last `after` axes. One that is out of range counts as 0.
    """
    (place,) = int64s(start)
    if len(indices) > _AT_ONCE:
        places = gpu.allocate(Spec(broadcast(*[x.values.shape for x in indices]), INT64))
        while len(indices) > _AT_ONCE:
            _launch(gpu, check, indices[:_AT_ONCE], "place", [places], place, 0)
            place, indices = places, indices[_AT_ONCE:]
    _launch(gpu, check, indices, expression, arrays, place, after)


def _launch(
    gpu: Gpu,
    check: Check,
    indices: Sequence[Index],
    expression: str,
    arrays: Sequence[GpuArray],
    start: Operand,
    after: int,
) -> None:
    arguments: list[Operand] = [*arrays, leading(start, after), check.verdicts, check.number]
    for values, axis, length, step in indices:
        arguments += leading(values, after), *int64s(axis, length, step)
    dtypes = tuple([x.dtype for x in arrays]), tuple([x.values.dtype for x in indices])
    maps.run(gpu, _locating(expression, *dtypes), arguments)


@cache
def _locating(expression: str, arrays: tuple[DType, ...], indices: tuple[DType, ...]) -> Body:
    start, dtypes = len(arrays), [*arrays, INT64, UINT64, INT64]
    lines = [f"int64 place = a{start};"]
    for dtype in indices:
        at = len(dtypes)
        index = f"checked(a{at}, a{at + 2}, a{start + 1}, a{start + 2}, a{at + 1})"
        lines.append(f"place += {index} * a{at + 3};")
        dtypes += dtype, INT64, INT64, INT64
    code = "\n  ".join([*lines, f"a{start - 1} = {expression};"])
    addresses = [*range(start - 1), start + 1]
    return Body.of(code, tuple(dtypes), writes=[start - 1], addresses=addresses)
