"""Results of Python's own numbers, such as `ceil(n / 2)` or `prod(shape)`, that need no wait.

Programs use these as lengths and bounds. The server still computes each, so only what has the same
bits on every device is foreseen.
"""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from fartensor._core.tensor import Tensor

_ELEMENTWISE = frozenset({"abs", "ceil", "floor", "maximum", "minimum", "rint", "sqrt", "trunc"})
_REDUCTIONS = frozenset({"max", "min", "prod", "sum"})
_NUMBERS = frozenset({int, float, np.int64, np.float64})
_INTEGERS = frozenset({int, np.int64})
_MOST_TERMS = 64


def note(op: str, operands: Sequence[Any], result: Tensor) -> None:
    """For a new 0-d result of operands that are not tensors."""
    first = operands[0]
    if op in _REDUCTIONS:
        is_short = type(first) in (tuple, list) and 0 < len(first) <= _MOST_TERMS
        is_exact = is_short and _INTEGERS.issuperset(map(type, first))
    else:
        is_exact = op in _ELEMENTWISE and _NUMBERS.issuperset(map(type, operands))
    terms = first if op in _REDUCTIONS else operands
    if not (is_exact and all(-(2**63) <= x < 2**63 for x in terms)):  # Else NumPy takes objects.
        return
    with np.errstate(all="ignore"):
        value = np.asarray(getattr(np, op)(*operands))
    # Devices differ in the bits of a NaN, and in which of two zeros is the larger.
    is_doubtful = len(operands) > 1 and value.dtype.kind == "f" and not any(operands)
    if value.dtype == result.dtype and isfinite(value) and not is_doubtful:
        result._storage.remember(value.tobytes(), result._device._link.tape.epoch)
