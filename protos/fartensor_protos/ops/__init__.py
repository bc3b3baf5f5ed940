"""The op table, and the rules that give each op's results from its operands' shapes and dtypes."""

from fartensor_protos.ops import creation, elementwise, joining, linalg, reductions, views
from fartensor_protos.ops.table import OPS, Bound, Kind, Op, bind, bind_view, lookup

__all__ = [
    "OPS",
    "Bound",
    "Kind",
    "Op",
    "bind",
    "bind_view",
    "creation",
    "elementwise",
    "joining",
    "linalg",
    "lookup",
    "reductions",
    "views",
]
