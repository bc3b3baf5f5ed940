"""Gradients of products and factorisations. None waits: a breakdown is raised by a later read.

As in PyTorch and JAX, an op that reads one triangle of a symmetric matrix has a symmetric gradient.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from fartensor import _numpy as xp
from fartensor import linalg
from fartensor._autograd.rules.reductions import products_of_others
from fartensor._autograd.table import define
from fartensor._core.tensor import Tensor
from fartensor_protos.spec import Shape

_Gradients = Mapping[int, Tensor]


def _of_matrices(g: Tensor, shapes: Sequence[Shape]) -> Tensor:
    """The gradient of a product, with the axes that vector operands left out."""
    g = g[..., None] if len(shapes[1]) == 1 else g
    return g[..., None, :] if len(shapes[0]) == 1 else g


def _rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x.reshape(prod(x.shape[:-1]), x.shape[-1])


def _left_factor(g: Tensor, x2: Tensor, shapes: Sequence[Shape]) -> Tensor:
    return _of_matrices(g, shapes) @ (x2[None] if x2.ndim == 1 else x2.mT)


def _right_factor(g: Tensor, x1: Tensor, shapes: Sequence[Shape]) -> Tensor:
    g, x1 = _of_matrices(g, shapes), x1[None] if x1.ndim == 1 else x1
    if len(shapes[1]) > 2:
        return x1.mT @ g
    # One product sums over the batch too, and takes no memory for a result for each matrix.
    total = _rows(x1).mT @ _rows(g)
    return total[:, 0] if len(shapes[1]) == 1 else total


define("matmul", _left_factor, _right_factor)


def _solve(a: Tensor, b: Tensor) -> Tensor:
    return linalg.solve(a, b, check=False)


def _inverse_transposed(x: Tensor) -> Tensor:
    return linalg.inv(x, check=False).mT


def _right_side(g: Tensor, x1: Tensor, shapes: Sequence[Shape]) -> Tensor:
    return _solve(x1.mT, g[..., None])[..., 0] if len(shapes[1]) == 1 else _solve(x1.mT, g)


def _coefficients(g: Tensor, x1: Tensor, y: Tensor, shapes: Sequence[Shape]) -> Tensor:
    pulled = -_right_side(g, x1, shapes)
    return pulled[..., None] * y[..., None, :] if len(shapes[1]) == 1 else pulled @ y.mT


def _det(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The cofactors. The SVD gives those of a singular matrix too.

    But its own gradient is undefined at equal singular values, as those of the identity are. So
    cofactors that will be differentiated again come from the inverse.
    """
    if x.requires_grad:
        return (g * y)[..., None, None] * _inverse_transposed(x)
    u, values, vh = linalg.svd(x)
    scales = (g * xp.sign(linalg.det(u @ vh)))[..., None] * products_of_others(values)
    return u * scales[..., None, :] @ vh


def _slogdet(g: _Gradients, x: Tensor) -> Tensor:
    return g[1][..., None, None] * _inverse_transposed(x) if 1 in g else xp.zeros_like(x)


define("linalg.solve", _coefficients, _right_side)
define("linalg.inv", lambda g, y: -(y.mT @ g @ y.mT))
define("linalg.det", _det)
define("linalg.slogdet", _slogdet, several_results=True)


def _symmetric(x: Tensor) -> Tensor:
    return (x + x.mT) / 2


def _mirrored(x: Tensor) -> Tensor:
    """The symmetric matrices that have the lower triangles of `x`."""
    return xp.tril(x) + xp.tril(x, -1).mT


def _cholesky(g: Tensor, y: Tensor) -> Tensor:
    inner = _mirrored(y.mT @ g) / 2
    return _symmetric(_solve(y.mT, _solve(y.mT, inner).mT))


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, and zeros on the diagonal.

    Equal values are harmless if nothing depends on their vectors, which is where `x` is zero.
    """
    gaps = values[..., None, :] - values[..., None]
    diagonal = xp.eye(x.shape[-1], dtype=bool, device=x.device)
    skipped = diagonal | (gaps == 0) & (x == 0)
    return xp.where(skipped, 0, x / xp.where(skipped, 1, gaps))


def _eigh(g: _Gradients, ys: Sequence[Tensor]) -> Tensor:
    values, vectors = ys
    total: Any = vectors * g[0][..., None, :] if 0 in g else 0
    if 1 in g:
        turn = vectors.mT @ g[1]
        total = total + vectors @ _over_gaps((turn - turn.mT) / 2, values)
    return _symmetric(total @ vectors.mT)


define("linalg.cholesky", _cholesky)
define("linalg.eigh", _eigh, several_results=True)
define("linalg.eigvalsh", lambda g, x, *, UPLO="L": _eigh({0: g}, linalg.eigh(x, UPLO)))


def _leading(basis: Tensor, g: Tensor | None, rank: int) -> tuple[Tensor, Tensor]:
    """The first `rank` columns of an orthogonal matrix, and their gradient.

    The other columns are any basis of the remaining space, and move only to stay clear of these.
    """
    g = xp.zeros_like(basis) if g is None else g
    if basis.shape[-1] == rank:
        return basis, g
    first, rest = basis[..., :rank], basis[..., rank:]
    return first, g[..., :rank] - rest @ (g[..., rank:].mT @ first)


def _through_left_vectors(u: Tensor, g: Tensor, values: Tensor, vh: Tensor) -> Tensor:
    turn = u.mT @ g
    total = u @ (_over_gaps(turn - turn.mT, values * values) * values[..., None, :])
    if u.shape[-2] > u.shape[-1]:
        outward = g - u @ turn
        unused = (outward == 0) & (values[..., None, :] == 0)
        total = total + outward / xp.where(unused, 1, values[..., None, :])
    return total @ vh


def _svd(g: _Gradients, ys: Sequence[Tensor]) -> Tensor:
    left, values, right = ys
    rank = values.shape[-1]
    u, vh = left[..., :rank], right[..., :rank, :]
    total: Any = u * g[1][..., None, :] @ vh if 1 in g else 0
    if 0 in g:
        total = total + _through_left_vectors(*_leading(left, g[0], rank), values, vh)
    if 2 in g:
        total = total + _through_left_vectors(*_leading(right.mT, g[2].mT, rank), values, u.mT).mT
    return xp.asarray(total)


def _qr(g: _Gradients, ys: Sequence[Tensor]) -> Tensor:
    rank = min(ys[1].shape[-2:])
    q, gq = _leading(ys[0], g.get(0), rank)
    r = ys[1][..., :rank, :]
    gr = g[1][..., :rank, :] if 1 in g else xp.zeros_like(r)
    # Of a wide matrix, the first columns settle `q`. The rest of `r` is `q.mT` times the others.
    square, wide = r[..., :rank], r.shape[-1] > rank
    if wide:
        gq = gq + q @ r[..., rank:] @ gr[..., rank:].mT
    inner = _mirrored(square @ gr[..., :rank].mT - gq.mT @ q)
    first = _solve(square, (gq + q @ inner).mT).mT
    return xp.concat([first, q @ gr[..., rank:]], -1) if wide else first


define("linalg.svd", _svd, several_results=True)
define("linalg.svdvals", lambda g, x: _svd({1: g}, linalg.svd(x, full_matrices=False)))
define("linalg.qr", _qr, several_results=True)
