"""Each op, said as work on tiles. The modules enter themselves in the table."""

from fartensor_backends.cluster.kernels import (  # noqa: F401
    creation,
    elementwise,
    factorisations,
    lanes,
    neural,
    products,
    random,
    reductions,
    selection,
)
from fartensor_backends.cluster.kernels.table import KERNELS

__all__ = ["KERNELS"]
