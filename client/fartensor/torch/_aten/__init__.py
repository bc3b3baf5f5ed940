"""ATen's ops as ours, by family. Importing a module enters its ops in the table."""

from fartensor.torch._aten import (  # noqa: F401
    attention,
    creation,
    decomposed,
    indexing,
    layers,
    linalg,
    memory,
    pointwise,
    reductions,
    resampling,
    sorting,
    special,
    training,
)
from fartensor.torch._table import TABLE

__all__ = ["TABLE"]
