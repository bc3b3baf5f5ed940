"""Runs a fused program as NumPy's own vector loops, over blocks that stay in the cache."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_backends._fused import Program
from fartensor_backends.cpu import elementwise
from fartensor_backends.cpu.workers import Workers
from fartensor_backends.interface import Kernel
from fartensor_protos.chunks import Block, blocks
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import CancelledError

# Of the widest dtype. With smaller blocks the threads queue for the GIL, which each takes between
# two NumPy calls; with larger ones the temporaries leave the cache.
BLOCK_BYTES = 512 << 10


def prepare(program: Program, workers: Workers, cancelled: Callable[[], bool]) -> Kernel:
    """The kernel that runs `program` on all the workers."""
    registers, slots = _assign_registers(program)
    steps = [
        (elementwise.prepare(bound), [slots[slot] for slot in (*inputs, output)])
        for bound, inputs, output in program.instructions
    ]
    widest = max(
        dtype.itemsize
        for bound, *_ in program.instructions
        for dtype in (*bound.loop, bound.result)
    )
    size = prod(program.shape)
    count = -(-size * widest // BLOCK_BYTES)
    length = -(-size // count)  # Even blocks, with no small one left over.
    scratch_bytes = min(workers.threads, count) * length * sum(r.itemsize for r in registers)

    def run(*arguments: NDArray[Any]) -> None:
        arrays = _align(program, arguments)
        lead = arrays[program.instructions[-1].output]

        def work(todo: Iterator[Block]) -> None:
            scratch = [np.empty(length, dtype) for dtype in registers]
            temporaries: list[NDArray[Any]] = []
            shape = None
            for block in todo:
                if cancelled():
                    raise CancelledError("it was cancelled")
                if shape != (shape := lead[block].shape):
                    temporaries = [buffer[: prod(shape)].reshape(shape) for buffer in scratch]
                values = [array[block] if array.ndim else array for array in arrays] + temporaries
                for kernel, operands in steps:
                    kernel(*[values[slot] for slot in operands])

        workers.share(work, list(blocks(lead.shape, length)))

    return Kernel(run, lambda *arguments: scratch_bytes)


def _align(program: Program, arguments: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Give the arrays one shape, in which a block of the last output is a stretch of memory."""
    shape = program.shape
    if all(not a.ndim or (a.shape == shape and a.flags.c_contiguous) for a in arguments):
        return [a.reshape(-1) if a.ndim else a for a in arguments]
    strides = arguments[program.instructions[-1].output].strides
    order = sorted(range(len(shape)), key=lambda axis: (shape[axis] > 1, -abs(strides[axis])))
    return [
        (a if a.shape == shape else np.broadcast_to(a, shape)).transpose(order) if a.ndim else a
        for a in arguments
    ]


def _assign_registers(program: Program) -> tuple[list[DType], dict[int, int]]:
    """Fit the temporaries into few buffers. Gives their dtypes, and each slot's new number."""
    last_use = {
        slot: index
        for index, (_, inputs, output) in enumerate(program.instructions)
        for slot in (*inputs, output)
    }
    slots = {slot: slot for slot in range(program.arguments)}
    registers: list[DType] = []
    spare: defaultdict[DType, list[int]] = defaultdict(list)
    for index, (_, inputs, output) in enumerate(program.instructions):
        # An operand that dies here can take the result: the block is then already in the cache.
        for slot in dict.fromkeys(inputs):
            if slot >= program.arguments and last_use[slot] == index:
                spare[program.temporaries[slot - program.arguments]].append(slots[slot])
        if output not in slots:
            dtype = program.temporaries[output - program.arguments]
            if not spare[dtype]:
                spare[dtype].append(program.arguments + len(registers))
                registers.append(dtype)
            slots[output] = spare[dtype].pop()
    return registers, slots
