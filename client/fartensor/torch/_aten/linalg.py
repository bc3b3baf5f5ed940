"""Products, factorisations and Fourier transforms."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fartensor import _numpy as xp
from fartensor import fft, linalg
from fartensor._core.tensor import Tensor, layout_of, spec_of
from fartensor._numpy.conditions import provided
from fartensor._numpy.precision import in_single
from fartensor.torch._promotion import cast
from fartensor.torch._table import lowers
from fartensor.torch._tensors import Later
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError
from fartensor_protos.spec import Spec, is_row_major

_INT32 = DTYPES["int32"]
# Taylor's series is exact in double precision for a norm of up to 1, by this many terms.
_EXP_TERMS = 18


def _product(ranks: tuple[int, int], a: Tensor, b: Tensor) -> Tensor:
    if a.dtype != b.dtype:
        raise DTypeError(f"expected operands of the same dtype, but got {a.dtype} and {b.dtype}")
    if (a.ndim, b.ndim) != ranks or a.shape[:-2] != b.shape[:-2]:
        raise ShapeError(f"shapes {a.shape} and {b.shape} cannot be multiplied")
    return a @ b


def _added(
    product: Callable[..., Tensor],
    x: Tensor,
    a: Tensor,
    b: Tensor,
    *,
    beta: Any = 1,
    alpha: Any = 1,
) -> Tensor:
    """With `beta` of 0, not even a NaN in `x` counts."""
    y = product(a, b)
    if x.dtype != y.dtype:
        raise DTypeError(f"expected operands of the same dtype, but got {x.dtype} and {y.dtype}")
    total, x = in_single(y), in_single(x)
    total = total if alpha == 1 else total * cast(alpha, total.dtype)
    if beta:
        total = total + xp.broadcast_to(x if beta == 1 else x * cast(beta, x.dtype), y.shape)
    return total.astype(y.dtype, copy=False)


_mm, _bmm = partial(_product, (2, 2)), partial(_product, (3, 3))
lowers("mm.default")(_mm)
lowers("bmm.default")(_bmm)
lowers("dot")(partial(_product, (1, 1)))
lowers("vdot")(lambda a, b: _product((1, 1), a.conj() if a.dtype.kind == "c" else a, b))
lowers("addmm.default")(partial(_added, _mm))
lowers("addmv")(partial(_added, partial(_product, (2, 1))))
lowers("baddbmm.default")(partial(_added, _bmm))
lowers("addbmm", wide=True)(partial(_added, lambda a, b: _bmm(a, b).sum(0, dtype=a.dtype)))
lowers("_int_mm")(lambda a, b: _mm(a.astype(_INT32), b.astype(_INT32)))


def _adjoint(x: Tensor) -> Tensor:
    return x.conj().mT if x.dtype.kind == "c" else x.mT


def _info(result: Tensor, batch: tuple[int, ...]) -> Tensor:
    """Zeros that share the result's failure: we raise where LAPACK would give a code."""
    depends = (result != result).any() & False
    return xp.broadcast_to(depends, batch).astype(_INT32)


def _lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """The server has no such op, so this eliminates one column at a time. Pivots count from 1."""
    *batch, rows, columns = a.shape
    lu, pivots = a.copy(), xp.zeros((*batch, min(rows, columns)), _INT32, device=a.device)
    for at in range(min(rows, columns)):
        column = lu[..., at:, at]
        sizes = abs(column.real) + abs(column.imag) if a.dtype.kind == "c" else abs(column)
        best = sizes.argmax(-1, keepdims=True) + at
        pivots[..., at : at + 1] = best + 1
        _swap(lu, at, best)
        pivot = lu[..., at : at + 1, at : at + 1]
        lu[..., at + 1 :, at : at + 1] /= xp.where(pivot == 0, 1, pivot)
        lu[..., at + 1 :, at + 1 :] -= (
            lu[..., at + 1 :, at : at + 1] * lu[..., at : at + 1, at + 1 :]
        )
    return lu, pivots


def _swap(x: Tensor, row: int, others: Tensor) -> None:
    chosen = xp.take_along_axis(x, others[..., None], -2)
    xp.put_along_axis(x, others[..., None], x[..., row : row + 1, :].copy(), -2)
    x[..., row : row + 1, :] = chosen


def _lu_later(a: Tensor) -> tuple[Later, Later]:
    """Only gradients use these."""
    kept = a.copy()
    return (
        Later(a.device, Spec(a.shape, a.dtype), lambda: _lu(kept)[0]),
        Later(a.device, Spec(a.shape[:-1], _INT32), lambda: _lu(kept)[1]),
    )


def _as_determinants_have_it(a: Tensor) -> Tensor:
    """Their gradients count on PyTorch's saving of a copy, by which it factorises the transpose."""
    return a.mT if a.dtype.kind != "c" and is_row_major(spec_of(a), layout_of(a)) else a


@lowers("linalg_lu_factor_ex")
def _lu_factor(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Any:
    if not pivot:
        raise NotImplementedError("aten::linalg_lu_factor_ex is not implemented without pivoting")
    lu, pivots = _lu(a)
    is_zero = xp.diagonal(lu, 0, -2, -1) == 0
    first = xp.concat([is_zero, xp.ones((*a.shape[:-2], 1), bool, device=a.device)], -1).argmax(-1)
    if check_errors:
        lu = provided(~is_zero, lu, ArgumentError("the matrix is singular"))
    return lu, pivots, xp.where(is_zero.any(-1), first + 1, 0).astype(_INT32)


@lowers("lu_unpack")
def _lu_unpack(lu: Tensor, pivots: Tensor, data: bool = True, permutation: bool = True) -> Any:
    *batch, rows, columns = lu.shape
    rank, one = min(rows, columns), xp.eye(rows, dtype=lu.dtype, device=lu.device)
    p = lower = upper = _nothing(lu)
    if permutation:
        p = xp.broadcast_to(one, (*batch, rows, rows)).copy()
        for at in range(rank):
            _swap(p, at, pivots[..., at : at + 1] - 1)
        p = p.mT
    if data:
        lower = xp.tril(lu[..., :rank], -1) + one[:, :rank]
        upper = xp.triu(lu[..., :rank, :])
    return p, lower, upper


lowers("linalg_lu")(lambda a, pivot=True: _lu_unpack(*_lu_factor(a, pivot=pivot)[:2]))


def _solved(a: Tensor, b: Tensor, left: bool = True) -> Tensor:
    return linalg.solve(a, b) if left else linalg.solve(a.mT, b.mT).mT


@lowers("linalg_lu_solve")
def _lu_solve(
    lu: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Any:
    p, lower, upper = _lu_unpack(lu, pivots)
    a = p @ lower @ upper
    return _solved(_adjoint(a) if adjoint else a, b, left)


@lowers("_linalg_solve_ex")
def _solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    x = _solved(a, b[..., None], left)[..., 0] if is_vector else _solved(a, b, left)
    return x, *_lu_later(a), _info(x, a.shape[:-2])


@lowers("linalg_solve_triangular")
def _solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    triangle = xp.triu(a, int(unitriangular)) if upper else xp.tril(a, -unitriangular)
    if unitriangular:
        triangle = triangle + xp.eye(a.shape[-1], dtype=a.dtype, device=a.device)
    return _solved(triangle, b, left)


@lowers("triangular_solve")
def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, turn: bool = False, unit: bool = False
) -> Any:
    x = _solve_triangular(a.mT if turn else a, b, upper=upper != turn, unitriangular=unit)
    return x, xp.broadcast_to(a, (*x.shape[:-2], *a.shape[-2:]))


@lowers("_cholesky_solve_helper")
def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = xp.tril(_adjoint(factor) if upper else factor)
    return linalg.solve(_adjoint(lower), linalg.solve(lower, b))


@lowers("cholesky_inverse")
def _cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    inverse = linalg.inv(xp.tril(_adjoint(factor) if upper else factor))
    return _adjoint(inverse) @ inverse


@lowers("cholesky")
def _cholesky(a: Tensor, upper: bool = False) -> Tensor:
    return _adjoint(linalg.cholesky(_adjoint(a))) if upper else linalg.cholesky(a)


@lowers("linalg_cholesky_ex")
def _cholesky_ex(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    return (factor := _cholesky(a, upper)), _info(factor, a.shape[:-2])


lowers("linalg_inv_ex")(lambda a, **_: ((x := linalg.inv(a)), _info(x, a.shape[:-2])))
lowers("_linalg_det")(lambda a: (linalg.det(a), *_lu_later(_as_determinants_have_it(a))))
lowers("_linalg_slogdet")(lambda a: (*linalg.slogdet(a), *_lu_later(_as_determinants_have_it(a))))
lowers("linalg_eig")(lambda a: tuple(linalg.eig(a)))
lowers("_linalg_eigvals")(linalg.eigvals)


def _nothing(like: Tensor) -> Tensor:
    return xp.zeros(0, like.dtype, device=like.device)


@lowers("_linalg_eigh")
def _eigh(a: Tensor, triangle: Any = "L", vectors: bool = True) -> Any:
    return (
        tuple(linalg.eigh(a, triangle)) if vectors else (linalg.eigvalsh(a, triangle), _nothing(a))
    )


@lowers("_linalg_svd")
def _svd(a: Tensor, full: bool = False, vectors: bool = True, *, driver: Any = None) -> Any:
    if vectors:
        return tuple(linalg.svd(a, full_matrices=full))
    return _nothing(a), linalg.svdvals(a), _nothing(a)


@lowers("linalg_qr")
def _qr(a: Tensor, mode: Any = "reduced") -> Any:
    q, r = linalg.qr(a, mode="reduced" if mode == "r" else mode)
    return _nothing(a) if mode == "r" else q, r


@lowers("linalg_matrix_exp", wide=True)
def _matrix_exp(a: Tensor) -> Any:
    """By scaling and squaring. How often to square is read from the server."""
    if not a.size:
        return a
    wide = a.astype(xp.result_type(a.dtype, "float64"))
    norms = abs(wide).sum(-2, keepdims=True).max(-1, keepdims=True)
    squarings = xp.where(xp.isfinite(norms), xp.maximum(xp.ceil(xp.log2(norms)), 0), 0)
    scaled, one = wide * xp.exp2(-squarings), xp.eye(a.shape[-1], device=a.device)
    total = one + scaled / _EXP_TERMS
    for term in range(_EXP_TERMS - 1, 0, -1):
        total = one + scaled @ total / term
    for done in range(int(squarings.max())):
        total = xp.where(done < squarings, total @ total, total)
    return total.astype(a.dtype)


def _norm(code: int, forward: bool) -> Any:
    """PyTorch's code is for a division by 1, by the root of the length, or by the length."""
    return ("backward", "ortho", "forward")[code if forward else 2 - code]


@lowers("_fft_c2c")
def _fft(x: Tensor, dims: list[int], code: int, forward: bool) -> Tensor:
    return (
        (fft.fftn if forward else fft.ifftn)(x, axes=dims, norm=_norm(code, forward)) if dims else x
    )


@lowers("_fft_r2c")
def _rfft(x: Tensor, dims: list[int], code: int, half: bool) -> Tensor:
    return (fft.rfftn if half else fft.fftn)(x, axes=dims, norm=_norm(code, True))


@lowers("_fft_c2r")
def _irfft(x: Tensor, dims: list[int], code: int, last: int) -> Tensor:
    lengths = [*[x.shape[axis] for axis in dims[:-1]], last]
    return fft.irfftn(x, s=lengths, axes=dims, norm=_norm(code, False))
