"""A tile is a view of one chunk. These functions describe work on tiles, and run nothing.

The work is the project's own ops, so that any worker can run it with the kernels of its device.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_backends.cluster.chunks import Chunk
from fartensor_backends.cluster.strided import Strided
from fartensor_backends.cluster.worker import pickling, works
from fartensor_backends.cluster.worker.recipes import Work
from fartensor_protos import ops
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import DType, name_of
from fartensor_protos.limits import KIB
from fartensor_protos.spec import Shape, Spec, reshaped

# A smaller chunk moves to another worker in less time than it takes to cut a part from it.
_WORTH_CUTTING = 256 * KIB


class Tile(Strided[Chunk]):
    __slots__ = ()

    @property
    def is_whole(self) -> bool:
        return self.spec.nbytes == self.base.nbytes and self.is_contiguous

    @property
    def window(self) -> works.Window:
        return works.Window(self.spec, self.layout)

    def astype(self, dtype: DType) -> "Tile":
        return self if dtype == self.dtype else apply("astype", self, dtype=name_of(dtype))

    def reshape(self, shape: Shape) -> "Tile":
        layout = reshaped(self.spec, self.layout, shape)
        if layout is None:
            return apply("copy", self).reshape(shape)
        return Tile(self.base, Spec(shape, self.dtype), layout)

    def packed(self) -> "Tile":
        """The same values as a whole chunk."""
        return self if self.is_whole else apply("copy", self)

    def portable(self) -> "Tile":
        """The same values, in a chunk that has little else which would have to move with them."""
        spare = self.base.nbytes - 2 * self.spec.nbytes
        return apply("copy", self) if spare > _WORTH_CUTTING else self


Operand: TypeAlias = Tile | NDArray[Any]
"""A 0-d NumPy array is a scalar."""


def spec_of(x: Strided[Any] | NDArray[Any]) -> Spec:
    return x.spec if isinstance(x, Strided) else Spec((), x.dtype)


def apply(name: str, *operands: Operand, **params: Value) -> Tile:
    """An op with one result. An update takes its target first, and gives it changed."""
    return apply_all(name, *operands, **params)[0]


def apply_all(name: str, *operands: Operand, **params: Value) -> list[Tile]:
    bound = ops.bind_named(name, tuple(map(spec_of, operands)), tuple(params.items()))
    return launch(bound, operands, gathers=name in ("concat", "stack"))


def launch(bound: ops.Bound, operands: Sequence[Operand], *, gathers: bool = False) -> list[Tile]:
    """An op that is already bound to the specs of `operands`."""
    work = partial(works.launch, pickling.code_of(bound), windows(operands))
    return computed(work, operands, bound.outputs, gathers=gathers)


def computed(
    work: Work, operands: Iterable[Operand], outputs: Sequence[Spec], *, gathers: bool = False
) -> list[Tile]:
    """The results of work that takes the chunks of `operands`."""
    inputs = [x.base for x in operands if isinstance(x, Tile)]
    chunk = Chunk(work, inputs, sum([spec.nbytes for spec in outputs]), gathers=gathers)
    if len(outputs) == 1:
        return [Tile.over(chunk, outputs[0])]
    return [
        Tile.over(Chunk(partial(works.pick, at), [chunk], spec.nbytes), spec)
        for at, spec in enumerate(outputs)
    ]


def windows(operands: Iterable[Operand]) -> tuple[works.Operand, ...]:
    return tuple([x.window if isinstance(x, Tile) else x for x in operands])


def as_tile(x: Operand) -> Tile:
    """A small array travels inside the task that uses it."""
    if isinstance(x, Tile):
        return x
    return computed(partial(works.literal, x.tobytes()), (), [Spec(x.shape, x.dtype)])[0]


def zeros(spec: Spec) -> Tile:
    return Tile.over(patched(None, spec.nbytes, ()), spec)


def patched(base: Chunk | None, nbytes: int, moves: Sequence[tuple[Strided[Any], Tile]]) -> Chunk:
    """A copy of `base`, or zeros, in which each of some views has the values of a tile."""
    sources = [tile.base for _, tile in moves]
    places = tuple([(tile.window, view.layout) for view, tile in moves])
    work = partial(works.patch, nbytes, places)
    return Chunk(work, [*sources, base] if base else sources, nbytes, gathers=len(set(sources)) > 1)


def integer(value: int) -> NDArray[Any]:
    return np.array(value, np.int64)
