"""Computes a tile of a fused program with NumPy's own vector loops, one op after another.

Where it can, compiled code calls them, a strip at a time. Otherwise NumPy's functions do.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import prod
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fartensor_backends._fused import Program
from fartensor_backends.cpu.engine.tiling import Tile, Tiling
from fartensor_backends.cpu.kernels import elementwise
from fartensor_backends.cpu.kernels.table import Array
from fartensor_protos import compiled
from fartensor_protos.dtypes import DType
from fartensor_protos.spec import Shape, Strides

TILES = compiled.load("fartensor_backends.cpu.native.tiles")

Compute: TypeAlias = Callable[[Tile], Array | None]
"""For one thread. It gives the tile's values that the program's reduction is to fold."""

# In elements. NumPy copies rows into its buffer if several fit. With rows of more than about half
# this length, that takes up to three times as long as looping over them where they lie.
_SMALL_BUFFER = 512


class Blocked:
    """A program whose temporaries have been fitted into a few buffers of a tile each."""

    def __init__(self, program: Program) -> None:
        self._registers, slots = _assign_registers(program)
        self._steps = [
            (elementwise.prepare(bound), [slots[slot] for slot in (*inputs, output)])
            for bound, inputs, output in program.instructions
        ]
        self._written = {output for _, _, output in program.instructions}
        self._folded = program.reduction and slots[program.reduction.input]
        self._total = program.reduction and program.reduction.output
        self._in_strips = TILES and TILES.steps_of(program, len(self._registers))
        self._folds_temporary = self._folded is not None and self._folded >= program.arguments
        self.bytes_per_element = sum(dtype.itemsize for dtype in self._registers)

    def bind(self, arguments: Sequence[Array], tiling: Tiling) -> Callable[[], Compute]:
        """Gives what each thread calls once, for a `Compute` with buffers of its own."""
        arrays = [
            aligned(array, tiling.lengths, strides)
            if (array.ndim or at in self._written) and at != self._total
            else None
            for at, (array, strides) in enumerate(zip(arguments, tiling.strides, strict=True))
        ]
        pairs = list(zip(arrays, arguments, strict=True))
        steps, folded = self._steps, self._folded
        long_rows = len(tiling.extents) > 1 and 2 * tiling.extents[-1] >= _SMALL_BUFFER

        def start() -> Compute:
            buffers = [np.empty(prod(tiling.extents), dtype) for dtype in self._registers]

            def compute(tile: Tile) -> Array | None:
                shape = [piece.stop - piece.start for piece in tile]
                size = prod(shape)
                values = [given if array is None else array[tile] for array, given in pairs]
                values += [buffer[:size].reshape(shape) for buffer in buffers]
                for kernel, operands in steps:
                    kernel(*[values[slot] for slot in operands])
                return None if folded is None else values[folded]

            def unbuffered(tile: Tile) -> Array | None:
                with np.errstate():  # It restores the size, on which the rounding of sums depends.
                    np.setbufsize(_SMALL_BUFFER)
                    return compute(tile)

            by_numpy = unbuffered if long_rows else compute
            worker = self._in_strips and TILES.Worker(self._in_strips)

            def in_strips(tile: Tile) -> Array | None:
                shape, kept = [piece.stop - piece.start for piece in tile], None
                values = [given if array is None else array[tile] for array, given in pairs]
                if folded is not None and self._folds_temporary:
                    kept = buffers[folded - len(values)][: prod(shape)].reshape(shape)
                if not worker.run(shape, values, kept):
                    return by_numpy(tile)
                return values[folded] if folded is not None and kept is None else kept

            return in_strips if worker else by_numpy

        return start


def aligned(array: Array, lengths: Shape, strides: Strides) -> Array:
    """An argument with the axes of a tiling."""
    if strides == (array.itemsize,) and array.flags.c_contiguous:
        return array.reshape(-1)
    return as_strided(array, lengths, strides)


def _assign_registers(program: Program) -> tuple[list[DType], dict[int, int]]:
    """Fit the temporaries into few buffers. Gives their dtypes, and each slot's new number."""
    last_use = {
        slot: index
        for index, (_, inputs, output) in enumerate(program.instructions)
        for slot in (*inputs, output)
    }
    if program.reduction:
        last_use[program.reduction.input] = len(program.instructions)
    slots = {slot: slot for slot in range(program.arguments)}
    registers: list[DType] = []
    spare: defaultdict[DType, list[int]] = defaultdict(list)
    for index, (_, inputs, output) in enumerate(program.instructions):
        # An operand that dies here can take the result: the block is then already in the cache.
        for slot in dict.fromkeys(inputs):
            if slot >= program.arguments and last_use[slot] == index and slot != output:
                spare[program.temporaries[slot - program.arguments]].append(slots[slot])
        if output not in slots:
            dtype = program.temporaries[output - program.arguments]
            if not spare[dtype]:
                spare[dtype].append(program.arguments + len(registers))
                registers.append(dtype)
            slots[output] = spare[dtype].pop()
    return registers, slots
