"""Reductions. Each is over `axis`, or over all axes; `keepdims` leaves those at length 1."""

from numpy.typing import DTypeLike

from fartensor import _dispatch
from fartensor._prepare import params_of
from fartensor._tensor import Axis, Operand, Tensor
from fartensor_protos.dtypes import kind, promote
from fartensor_protos.errors import ArgumentError


def all(
    x: Operand, /, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Whether all elements are nonzero."""
    return _reduce("all", x, axis=axis, keepdims=keepdims, out=out)


def any(
    x: Operand, /, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Whether any element is nonzero."""
    return _reduce("any", x, axis=axis, keepdims=keepdims, out=out)


def argmax(
    x: Operand, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The index of the first largest element; with no axis, in the flattened tensor."""
    return _reduce("argmax", x, axis=axis, keepdims=keepdims, out=out)


def argmin(
    x: Operand, /, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The index of the first smallest element; with no axis, in the flattened tensor."""
    return _reduce("argmin", x, axis=axis, keepdims=keepdims, out=out)


def count_nonzero(
    x: Operand, /, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """How many elements are nonzero."""
    return _reduce("count_nonzero", x, axis=axis, keepdims=keepdims, out=out)


def max(
    x: Operand, /, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The largest element, or NaN if there is one."""
    return _reduce("max", x, axis=axis, keepdims=keepdims, out=out)


def mean(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The arithmetic mean. That of integers is float64."""
    return _reduce("mean", x, axis=axis, dtype=dtype, keepdims=keepdims, out=out)


def min(
    x: Operand, /, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The smallest element, or NaN if there is one."""
    return _reduce("min", x, axis=axis, keepdims=keepdims, out=out)


def prod(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The product. Integers are multiplied in 64 bits, unless `dtype` says otherwise."""
    return _reduce("prod", x, axis=axis, dtype=dtype, keepdims=keepdims, out=out)


def std(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The standard deviation, with `n - correction` as the divisor. NumPy calls that `ddof`."""
    return _reduce(
        "std",
        x,
        axis=axis,
        dtype=dtype,
        correction=_either(correction, ddof),
        keepdims=keepdims,
        out=out,
    )


def sum(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The sum. Integers are added in 64 bits, unless `dtype` says otherwise."""
    return _reduce("sum", x, axis=axis, dtype=dtype, keepdims=keepdims, out=out)


def var(
    x: Operand,
    /,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The variance, with `n - correction` as the divisor. NumPy calls that `ddof`."""
    return _reduce(
        "var",
        x,
        axis=axis,
        dtype=dtype,
        correction=_either(correction, ddof),
        keepdims=keepdims,
        out=out,
    )


def _reduce(op: str, x: Operand, out: Tensor | None, **params: object) -> Tensor:
    if op in ("sum", "prod", "mean") and params["dtype"] is None and isinstance(out, Tensor):
        x = _dispatch.as_tensor(x)
        if kind(out.dtype) in "fc" and (op != "mean" or kind(x.dtype) in "fc"):
            params["dtype"] = promote((x.dtype, out.dtype))  # A wider `out` widens the total.
    return _dispatch.deliver(op, _dispatch.apply(op, (x,), params_of(**params)), out)


def _either(correction: float, ddof: float) -> float:
    if correction and ddof:
        raise ArgumentError("give correction or ddof, not both")
    return correction or ddof
