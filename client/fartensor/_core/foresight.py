"""Results of a few of Python's own integers, such as `prod(shape)`, that need no wait.

Programs use these as lengths and bounds. The server still computes each.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fartensor._core.tensor import Tensor

_REDUCTIONS = frozenset({"max", "min", "prod", "sum"})
_INTEGERS = frozenset({int, np.int64})
_MOST_TERMS = 64


def note(op: str, operands: Sequence[Any], result: Tensor) -> None:
    """For a new 0-d result of operands that are not tensors."""
    terms = operands[0]
    if not (op in _REDUCTIONS and type(terms) in (tuple, list) and 0 < len(terms) <= _MOST_TERMS):
        return
    if all(type(x) in _INTEGERS and -(2**63) <= x < 2**63 for x in terms):
        value = np.asarray(getattr(np, op)(terms))
        if value.dtype == result.dtype:
            result._storage.remember(value.tobytes(), result._device._link.tape.epoch)
