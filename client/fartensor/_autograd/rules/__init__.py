"""The gradient rules, by family. `table` says how one is written."""

from fartensor._autograd.rules import (
    elementwise,
    linalg,
    neural,
    reductions,
    selection,
    sequences,
    shapes,
)

__all__ = ["elementwise", "linalg", "neural", "reductions", "selection", "sequences", "shapes"]
