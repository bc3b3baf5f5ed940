"""Errors that depend on an argument's values, raised without waiting for a tensor's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor._core import recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, Tensor
from fartensor_protos.errors import ArgumentError


def values_of(given: Operand, tensor: Tensor) -> Tensor | NDArray[Any]:
    """An argument that became `tensor`, where it can be checked soonest: on the host, if it was."""
    remote = isinstance(given, Tensor) or recorder.holds_tensor(given)
    return tensor if remote else np.asarray(given)


def provided(holds: Any, x: Tensor, error: ArgumentError) -> Tensor:
    """`x`, if all of `holds` are true.

    If they are not, and are on the host, `error` is raised now. If they are a tensor, it is raised
    by a read of the result, of anything computed from it, or of a gradient that passed through it.
    """
    if isinstance(holds, Tensor) and "require" in holds.device.ops:
        params = params_of(reason=error.reason, error=type(error).__name__)
        passed = recorder.apply("require", (holds.all(),), params)
        return recorder.apply("where", (passed, x, False))
    if not np.all(holds):
        raise error
    return x
