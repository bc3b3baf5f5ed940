"""Gives BLAS its threads only for work that is large enough to need them.

They spin while they wait for each other. On a host where a client or another session also wants a
core, that stalls a small product for a whole time slice.
"""

import threading
from math import prod
from typing import Any

from threadpoolctl import ThreadpoolController

from fartensor_backends.interface import Kernel
from fartensor_protos.ops import Bound

# Multiplications for one matrix. They take a few milliseconds.
THREADED_FROM = 1 << 27


def is_large(bound: Bound) -> bool:
    if bound.op.name == "matmul":
        a, b = (x.shape for x in bound.inputs)
        rows, columns = a[-2] if len(a) > 1 else 1, b[-1] if len(b) > 1 else 1
        return bound.result.kind in "fcV" and rows * a[-1] * columns >= THREADED_FROM
    if bound.op.name.startswith("linalg."):
        shape = bound.inputs[0].shape
        # The right-hand sides of `solve`, or a complete Q, can be far larger than the matrix.
        matrices = [
            x.shape[-2:] for x in bound.inputs + bound.outputs if len(x.shape) >= len(shape)
        ]
        each = 16 if bound.inputs[0].dtype.kind == "c" else 4
        return each * min(shape[-2:]) * max(map(prod, matrices)) >= THREADED_FROM
    return False


class Blas:
    """The threads are on while any session has large work running.

    OpenBLAS, which NumPy's wheels have, has one setting for the whole process. MKL and builds on
    OpenMP have one for each thread. So every change is made on the thread that needs it.
    """

    def __init__(self, threads: int) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")
        self._threads = threads
        self._lock = threading.Lock()
        self._users = 0

    def adopt_thread(self) -> None:
        """Before a thread's first call to BLAS, whose own default is every core."""
        self._count(0)

    def threaded(self, kernel: Kernel) -> Kernel:
        def run(*arrays: Any) -> None:
            self._count(1)
            try:
                kernel.run(*arrays)
            finally:
                self._count(-1)

        return Kernel(run, kernel.workspace)

    def _count(self, users: int) -> None:
        with self._lock:
            self._users += users
            self._libraries.limit(limits=self._threads if self._users else 1)
            # Since 3.8, threadpoolctl ignores all threads but the one that set a limit, until that
            # one leaves a `with` block. This block changes nothing, and so restores nothing.
            with self._libraries.limit(limits=None):
                pass
