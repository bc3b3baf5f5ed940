"""Our arrays as CuPy's, for its libraries, and the sizes that those can take."""

from typing import Any

import cupy

from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.programs import converted
from fartensor_protos.dtypes import as_dtype
from fartensor_protos.errors import UnsupportedError
from fartensor_protos.spec import Spec, contiguous

LARGEST_INT = (1 << 31) - 1


def check_count(what: str, count: int) -> None:
    """Refuse what cuBLAS, cuSOLVER or cuFFT takes as a C `int`. CuPy would let it wrap around."""
    if count > LARGEST_INT:
        raise UnsupportedError(
            f"a GPU takes up to {LARGEST_INT:,} {what}, not {count:,}; work on slices, or move "
            'the tensors with to("cpu")'
        )


def to_cupy(array: GpuArray) -> Any:
    """CuPy's view of an array that `is_dense`."""
    order = "C" if array.is_contiguous else "F"
    return cupy.ndarray(array.shape, array.dtype, array.memory, order=order)


def from_cupy(array: Any) -> GpuArray:
    whole = GpuArray(array.data, Spec((), as_dtype(array.dtype)), ())
    return whole.part(array.shape, array.strides)


def is_dense(x: Operand, spec: Spec) -> bool:
    """Whether a library can take `x` as it is: row-major, or a transposed row-major matrix."""
    if not isinstance(x, GpuArray) or x.spec != spec:
        return False
    columns_first = contiguous(Spec(x.shape[::-1], x.dtype)).strides[::-1]
    return x.is_contiguous or (len(x.shape) == 2 and x.strides == columns_first)


def dense(gpu: Gpu, x: Operand, spec: Spec) -> GpuArray:
    return x if isinstance(x, GpuArray) and is_dense(x, spec) else converted(gpu, x, spec)
