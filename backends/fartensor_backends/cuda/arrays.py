"""An array in a GPU's memory, and the other arguments that kernels take."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.dtypes import DType
from fartensor_protos.spec import Shape, Spec, Strides, contiguous


class GpuArray(NamedTuple):
    """Lighter than CuPy's `ndarray`, which is made only to call CuPy's libraries."""

    memory: Any
    """A `cupy.cuda.MemoryPointer` to the first element. The pool takes it back with the last."""
    spec: Spec
    strides: Strides
    """In bytes; 0 along an axis of length 1."""

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def is_contiguous(self) -> bool:
        return self.strides == contiguous(self.spec).strides

    def part(self, shape: Shape, strides: Strides, offset: int = 0) -> "GpuArray":
        """Other elements of the same memory."""
        strides = tuple([s if n > 1 else 0 for n, s in zip(shape, strides, strict=True)])
        return GpuArray(self.memory + offset, Spec(shape, self.dtype), strides)

    def reshaped(self, *shape: int) -> "GpuArray":
        """A row-major array under another shape."""
        return self.part(shape, contiguous(Spec(shape, self.dtype)).strides)

    def sliced(self, *key: slice) -> "GpuArray":
        """By its first axes."""
        key += (slice(None),) * (len(self.shape) - len(key))
        chosen = [range(length)[part] for length, part in zip(self.shape, key, strict=True)]
        axes = list(zip(chosen, self.strides, strict=True))
        strides, offset = (
            [x.step * step for x, step in axes],
            sum(x.start * step for x, step in axes),
        )
        return self.part(tuple(map(len, chosen)), tuple(strides), offset)

    def permuted(self, *axes: int) -> "GpuArray":
        shape, strides = (tuple([own[at] for at in axes]) for own in (self.shape, self.strides))
        return self.part(shape, strides)


Operand: TypeAlias = GpuArray | NDArray[Any]
"""An array on the GPU, or a scalar on the host, which a kernel takes by value."""


def int64s(*values: int) -> list[Any]:
    """Scalar arguments. CuPy takes NumPy's scalars more quickly than its arrays."""
    return list(map(np.int64, values))


def struct_of(*fields: int | Iterable[int]) -> NDArray[Any]:
    """A C struct of int64s, as the array of one element that CuPy passes by value."""
    words = [word for field in fields for word in ([field] if isinstance(field, int) else field)]
    return np.array(words, np.int64).view(f"V{8 * len(words)}")


def index_type(count: int) -> str:
    """The C++ type that counts this many elements."""
    return "uint32" if count < 1 << 31 else "uint64"
