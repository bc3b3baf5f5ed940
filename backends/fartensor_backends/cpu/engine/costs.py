"""Rough costs of work on one core, in nanoseconds. They decide only how it is run."""

from fartensor_backends.cpu.kernels.elementwise import SLOW
from fartensor_protos.ops import Bound

# Waking a thread, and passing the GIL to and fro, must be a small part of what it is given.
PER_THREAD = 200_000
# So must the Python around each call to NumPy.
PER_CALL = 80_000
_MAX_THREADS = 1024
# The most between two looks for a cancel. The work may well take a few times its estimate.
PER_SLICE = 100_000_000

PER_BYTE = 0.08
_SLOW_FACTOR = 6
# How many times as long NumPy takes as compiled code over slices, which it copies through buffers.
BUFFERED = 3


def per_element(bound: Bound) -> float:
    """Of an elementwise op or a reduction."""
    nbytes = max(dtype.itemsize for dtype in (*bound.loop, bound.result))
    return nbytes * PER_BYTE * (_SLOW_FACTOR if bound.op.name in SLOW else 1)


def threads_for(cost: float) -> int:
    """How many threads the work could keep busy."""
    return max(min(int(cost // PER_THREAD), _MAX_THREADS), 1)
