"""Rules of the elementwise ops, by family."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from fartensor_protos import dtypes
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import BOOL, INT8, INT64, UINT64, DType, kind
from fartensor_protos.errors import ArgumentError, DTypeError, LimitError
from fartensor_protos.ops.arguments import broadcast, common_dtype, integer
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Spec

_Loop = Callable[[Sequence[Spec]], DType]

_ANY, _NUMBERS, _REALS, _INTEGERS = "buifc", "uifc", "buif", "bui"


def _bool_as_int8(operands: Sequence[Spec]) -> DType:
    dtype = common_dtype(operands)
    return INT8 if dtype == BOOL else dtype


def _floating(operands: Sequence[Spec]) -> DType:
    # Each operand finds its own float: int8 with uint8 gives float16, not the float32 of int16.
    common = common_dtype(operands)
    if kind(common) in "fc":
        return common
    return dtypes.promote(dtypes.floating(common if x.weak else x.dtype) for x in operands)


def _quotient(operands: Sequence[Spec]) -> DType:
    return dtypes.floating_or_double(common_dtype(operands))


def _truth(operands: Sequence[Spec]) -> DType:
    return BOOL


def _infer(
    operands: Sequence[Spec],
    kinds: str = _ANY,
    loop: _Loop = common_dtype,
    result: DType | None = None,
    asked: Value = None,
) -> Inferred:
    """With a dtype `asked` for, the operands are converted to it first."""
    if asked is not None:
        wanted = dtypes.dtype_named(asked)
        if not all(x.weak or dtypes.can_hold(wanted, x.dtype) for x in operands):
            raise DTypeError(f"cannot be computed in {wanted} for {common_dtype(operands)}")
        operands = [Spec(x.shape, wanted) for x in operands]
    if kind(common_dtype(operands)) not in kinds:
        raise DTypeError(f"does not take {' with '.join(str(x.dtype) for x in operands)}")
    dtype = loop(operands)
    shape = broadcast(*[x.shape for x in operands])
    return Inferred((Spec(shape, dtype if result is None else result),), (dtype,) * len(operands))


def _unary(names: str, kinds: str, loop: _Loop, result: DType | None = None) -> None:
    @define(Kind.ELEMENTWISE, *names.split())
    def rule(x: Spec, /, *, dtype: Value = None) -> Inferred:
        return _infer((x,), kinds, loop, result, dtype)


def _binary(names: str, kinds: str, loop: _Loop, result: DType | None = None) -> None:
    @define(Kind.ELEMENTWISE, *names.split())
    def rule(x1: Spec, x2: Spec, /, *, dtype: Value = None) -> Inferred:
        return _infer((x1, x2), kinds, loop, result, dtype)


_unary("copy", _ANY, common_dtype)
_unary("negative positive sign", _NUMBERS, common_dtype)
_unary("ceil floor trunc", _REALS, common_dtype)
_unary("conj reciprocal square", _ANY, _bool_as_int8)
_unary("exp exp2 expm1 log log1p log2 log10 rint sqrt", _ANY, _floating)
_unary("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", _ANY, _floating)
_unary("cbrt", _REALS, _floating)
_unary("erf erfc", _REALS, _quotient)
_unary("isfinite isinf isnan", _ANY, common_dtype, BOOL)
_unary("signbit", _REALS, _floating, BOOL)
_unary("logical_not", _ANY, _truth)
_unary("bitwise_invert", _INTEGERS, common_dtype)

_binary("add multiply maximum minimum fmax fmin", _ANY, common_dtype)
_binary("subtract", _NUMBERS, common_dtype)
_binary("divide", _ANY, _quotient)
_binary("floor_divide remainder trunc_divide fmod", _REALS, _bool_as_int8)
_binary("atan2 copysign hypot logaddexp nextafter", _REALS, _floating)
_binary("gcd", "ui", common_dtype)
_binary("logical_and logical_or logical_xor", _ANY, _truth)
_binary("bitwise_and bitwise_or bitwise_xor", _INTEGERS, common_dtype)
_binary("bitwise_left_shift bitwise_right_shift", _INTEGERS, _bool_as_int8)

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
PREDICATES = frozenset(
    {*COMPARISONS, "isfinite", "isinf", "isnan", "signbit"}
    | {f"logical_{name}" for name in ("and", "not", "or", "xor")}
)
"""The ops that give bools, whatever they are given."""


@define(Kind.ELEMENTWISE, *COMPARISONS)
def _compare(x1: Spec, x2: Spec, /) -> Inferred:
    inferred = _infer((x1, x2), result=BOOL)
    if {kind(x1.dtype), kind(x2.dtype)} == {"i", "u"} and kind(inferred.loop[0]) == "f":
        # uint64 with a signed integer: float64 would round both, so they are compared as they are.
        loop = tuple([UINT64 if kind(x.dtype) == "u" else INT64 for x in (x1, x2)])
        return replace(inferred, loop=loop)
    return inferred


@define(Kind.ELEMENTWISE, "abs")
def _abs(x: Spec, /) -> Inferred:
    return _infer((x,), result=dtypes.real_part(x.dtype))


@define(Kind.ELEMENTWISE, "pow")
def _pow(x1: Spec, x2: Spec, /, *, dtype: Value = None) -> Inferred:
    inferred = _infer((x1, x2), loop=_bool_as_int8, asked=dtype)
    exponent = inferred.loop[1]
    never_negative = kind(x2.dtype) == "b" or (
        kind(x2.dtype) == "u" and x2.dtype.itemsize < exponent.itemsize
    )
    return replace(inferred, fallible=kind(exponent) == "i" and not never_negative)


def check_exponent(lowest: int) -> None:
    """For the kernels of a fallible `pow`: refuse integer exponents, given the lowest."""
    if lowest < 0:
        raise ArgumentError("integers cannot be raised to a negative integer power")


# Beyond this the scale is infinite anyway, and NumPy would spend seconds on it, holding the GIL.
_MOST_DECIMALS = 400


@define(Kind.ELEMENTWISE, "round")
def _round(x: Spec, /, *, decimals: Value = 0) -> Inferred:
    places = integer("decimals", decimals)
    if abs(places) >= 1 << 31:
        raise LimitError(f"decimals={places} does not fit in 32 bits")
    inferred = _infer(
        (x,), _NUMBERS if places else _ANY, _floating if x.dtype == BOOL else common_dtype
    )
    return replace(inferred, params={"decimals": max(-_MOST_DECIMALS, min(places, _MOST_DECIMALS))})


@define(Kind.ELEMENTWISE, "clip")
def _clip(x: Spec, min: Spec, max: Spec, /) -> Inferred:
    return _infer((x, min, max))


@define(Kind.ELEMENTWISE, "where")
def _where(condition: Spec, x1: Spec, x2: Spec, /) -> Inferred:
    dtype = common_dtype((x1, x2))
    shape = broadcast(condition.shape, x1.shape, x2.shape)
    return Inferred((Spec(shape, dtype),), (BOOL, dtype, dtype))


@define(Kind.ELEMENTWISE, "astype")
def _astype(x: Spec, /, *, dtype: Value) -> Inferred:
    """Any dtype converts to any other. Written into a tensor, this op is assignment."""
    result = dtypes.dtype_named(dtype)
    return Inferred((Spec(x.shape, result),), (result,))
