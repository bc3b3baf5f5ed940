"""The table of kernels for ops that are not elementwise, and what those kernels share.

Each declares the workspace that NumPy takes for it.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fartensor_backends.cpu.kernels.elementwise import castable
from fartensor_backends.interface import Kernel
from fartensor_protos import compiled
from fartensor_protos.dtypes import DType, accumulator
from fartensor_protos.ops import Bound

Array: TypeAlias = NDArray[Any]
_Factory = TypeVar("_Factory", bound=Callable[[Bound], Kernel])

TOTALS = compiled.load("fartensor_backends.cpu.kernels.totals")
UNLOCKED = compiled.load("fartensor_backends.cpu.kernels.unlocked")
KEEPS_THE_GIL = 500
"""NumPy does, in a loop with no more turns than this, whatever each turn costs."""
_FACTORIES: dict[str, Callable[[Bound], Kernel]] = {}


def prepare(bound: Bound) -> Kernel:
    return _FACTORIES[bound.op.name](bound)


def serves(*names: str) -> Callable[[_Factory], _Factory]:
    def enter(factory: _Factory) -> _Factory:
        _FACTORIES.update(dict.fromkeys(names, factory))
        return factory

    return enter


def allocating(bound: Bound, function: Callable[..., Any], copies: Callable[..., int]) -> Kernel:
    """Adapt a function that allocates its result, and `copies(*operands)` bytes besides."""
    result_bytes = bound.outputs[0].size * accumulator(bound.result).itemsize

    def run(*arrays: Array) -> None:
        out = arrays[-1]
        out[...] = castable(np.asarray(function(*arrays[:-1])).reshape(out.shape), out.dtype)

    return Kernel(run, lambda *operands: result_bytes + copies(*operands))


def converted(x: Array, dtype: DType) -> int:
    """The bytes of the copy that `x.astype(dtype, copy=False)` makes."""
    return 0 if x.dtype == dtype else x.size * dtype.itemsize
