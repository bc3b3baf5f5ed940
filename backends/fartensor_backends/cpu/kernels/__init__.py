"""One op at a time, on one thread, by NumPy. Importing a module enters its kernels in the table."""

from fartensor_backends.cpu.kernels import (  # noqa: F401
    creation,
    linalg,
    neural,
    random,
    reductions,
    selection,
    sequences,
    sorting,
)
from fartensor_backends.cpu.kernels.table import prepare

__all__ = ["prepare"]
