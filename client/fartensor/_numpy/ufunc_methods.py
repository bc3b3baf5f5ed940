"""`add.at`, `maximum.accumulate` and the other methods that NumPy's ufuncs have."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fartensor._core import recorder
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._link.sites import known_as
from fartensor._numpy import cumulative, elementwise, formulas, reductions, selection
from fartensor_protos.errors import ArgumentError
from fartensor_protos.ops.selection import COMBINERS
from fartensor_protos.ops.sequences import SCANS

_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": reductions.sum,
    "multiply": reductions.prod,
    "minimum": reductions.min,
    "maximum": reductions.max,
    "logaddexp": formulas.logsumexp,
    "logical_and": reductions.all,
    "logical_or": reductions.any,
}


def attach() -> None:
    for name, function in vars(elementwise).items():
        if getattr(getattr(np, name, None), "nin", None) == 2:
            _give(name, "outer", _outer, function)
    for name, reduction in _REDUCTIONS.items():
        _give(name, "reduce", _reduce, reduction)
    for scan, name in SCANS.items():
        _give(name, "accumulate", _accumulate, scan)
    for name in COMBINERS:
        _give(name, "at", selection.combine_at, name)
    _give("subtract", "at", _subtract_at)


def _give(ufunc: str, method: str, implementation: Callable[..., Any], *first: object) -> None:
    @known_as(f"{ufunc}.{method}")
    def call(*args: Any, **kwargs: Any) -> Any:
        return implementation(*first, *args, **kwargs)

    setattr(getattr(elementwise, ufunc), method, call)


def _outer(function: Callable[..., Tensor], a: Operand, b: Operand, /, **options: Any) -> Tensor:
    a, b = recorder.as_tensors(a, b)
    return function(a[(..., *[None] * b.ndim)], b, **options)


def _reduce(
    reduction: Callable[..., Tensor], x: Operand, /, axis: Axis = 0, **options: Any
) -> Tensor:
    return reduction(x, axis, **options)


def _accumulate(
    scan: str, x: Operand, /, axis: int | None = 0, dtype: Any = None, out: Tensor | None = None
) -> Tensor:
    x = recorder.as_tensor(x)
    if not x.ndim or (axis is None and x.ndim > 1):
        raise ArgumentError(f"give one axis of shape {x.shape}")
    return cumulative.scan(scan, x, axis, dtype, out)


def _subtract_at(x: Tensor, key: Any, values: Operand, /) -> None:
    selection.check_combinable(x, values)
    # They are converted first, since the negative of an unsigned one wraps in its own dtype.
    selection.combine_at("add", x, key, -recorder.as_tensor(values, beside=x).astype(x.dtype))
