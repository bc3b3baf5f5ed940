"""`out=` and the other options of elementwise functions."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import hooks, recorder, transfer
from fartensor._core.tensor import Operand, Tensor, record_at_once
from fartensor._numpy import indexing
from fartensor_protos.commands import Params
from fartensor_protos.dtypes import BOOL, DType, as_dtype, can_hold, check_can_hold
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, quote
from fartensor_protos.ops import check_fits
from fartensor_protos.ops.elementwise import PREDICATES


class Options(TypedDict, total=False):
    """What every elementwise function takes besides `out`."""

    accumulate: bool
    """Add the result into `out`."""
    where: Operand
    """Write only where this is true. Elsewhere `out` keeps its values; with no `out`, zeros."""
    dtype: DTypeLike | None
    """That of the result. The operands are converted to it first, unless the result is a truth."""
    casting: Literal["same_kind", "unsafe"]
    """With "unsafe", `out` may be of any dtype."""


def apply_into(
    op: str, operands: Sequence[Any], out: Tensor | None, options: Options, params: Params = ()
) -> Tensor:
    """An elementwise op, with the public options."""
    if not (options or params) and (quick := record_at_once(op, operands, out, False)) is not None:
        return quick  # type: ignore[no-any-return]
    if not options:
        return recorder.apply(op, operands, params, out=None if out is None else _checked(out))
    return formula_into(op, lambda *xs: recorder.apply(op, xs, params), operands, out, options)


def formula_into(
    op: str,
    formula: Callable[..., Tensor],
    operands: Sequence[Any],
    out: Tensor | None,
    options: Options,
) -> Tensor:
    """An elementwise function of any number of ops, with the public options."""
    if out is not None or options.get("accumulate"):
        out = _checked(out)
    if unknown := options.keys() - Options.__annotations__.keys():
        raise ArgumentError(f"there is no option {quote(min(unknown))}")
    unsafe = options.get("casting") == "unsafe"
    if not unsafe and options.get("casting", "same_kind") != "same_kind":
        raise ArgumentError("casting must be 'same_kind' or 'unsafe'")
    operands = _placed(operands, out)
    dtype = None if options.get("dtype") is None else as_dtype(options["dtype"])
    if dtype is not None and op not in PREDICATES:
        beside = next(x for x in (*operands, None) if not _is_number(x))
        operands = [_converted(x, dtype, beside, unsafe) for x in operands]
    if (mask := options.get("where", True)) is not True:
        operands = [_with_gradient_only(mask, x) for x in operands]
    result = formula(*operands)
    if dtype is not None and result.dtype != dtype:
        raise DTypeError(f"cannot give {dtype}; convert its {result.dtype} result with astype")
    if out is not None:
        hooks.observer.before_delivery(result, out)
        if not unsafe:
            check_can_hold(out.dtype, result.dtype)
        check_fits(out.shape, result.shape)
        if options.get("accumulate"):
            result = recorder.apply("add", (out, result))
        result = result.astype(out.dtype, copy=False)
    if mask is not True:
        others = False if out is None else out
        return recorder.apply("where", (mask, result, others), out=out)
    return result if out is None else indexing.assign(out, result)


def deliver(result: Tensor, out: Tensor | None, accumulate: bool = False) -> Tensor:
    """`out=` and `accumulate=` for a result that was not computed in place."""
    if out is None and not accumulate:
        return result
    out = _checked(out)
    if out.shape != result.shape:
        raise ShapeError(f"the result has shape {result.shape}, but out has {out.shape}")
    check_can_hold(out.dtype, result.dtype)
    hooks.observer.before_delivery(result, out)
    if accumulate:
        return recorder.apply("add", (out, result), out=out)
    return recorder.apply("copy", (result,), out=out)


def write_back(result: Tensor, given: object) -> Tensor:
    """For a function that was asked to work in place on what is not a tensor. It waits."""
    if not (isinstance(given, np.ndarray) and given.flags.writeable):
        kind = "read-only array" if isinstance(given, np.ndarray) else type(given).__name__
        raise ArgumentError(
            f"cannot work in place on a {kind}; give a tensor, or let it make a copy"
        )
    check_can_hold(given.dtype, result.dtype)
    hooks.observer.check_exportable(result)
    given[...] = transfer.to_host(result)
    return result


def _is_number(x: object) -> bool:
    """Whether it is one of Python's, which adopt the dtype of the other operands."""
    return type(x) in (bool, int, float, complex)


def _placed(operands: Sequence[Any], out: Tensor | None) -> list[Any]:
    """The operands on one device. Numbers stay as they are, unless nothing else says which."""
    if out is not None and all(map(_is_number, operands)):
        return [recorder.as_tensor(x, out) for x in operands]
    beside = next((x for x in (*operands, out) if type(x) is Tensor), None)
    return [x if _is_number(x) else recorder.as_tensor(x, beside) for x in operands]


def _converted(x: Any, dtype: DType, beside: Tensor | None, unsafe: bool) -> Tensor:
    tensor = recorder.as_tensor(x, beside)
    if type(x) is int and dtype != BOOL:
        return recorder.from_host(x, dtype, tensor.device)  # It must fit, and not wrap.
    if not (unsafe or can_hold(dtype, tensor.dtype)):
        raise DTypeError(f"cannot be computed in {dtype} for {tensor.dtype}")
    return tensor.astype(dtype, copy=False)


def _with_gradient_only(mask: Operand, x: Any) -> Any:
    """`x`, whose gradient is masked: where a division is left out, that is NaN and not zero."""
    return recorder.apply("where", (mask, x, x.detach())) if hooks.observer.follows(x) else x


def _checked(out: object) -> Tensor:
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if not isinstance(out, Tensor):
        raise ArgumentError(f"out must be a Tensor, not {type(out).__name__}")
    return out
