"""PyTorch's dtypes for results, and its operands converted to them."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from fartensor._core.tensor import Tensor
from fartensor.torch._places import default_float, ours, theirs
from fartensor_protos.dtypes import DType, kind

_NUMBERS = {"b": bool, "f": float, "c": complex}


def result_type(operands: Sequence[Any]) -> DType:
    """Of PyTorch's tensors and of numbers. A 0-d tensor counts for less than others do."""
    key: list[Any] = [
        (x.dtype, x.ndim > 0) if isinstance(x, torch.Tensor) else type(x) for x in operands
    ]
    return _result_type(torch.get_default_dtype(), *key)


@cache
def _result_type(default: torch.dtype, *key: Any) -> DType:
    def stand_in(dtype: torch.dtype, has_axes: bool) -> torch.Tensor:
        return torch.empty((1,) * has_axes, dtype=dtype, device="cpu")

    kinds = [x for x in key if x in (bool, int, float, complex)]
    tensors = sorted([x for x in key if type(x) is tuple], key=lambda x: not x[1])
    if not tensors:
        return ours(torch.result_type(kinds[0](), kinds[-1]()))
    total = stand_in(*tensors[0])
    for other in [*[stand_in(*x) for x in tensors[1:]], *[number() for number in kinds]]:
        total = stand_in(torch.result_type(total, other), bool(total.ndim))
    return ours(total.dtype)


def floating(dtype: DType) -> DType:
    return dtype if kind(dtype) in "fc" else default_float()


def as_number(value: Any, dtype: DType) -> Any:
    """What PyTorch makes of a number in this dtype. An integer wraps around."""
    sort = kind(dtype)
    if isinstance(value, complex) and sort not in "bc":
        value = value.real
    if sort in _NUMBERS:
        return _NUMBERS[sort](value)
    span = 1 << 8 * dtype.itemsize
    lowest = 0 if sort == "u" else -span // 2
    return (int(value) - lowest) % span + lowest


def check_fits(value: Any, dtype: DType) -> None:
    """Where PyTorch refuses a number that a dtype cannot hold, in its words."""
    if isinstance(value, int | float):
        torch.empty(2, dtype=theirs(dtype), device="cpu").fill_(value)


def common(*operands: Any) -> list[Any]:
    """Our tensors, and numbers, in the dtype in which PyTorch would compute with them."""
    key: list[Any] = [
        (theirs(x.dtype), x.ndim > 0) if type(x) is Tensor else type(x) for x in operands
    ]
    dtype = _result_type(torch.get_default_dtype(), *key)
    return [cast(x, dtype) for x in operands]


def cast(x: Any, dtype: DType) -> Any:
    if type(x) is Tensor:
        return x if x.dtype == dtype else x.astype(dtype)
    return None if x is None else as_number(x, dtype)
