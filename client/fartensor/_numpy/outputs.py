"""`out=` and the other options of elementwise functions."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, cast, get_args

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import axis_order, hooks, recorder, transfer
from fartensor._core.axis_order import Order
from fartensor._core.tensor import Operand, Tensor, record_at_once
from fartensor._numpy import datatypes, indexing
from fartensor_protos.commands import Params
from fartensor_protos.dtypes import BOOL, DType, as_dtype, can_hold, check_can_hold
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError, quote
from fartensor_protos.leaving import left_to_numpy
from fartensor_protos.ops import check_fits
from fartensor_protos.ops.arguments import choice
from fartensor_protos.ops.elementwise import PREDICATES

Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Pair: TypeAlias = tuple[Tensor | None, ...]

_STRICTER = ("no", "equiv", "safe")


class Options(TypedDict, total=False):
    """What every elementwise function takes besides `out`."""

    accumulate: bool
    """Add the result into `out`."""
    where: Operand
    """Write only where this is true. Elsewhere `out` keeps its values; with no `out`, zeros."""
    dtype: DTypeLike | None
    """That of the result. The operands are converted to it first, unless the result is a truth."""
    casting: Casting
    """With "unsafe", `out` may be of any dtype."""
    order: Order
    """The layout of a new result."""
    subok: bool
    """Tensors have no subclasses, so it makes no difference."""
    signature: Any
    """A call that gives one is left to NumPy."""


def apply_into(
    op: str, operands: Sequence[Any], out: Tensor | None, options: Options, params: Params = ()
) -> Tensor:
    """An elementwise op, with the public options."""
    if not (options or params) and (quick := record_at_once(op, operands, out, False)) is not None:
        return quick  # type: ignore[no-any-return]
    if not options and (out is None or type(out) is Tensor):
        return recorder.apply(op, operands, params, out=out)
    return formula_into(op, lambda *xs: recorder.apply(op, xs, params), operands, out, options)


def formula_into(
    op: str,
    formula: Callable[..., Tensor],
    operands: Sequence[Any],
    out: Tensor | None,
    options: Options,
) -> Tensor:
    """An elementwise function of any number of ops, with the public options."""
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    wants_array = out is ...  # type: ignore[comparison-overlap]
    out = _checked(out) if not (out is None or wants_array) or options.get("accumulate") else None
    _check_options(options)
    operands, casting = _placed(operands, out), options.get("casting", "same_kind")
    dtype = None if options.get("dtype") is None else as_dtype(options["dtype"])
    if casting in _STRICTER:
        _check_strictly(op, operands, out, dtype, casting)
    if dtype is not None and op not in PREDICATES:
        beside = next(x for x in (*operands, None) if not _is_number(x))
        operands = [_converted(x, dtype, beside, casting == "unsafe") for x in operands]
    if (mask := options.get("where", True)) is not True:
        operands = [_with_gradient_only(mask, x) for x in operands]
    result = formula(*operands)
    if dtype is not None and result.dtype != dtype:
        raise DTypeError(f"cannot give {dtype}; convert its {result.dtype} result with astype")
    if out is not None:
        hooks.observer.before_delivery(result, out)
        check_cast(result.dtype, out.dtype, casting)
        check_fits(out.shape, result.shape)
        if options.get("accumulate"):
            result = recorder.apply("add", (out, result))
        result = result.astype(out.dtype, copy=False)
    if mask is not True:
        result = recorder.apply("where", (mask, result, False if out is None else out), out=out)
    elif out is not None:
        indexing.assign(out, result)
    if out is not None:
        return out
    if (order := axis_order.letter(options.get("order"), "K")) in "CF":
        result = result.astype(result.dtype, cast(Order, order), copy=False)
    return result[...] if wants_array else result


def pair_into(
    op: str,
    formulas: Sequence[Callable[..., Tensor]],
    operands: Sequence[Any],
    by_position: Pair,
    by_name: Pair,
    options: Options,
) -> tuple[Tensor, Tensor]:
    """`formula_into` for two results. Either may be written over an operand."""
    outs = by_name or (*by_position, None, None)[: max(len(by_position), 2)]
    if not isinstance(outs, tuple) or len(outs) != 2 or (by_name and by_position):
        raise ArgumentError("out must be one pair, of tensors or None")
    if outs[0] is not None:
        operands = [x.copy("K") if type(x) is Tensor else x for x in operands]
    first, second = (
        formula_into(op, formula, operands, out, options)
        for formula, out in zip(formulas, outs, strict=True)
    )
    return first, second


def check_cast(source: DType, target: DType, casting: Casting) -> None:
    _check_options({"casting": casting})
    if casting == "same_kind":
        check_can_hold(target, source)
    elif not datatypes.can_cast(source, target, casting):
        raise DTypeError(f"{source} to {target} is not a {casting!r} cast")


def _check_options(options: Options) -> None:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise ArgumentError(f"there is no option {quote(min(unknown))}")
    if options.get("signature") is not None:
        raise left_to_numpy(UnsupportedError("takes no signature; give dtype"))
    choice("casting", options.get("casting", "unsafe"), get_args(Casting))


def _check_strictly(
    op: str, operands: Sequence[Any], out: Tensor | None, dtype: DType | None, casting: Casting
) -> None:
    """These rules are about the dtypes of NumPy's inner loops."""
    ufunc = getattr(np, op, None)
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1:
        given = [
            x.dtype if type(x) is Tensor else BOOL if type(x) is bool else type(x) for x in operands
        ]
        try:
            ufunc.resolve_dtypes(
                (*given, None if out is None else out.dtype),
                signature=(*[None] * ufunc.nin, dtype),
                casting=casting,
            )
        except TypeError as error:
            raise DTypeError(error) from None


def deliver(
    result: Tensor, out: Tensor | None, accumulate: bool = False, casting: Casting = "same_kind"
) -> Tensor:
    """`out=` and `accumulate=` for a result that was not computed in place."""
    if out is None and not accumulate:
        return result
    out = _checked(out)
    if out.shape != result.shape:
        raise ShapeError(f"the result has shape {result.shape}, but out has {out.shape}")
    check_cast(result.dtype, out.dtype, casting)
    hooks.observer.before_delivery(result, out)
    if accumulate:
        return recorder.apply("add", (out, result), out=out)
    return indexing.assign(out, result)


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
    return target_of(out, "out must be a Tensor, not {}")


def target_of(x: object, complaint: str = "writes only into a tensor, not into {}") -> Tensor:
    """What is to be written. NumPy writes into its own arrays."""
    if isinstance(x, Tensor):
        return x
    error = ArgumentError(complaint.format(type(x).__name__))
    raise left_to_numpy(error) if isinstance(x, np.ndarray) else error
