"""Elementwise kernels. They work on arrays of any shape, so fused programs use them too."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_backends.cancelling import checking
from fartensor_protos import compiled
from fartensor_protos.chunks import blocks
from fartensor_protos.dtypes import FLOAT32, DType, is_bfloat16, kind, widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.elementwise import check_exponent

Run: TypeAlias = Callable[..., object]

_CONVERSIONS = frozenset({"astype", "copy", "full"})
_IDENTITIES_ON_INTEGERS = frozenset({"ceil", "floor", "trunc"})
SLOW = frozenset(
    name
    for names in (
        "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc",
        "exp exp2 expm1 log log1p log2 log10 logaddexp pow cbrt hypot",
        "floor_divide fmod remainder trunc_divide gcd",
    )
    for name in names.split()
)
"""The ops that take several times as long as it does to read their operands."""

# The vector loops of these, as of NumPy 2.4, mistake their strides if the output is strided.
NEED_CONTIGUOUS_OUTPUT = frozenset({"isfinite", "isinf", "isnan", "negative", "signbit"})
_PIECE = 1 << 17
_SLICE = 1 << 21

_ERROR_FUNCTIONS = compiled.load("fartensor_backends.cpu.kernels.error_functions")


@lru_cache(maxsize=1024)
def prepare(bound: Bound) -> Run:
    """A function of the operands and then the output."""
    name = bound.op.name
    if only_converts(bound):
        if is_bfloat16(bound.inputs[0].dtype) and kind(bound.result) in "iu":
            # ml_dtypes has its own answer for a value out of range. Ours is that of a float32.
            return _in_pieces(lambda x: x.astype(bound.result), (FLOAT32,))
        if bound.inputs[0].dtype == bound.result == bound.outputs[0].dtype:
            return _copy
        if bound.result == bound.outputs[0].dtype:
            return lambda x, out: np.copyto(out, castable(x, out.dtype), casting="unsafe")
        return _in_pieces(lambda x: x, bound.loop)
    if name == "round":
        loop = (FLOAT32,) if is_bfloat16(bound.result) else bound.loop
        return _in_pieces(lambda x: np.round(x, **bound.params).astype(bound.result), loop)
    if name in ("erf", "erfc"):
        return _widening(ufunc_of(bound) or np.vectorize(getattr(math, name), [float]), bound)
    if name == "trunc_divide":
        return _widening(_trunc_divide, bound)
    if name in ("clip", "where"):
        return _in_pieces(getattr(np, name), bound.loop)
    run = _ufunc(bound)
    if name in NEED_CONTIGUOUS_OUTPUT:
        pieces = _in_pieces(getattr(np, name), bound.loop)
        return lambda x, out: (run if out.flags.c_contiguous else pieces)(x, out)
    return partial(_integer_power, run, bound.result) if bound.fallible else run


def sliced(bound: Bound) -> Run:
    """`prepare` for an op that runs alone, and so has no tiles between which to be cancelled."""
    run = prepare(bound)
    is_long = bound.outputs[0].size > _SLICE and not bound.fallible
    return partial(_in_blocks, run, _SLICE) if is_long else run


def only_converts(bound: Bound) -> bool:
    name = bound.op.name
    return name in _CONVERSIONS or (name in _IDENTITIES_ON_INTEGERS and kind(bound.result) != "f")


def ufunc_of(bound: Bound) -> Any:
    """The ufunc that computes an op, if one does."""
    name = bound.op.name  # It is the op table's, not a client's.
    if name in ("erf", "erfc"):
        return getattr(_ERROR_FUNCTIONS, name, None)
    if name in _CONVERSIONS or name in ("round", "trunc_divide", "where"):
        return None
    return getattr(import_module("numpy._core.umath") if name == "clip" else np, name, None)


def castable(x: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """`x` without the imaginary part that a cast to `dtype` would drop with a warning."""
    return x.real if x.dtype.kind == "c" and dtype.kind not in "cb" else x


def cast(x: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """`x` as `dtype`, which is a copy unless it already is that."""
    return castable(x, dtype).astype(dtype, copy=False)


def _copy(x: NDArray[Any], out: NDArray[Any]) -> None:
    out[...] = x


def _ufunc(bound: Bound) -> Run:
    ufunc: np.ufunc = ufunc_of(bound)
    signature = (*bound.loop, bound.result)
    if bound.op.name == "floor_divide" and is_bfloat16(bound.result):
        # In older releases of ml_dtypes, its special values are not NumPy's.
        return _widening(ufunc, bound)
    if bound.op.name in ("maximum", "minimum"):  # NumPy wants their `out` by name.
        return lambda a, b, out: ufunc(a, b, out=out, signature=signature, casting="unsafe")
    if signature == tuple([spec.dtype for spec in bound.inputs + bound.outputs]):
        return ufunc
    if len(set(bound.loop)) > 1:
        return ufunc  # int64 with uint64: NumPy finds that loop itself, but not by signature.
    return partial(ufunc, signature=signature, casting="unsafe")


def _integer_power(run: Run, loop: DType, *arrays: NDArray[Any]) -> None:
    exponent = arrays[1]
    for block in blocks(exponent.shape, _PIECE):  # NumPy would find out half-way through writing.
        check_exponent(cast(exponent[block], loop).min())
    _in_blocks(run, _SLICE, *arrays)


def _trunc_divide(a: NDArray[Any], b: NDArray[Any]) -> Any:
    return np.trunc(a / b) if kind(a.dtype) == "f" else (a - np.fmod(a, b)) // b


def _widening(function: Callable[..., Any], bound: Bound) -> Run:
    """Like `_in_pieces`, but halves are computed in float32."""
    wide = widened(bound.result)
    return _in_pieces(
        lambda *xs: function(*[cast(x, wide) for x in xs]).astype(bound.result, copy=False),
        bound.loop,
    )


def _in_pieces(function: Callable[..., Any], loop: tuple[DType, ...]) -> Run:
    """Adapt a function that allocates its result, so that it never allocates much."""

    def run(*arrays: NDArray[Any]) -> None:
        *operands, out = arrays
        if out.size <= _PIECE:
            pairs = zip(operands, loop, strict=True)
            # A scalar would be checked against the range of `out`, where an array wraps around.
            out[...] = np.asarray(function(*[cast(x, to) for x, to in pairs]))
        else:
            _in_blocks(run, _PIECE, *arrays)

    return run


def _in_blocks(run: Run, most: int, *arrays: NDArray[Any]) -> None:
    *operands, out = arrays
    if out.size <= most:
        run(*arrays)
        return
    operands = [np.broadcast_to(x, out.shape) if x.ndim else x for x in operands]
    for block in checking(blocks(out.shape, most)):
        run(*[x[block] if x.ndim else x for x in operands], out[block])
