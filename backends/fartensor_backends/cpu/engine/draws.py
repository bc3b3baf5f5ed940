"""Long draws of a `Generator` on all the workers, with the numbers that one thread would give.

PCG64 can jump ahead by any number of words. A uniform number takes one. A ziggurat takes one too,
except now and then, so nobody knows where a later piece should begin. But a generator that begins
too early falls into step within a few draws, and repeats the end of the piece before it. Those
repeats are found and dropped.
"""

from typing import Any

import numpy as np

from fartensor_backends.cpu.engine import costs
from fartensor_backends.cpu.host.workers import Workers
from fartensor_backends.cpu.kernels import random
from fartensor_backends.cpu.kernels.table import Array
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import FLOAT64
from fartensor_protos.ops import Bound
from fartensor_protos.ops.random import GENERATOR

_PER_DRAW = 3  # In the nanoseconds of `costs`.
_MATCHED = 4  # So many doubles in a row are not equal by chance.
_MOST_REPEATED = 16  # One part in so many. A ziggurat repeats a 30th or less.


def prepare(bound: Bound, workers: Workers) -> Kernel | None:
    name = bound.op.name.removeprefix("random.")
    if name not in ("random", "standard_normal", "standard_exponential"):
        return None
    state, result = bound.outputs
    threads = min(costs.threads_for(result.size * _PER_DRAW), workers.threads)
    threads = min(threads, result.size // (_MATCHED * _MOST_REPEATED))
    if (state, result.dtype) != (GENERATOR, FLOAT64) or bound.params.get("method") or threads < 2:
        return None
    method = getattr(np.random.Generator, name)

    def draw(rng: np.random.Generator, out: Array) -> Array:
        start: Any = rng.bit_generator.state
        values, length = out.reshape(-1), out.size // threads
        pieces = values[: threads * length].reshape(threads, length)
        engines = [_ahead(start, number * length) for number in range(threads)]
        workers.each(lambda at: method(engines[at], out=pieces[at]), threads, threads)
        filled = pieces.size if name == "random" else _close_up(pieces, values)
        if filled:
            rng.bit_generator.state = start | {"state": engines[-1].bit_generator.state["state"]}
        method(rng, out=values[filled:])
        return out

    return random.drawing(bound, draw, result.size // _MOST_REPEATED)


def _ahead(state: Any, words: int) -> np.random.Generator:
    bits = np.random.PCG64(0)
    bits.state = state
    return np.random.Generator(bits.advance(words))


def _close_up(pieces: Array, values: Array) -> int:
    """Drop what each piece repeats. Gives how many values are left; or 0, if that is not known."""
    filled = pieces.shape[1]
    for piece in pieces[1:]:
        last = values[filled - _MATCHED : filled]
        found = np.flatnonzero(piece[: len(piece) // _MOST_REPEATED] == last[0])
        if not (found.size and np.array_equal(piece[found[0] :][:_MATCHED], last)):
            return 0
        fresh = piece[found[0] + _MATCHED :]
        values[filled : filled + len(fresh)] = fresh
        filled += len(fresh)
    return int(filled)
