"""The dtypes in which functions compute."""

from typing import Any

from fartensor._core.recorder import as_tensor
from fartensor._core.tensor import Tensor
from fartensor_protos.dtypes import (
    FLOAT64,
    INT64,
    DType,
    floating,
    floating_or_double,
    narrowed,
    promote,
    widened,
)


def as_floating(x: Any) -> Tensor:
    """`as_tensor`, with bools and integers converted to the default floating dtype."""
    tensor = as_tensor(x)
    return tensor.astype(
        narrowed(floating_or_double(tensor.dtype), tensor.device.dtypes), copy=False
    )


def as_double(x: Tensor) -> Tensor:
    """`x` in the device's widest floating dtype of its kind."""
    return x.astype(narrowed(promote((x.dtype, FLOAT64)), x.device.dtypes), copy=False)


def index_dtype(x: Tensor) -> DType:
    """The dtype of indices on the device of `x`."""
    return narrowed(INT64, x.device.dtypes)


def in_single(x: Tensor) -> Tensor:
    """`x` in float32 if it is of halves, and otherwise as it is."""
    return x.astype(widened(x.dtype), copy=False)


def squared_sizes(x: Tensor) -> Tensor:
    """`abs(x) ** 2`. For reals it avoids `abs`, whose kink would spoil second derivatives at 0."""
    return (abs(x) if x.dtype.kind == "c" else x) ** 2


def as_inexact(given: Any) -> Tensor:
    """`as_tensor`, in the smallest floating dtype that holds it, as a ufunc would have it."""
    x = as_tensor(given)
    return x.astype(narrowed(floating(x.dtype), x.device.dtypes), copy=False)
