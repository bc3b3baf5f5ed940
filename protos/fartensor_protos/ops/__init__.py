"""The op table, and the rules that give each op's results from its operands' shapes and dtypes."""

from fartensor_protos.ops import (  # noqa: F401 (each enters its rules in the table)
    conditions,
    creation,
    elementwise,
    joining,
    linalg,
    neural,
    random,
    reductions,
    selection,
    sequences,
    views,
)
from fartensor_protos.ops.creation import TRANSFER
from fartensor_protos.ops.table import (
    OPS,
    Bound,
    Kind,
    Op,
    bind,
    bind_named,
    bind_view,
    check_fits,
    check_within,
    check_writable,
    lookup,
)

__all__ = [
    "OPS", "TRANSFER", "VIEWS", "Bound", "Kind", "Op", "bind", "bind_named", "bind_view",
    "check_fits", "check_within", "check_writable", "lookup",
]  # fmt: skip

VIEWS = frozenset(name for name, op in OPS.items() if op.kind is Kind.VIEW)
