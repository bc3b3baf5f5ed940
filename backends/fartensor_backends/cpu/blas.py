"""Gives BLAS its threads only for work that is large enough to need them.

They spin while they wait for each other. On a host where a client or another session also wants a
core, that stalls a small product for a whole time slice.
"""

import threading
from typing import Any

from threadpoolctl import ThreadpoolController

from fartensor_backends.interface import Kernel
from fartensor_protos.ops import Bound

# Multiplications for one matrix. They take a few milliseconds.
_THREADED_FROM = 1 << 27


def is_large(bound: Bound) -> bool:
    if bound.op.name == "matmul":
        a, b = (x.shape for x in bound.inputs)
        rows, columns = a[-2] if len(a) > 1 else 1, b[-1] if len(b) > 1 else 1
        return bound.result.kind in "fcV" and rows * a[-1] * columns >= _THREADED_FROM
    if bound.op.name.startswith("linalg."):
        shortest, longest = sorted(bound.inputs[0].shape[-2:])
        return 4 * shortest**2 * longest >= _THREADED_FROM
    return False


class Blas:
    """The setting is the whole process's, so it holds while any session has large work running."""

    def __init__(self, threads: int) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._threads = threads
        self._lock = threading.Lock()
        self._users = 0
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
            for library in self._libraries:
                library.set_num_threads(self._threads if self._users else 1)
