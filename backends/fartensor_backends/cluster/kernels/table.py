"""The table of kernels, and what they share.

A kernel takes the bound op, the operands and then the outputs. It raises before it writes, so one
that can fail waits, on the current stream, for the tasks that would find out.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias, TypeVar

from fartensor_backends.cluster import tiles
from fartensor_backends.cluster.grids import Chunking
from fartensor_backends.cluster.tiles import Operand, Tile
from fartensor_protos.dtypes import name_of
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Shape, Spec

_Kernel = TypeVar("_Kernel", bound=Callable[..., None])
Shapes: TypeAlias = tuple[Shape, ...]

KERNELS: dict[str, Callable[..., None]] = {}

_MAX_FAN_IN = 32


def serves(*names: str) -> Callable[[_Kernel], _Kernel]:
    def enter(kernel: _Kernel) -> _Kernel:
        KERNELS.update(dict.fromkeys(names, kernel))
        return kernel

    return enter


@lru_cache(maxsize=4096)
def resized(bound: Bound, inputs: Shapes, outputs: Shapes) -> Bound:
    """The same op, with the same dtypes, on other shapes."""

    def specs(given: Sequence[Spec], shapes: Shapes) -> tuple[Spec, ...]:
        return tuple([Spec(shape, x.dtype) for x, shape in zip(given, shapes, strict=True)])

    return replace(bound, inputs=specs(bound.inputs, inputs), outputs=specs(bound.outputs, outputs))


def on_tiles(bound: Bound, operands: Sequence[Operand], *outputs: Shape) -> list[Tile]:
    """The op itself, on parts of its operands."""
    return tiles.launch(resized(bound, tuple([x.shape for x in operands]), outputs), operands)


def combined(name: str, parts: Iterable[Tile], chunking: Chunking) -> Tile:
    """Reduce tiles of one spec to one, by a tree in which no task holds much more than a chunk."""
    level = list(parts)
    spec = level[0].spec
    fan_in = min(max(chunking.largest // spec.size, 2), _MAX_FAN_IN)
    params = {"dtype": name_of(spec.dtype)} if name in ("sum", "prod") else {}
    while len(level) > 1:
        groups = [level[at : at + fan_in] for at in range(0, len(level), fan_in)]
        level = [
            tiles.apply(name, tiles.apply("stack", *group), axis=0, **params)
            if len(group) > 1
            else group[0]
            for group in groups
        ]
    return level[0]
