"""The factorisations whose results are small, as `numpy.linalg` does them but without the GIL."""

from collections.abc import Callable
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from fartensor_backends.cpu.kernels.table import KEEPS_THE_GIL, UNLOCKED, Array
from fartensor_protos.dtypes import COMPLEX128, FLOAT64, DType
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Shape

_BRIEF = 1 << 12  # Elements of all the matrices.

_gufuncs = import_module("numpy.linalg._umath_linalg")


def function_for(bound: Bound) -> Callable[..., Any]:
    """One that is called as NumPy's function of the op's name is."""
    name, given = bound.op.name.removeprefix("linalg."), bound.inputs[0]
    *_, rows, columns = given.shape
    count = prod(batch_of(bound))
    turns = count * min(rows, columns) if name == "qr" else bound.outputs[0].size
    if UNLOCKED and name in _UNLOCKED and turns <= KEEPS_THE_GIL and given.size >= _BRIEF:
        return _UNLOCKED[name]
    function: Callable[..., Any] = getattr(np.linalg, name)
    return function


def batch_of(bound: Bound) -> Shape:
    return np.broadcast_shapes(*[x.shape[:-2] for x in bound.inputs])


def _double(*arrays: Array) -> DType:
    return COMPLEX128 if any(x.dtype.kind == "c" for x in arrays) else FLOAT64


def _call(
    name: str, operands: list[Array], lengths: Shape, *results: tuple[Shape, DType]
) -> list[Array]:
    """The operands are matrices with the same leading axes, which each result has too."""
    *batch, rows, columns = operands[0].shape
    # Before NumPy 2.1, some have one variant for wide matrices and one for tall ones.
    variant = f"{name}_{'m' if rows < columns else 'n'}"
    gufunc = getattr(_gufuncs, name if hasattr(_gufuncs, name) else variant)
    dtype, count = _double(*operands), prod(batch)
    stacks = [x.astype(dtype, copy=False).reshape(count, *x.shape[-2:]) for x in operands]
    outputs = [np.empty((count, *shape), kind) for shape, kind in results]
    if UNLOCKED.call(gufunc, stacks + outputs, lengths) and name not in ("det", "slogdet"):
        raise np.linalg.LinAlgError
    return [x.reshape((*batch, *x.shape[1:])) for x in outputs]


def _det(x: Array) -> Array:
    return _call("det", [x], x.shape[-1:], ((), _double(x)))[0]


def _slogdet(x: Array) -> tuple[Array, ...]:
    return tuple(_call("slogdet", [x], x.shape[-1:], ((), _double(x)), ((), FLOAT64)))


def _eigvals(x: Array) -> Array:
    return _call("eigvals", [x], x.shape[-1:], (x.shape[-1:], COMPLEX128))[0]


def _eigvalsh(x: Array, UPLO: str) -> Array:
    name = "eigvalsh_lo" if UPLO == "L" else "eigvalsh_up"
    return _call(name, [x], x.shape[-1:], (x.shape[-1:], FLOAT64))[0]


def _svdvals(x: Array) -> Array:
    rank = min(x.shape[-2:])
    return _call("svd", [x], (*x.shape[-2:], rank), ((rank,), FLOAT64))[0]


def _solve(a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    batch, shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), b.shape[-2:]
    operands = [np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)]
    return _call("solve", operands, shape, (shape, _double(a, b)))[0]


def _qr(x: Array, mode: str) -> tuple[Array, Array]:
    *_, rows, columns = x.shape
    rank, packed = min(rows, columns), x.astype(_double(x), "C")  # LAPACK overwrites it.
    (scales,) = _call("qr_r_raw", [packed], (rows, columns, rank), ((rank,), packed.dtype))
    if mode == "complete" and rows > columns:
        return _gufuncs.qr_complete(packed, scales), np.triu(packed)
    return _gufuncs.qr_reduced(packed[..., :rank], scales), np.triu(packed[..., :rank, :])


_UNLOCKED: dict[str, Callable[..., Any]] = {
    "det": _det,
    "eigvals": _eigvals,
    "eigvalsh": _eigvalsh,
    "qr": _qr,
    "slogdet": _slogdet,
    "solve": _solve,
    "svdvals": _svdvals,
}
