"""Elementwise kernels. They work on arrays of any shape, so fused programs use them too."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.chunks import blocks
from fartensor_protos.dtypes import BFLOAT16, FLOAT32, DType, kind
from fartensor_protos.ops import Bound
from fartensor_protos.ops.elementwise import check_exponent

Run: TypeAlias = Callable[..., object]

_CONVERSIONS = frozenset({"astype", "copy", "full"})
_IDENTITIES_ON_INTEGERS = frozenset({"ceil", "floor", "trunc"})
_PIECE = 1 << 17


@lru_cache(maxsize=1024)
def prepare(bound: Bound) -> Run:
    """A function of the operands and then the output."""
    name = bound.op.name
    if name in _CONVERSIONS or (name in _IDENTITIES_ON_INTEGERS and kind(bound.result) != "f"):
        if bound.inputs[0].dtype == BFLOAT16 and kind(bound.result) in "iu":
            # ml_dtypes has its own answer for a value out of range. Ours is that of a float32.
            return _in_pieces(lambda x: x.astype(bound.result), (FLOAT32,))
        if bound.result == bound.outputs[0].dtype:
            return lambda x, out: np.copyto(out, castable(x, out.dtype), casting="unsafe")
        return _in_pieces(lambda x: x, bound.loop)
    if name == "round":
        loop = (FLOAT32,) if bound.result == BFLOAT16 else bound.loop
        return _in_pieces(lambda x: np.round(x, **bound.params).astype(bound.result), loop)
    if name in ("clip", "where"):
        return _in_pieces(getattr(np, name), bound.loop)
    run = _ufunc(bound)
    return partial(_integer_power, run) if name == "pow" and bound.fallible else run


def castable(x: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """`x` without the imaginary part that a cast to `dtype` would drop with a warning."""
    return x.real if x.dtype.kind == "c" and dtype.kind not in "cb" else x


def _ufunc(bound: Bound) -> Run:
    ufunc: np.ufunc = getattr(np, bound.op.name)  # The name is the op table's, not a client's.
    signature = (*bound.loop, bound.result)
    if signature == tuple([spec.dtype for spec in bound.inputs + bound.outputs]):
        return ufunc
    if len(set(bound.loop)) > 1:
        return ufunc  # int64 with uint64: NumPy finds that loop itself, but not by signature.
    return partial(ufunc, signature=signature, casting="unsafe")


def _integer_power(run: Run, x: NDArray[Any], exponent: NDArray[Any], out: NDArray[Any]) -> None:
    check_exponent(exponent.min())  # NumPy would find out half-way through writing.
    run(x, exponent, out)


def _in_pieces(function: Callable[..., Any], loop: tuple[DType, ...]) -> Run:
    """Adapt a function that allocates its result, so that it never allocates much."""

    def run(*arrays: NDArray[Any]) -> None:
        *operands, out = arrays
        if out.size <= _PIECE:
            pairs = zip(operands, loop, strict=True)
            out[...] = function(*[castable(x, to).astype(to, copy=False) for x, to in pairs])
            return
        operands = [np.broadcast_to(x, out.shape) if x.ndim else x for x in operands]
        for block in blocks(out.shape, _PIECE):
            run(*[x[block] if x.ndim else x for x in operands], out[block])

    return run
