"""`out=` and the other options of elementwise functions."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from numpy.typing import DTypeLike

from fartensor import _dispatch, _indexing
from fartensor._autograd import recording
from fartensor._tensor import Operand, Tensor
from fartensor_protos.commands import Params
from fartensor_protos.dtypes import BOOL, as_dtype, can_hold, check_can_hold
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, quote
from fartensor_protos.ops import check_fits


class Options(TypedDict, total=False):
    """What every elementwise function takes besides `out`."""

    accumulate: bool
    """Add the result into `out`."""
    where: Operand
    """Write only where this is true. Elsewhere `out` keeps its values; with no `out`, zeros."""
    dtype: DTypeLike | None
    """Convert the operands to this first."""
    casting: Literal["same_kind", "unsafe"]
    """With "unsafe", `out` may be of any dtype."""


def apply_into(
    op: str, operands: Sequence[Any], out: Tensor | None, options: Options, params: Params = ()
) -> Tensor:
    """An elementwise op, with the public options."""
    if out is not None or options.get("accumulate"):
        out = _checked(op, out)
    if not options:
        return _dispatch.apply(op, operands, params, out=out)
    if unknown := options.keys() - Options.__annotations__.keys():
        raise ArgumentError(f"{op}: there is no option {quote(min(unknown))}")
    unsafe = options.get("casting") == "unsafe"
    if not unsafe and options.get("casting", "same_kind") != "same_kind":
        raise ArgumentError(f"{op}: casting must be 'same_kind' or 'unsafe'")
    device = None if out is None else out.device
    if (dtype := options.get("dtype")) is not None and as_dtype(dtype) != BOOL:
        tensors = _dispatch.as_tensors(*operands)
        for x, given in zip(tensors, operands, strict=True):
            if not (unsafe or type(given) is int or can_hold(as_dtype(dtype), x.dtype)):
                raise DTypeError(f"{op}: cannot be computed in {as_dtype(dtype)} for {x.dtype}")
        operands = [x.astype(dtype, copy=False) for x in tensors]
    if (mask := options.get("where", True)) is not True:
        operands = [_with_gradient_only(mask, x) for x in operands]
    result = _dispatch.apply(op, operands, params, device)
    if out is not None:
        recording.before_delivery(result, out)
        if not unsafe:
            check_can_hold(op, out.dtype, result.dtype)
        check_fits(op, out.shape, result.shape)
        if options.get("accumulate"):
            result = _dispatch.apply("add", (out, result))
        result = result.astype(out.dtype, copy=False)
    if mask is not True:
        others = False if out is None else out
        return _dispatch.apply("where", (mask, result, others), out=out)
    return result if out is None else _indexing.assign(out, result, op)


def deliver(op: str, result: Tensor, out: Tensor | None, accumulate: bool = False) -> Tensor:
    """`out=` and `accumulate=` for a result that was not computed in place."""
    if out is None and not accumulate:
        return result
    out = _checked(op, out)
    if out.shape != result.shape:
        raise ShapeError(f"{op}: the result has shape {result.shape}, but out has {out.shape}")
    check_can_hold(op, out.dtype, result.dtype)
    recording.before_delivery(result, out)
    if accumulate:
        return _dispatch.apply("add", (out, result), out=out)
    return _dispatch.apply("copy", (result,), out=out)


def _with_gradient_only(mask: Operand, x: Any) -> Any:
    """`x`, whose gradient is masked: where a division is left out, that is NaN and not zero."""
    return _dispatch.apply("where", (mask, x, x.detach())) if recording.place_of(x) else x


def _checked(op: str, out: object) -> Tensor:
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if not isinstance(out, Tensor):
        raise ArgumentError(f"{op}: out must be a Tensor, not {type(out).__name__}")
    return out
