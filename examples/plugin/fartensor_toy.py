"""An example backend: the device "toy", which has only 32-bit types and some of the ops.

NumPy plays the hardware, behind arrays that the server cannot see into. `docs/backends.md` is the
guide.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_backends import (
    CHUNK_BYTES,
    DTYPES,
    Backend,
    Bound,
    Kernel,
    Layout,
    Plugin,
    Spec,
    errors,
)


@dataclass
class ToyArray:
    """A real backend would keep a device pointer, a shape and strides here."""

    values: NDArray[Any]


def _take(x: NDArray[Any], *indices: NDArray[Any], axis: int) -> Any:
    for length, given in zip(x.shape[axis:], indices, strict=False):
        for index in (int(given.max()), int(given.min())):
            if not -length <= index < length:
                raise errors.OutOfRangeError(f"index {index} is out of range")
    key: Any = (slice(None),) * axis + indices
    return x[key]


_AS_IN_NUMPY = """
    abs add all any clip cos divide equal exp floor_divide greater greater_equal isfinite isnan less
    less_equal log logical_and logical_not logical_or matmul max maximum mean min minimum multiply
    negative not_equal prod remainder sin sqrt square subtract sum tanh where
"""

# Each takes an op's operands and its params.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **dict.fromkeys(("astype", "copy", "full"), lambda x: x),  # These only convert and broadcast.
    "concat": lambda *arrays, axis: np.concat(arrays, axis=axis),
    "stack": lambda *arrays, axis: np.stack(arrays, axis=axis),
    "take": _take,
}


class ToyBackend(Backend[ToyArray]):
    device = "toy"
    description = "an example with 32-bit types"
    memory = 1 << 30
    dtypes = frozenset(DTYPES[name] for name in ("bool", "int32", "uint32", "float32"))
    ops = frozenset(_FUNCTIONS)

    def allocate(self, spec: Spec) -> ToyArray:
        return ToyArray(np.empty(spec.shape, spec.dtype))

    def zeros(self, spec: Spec) -> ToyArray:
        return ToyArray(np.zeros(spec.shape, spec.dtype))

    def duplicate(self, array: ToyArray) -> ToyArray:
        return ToyArray(array.values.copy())

    def view(self, array: ToyArray, spec: Spec, layout: Layout) -> ToyArray:
        memory = array.values
        return ToyArray(np.ndarray(spec.shape, spec.dtype, memory, layout.offset, layout.strides))

    def copy_in(self, array: ToyArray, offset: int, data: bytes | memoryview) -> None:
        memory = array.values.reshape(-1).view(np.uint8)
        memory[offset : offset + len(data)] = np.frombuffer(data, np.uint8)

    def copy_out(self, array: ToyArray) -> Iterator[memoryview]:
        count = CHUNK_BYTES // array.values.itemsize
        for start in range(0, array.values.size, count):
            yield array.values.flat[start : start + count].view(np.uint8).data

    def prepare(self, bound: Bound) -> Kernel:
        function = _FUNCTIONS[bound.op.name]

        def run(*arrays: Any) -> None:
            *operands, out = (x.values if isinstance(x, ToyArray) else x for x in arrays)
            with np.errstate(all="ignore"):
                converted = [x.astype(to) for x, to in zip(operands, bound.loop, strict=True)]
                result = np.asarray(function(*converted, **bound.params)).astype(bound.result)
                # A reduction's params do not say whether it keeps its axes: its output does.
                out[...] = result.reshape(out.shape) if result.size == out.size else result

        # The converted operands, and the result before and after it is narrowed.
        workspace = 4 * sum(x.size for x in bound.inputs) + 12 * bound.outputs[0].size
        return Kernel(run, lambda *operands: workspace)


plugin = Plugin(interface=1, open=lambda options: [ToyBackend()])
