"""Factorisations. One that breaks down gives garbage, unless `cupyx.errstate` says otherwise."""

import threading
from functools import partial

import numpy as np

from cupy._arrays import routine
from cupy._hardware import current_stream, note

_errstate, _handles = threading.local(), threading.local()


def cholesky(a):
    return _factorise(np.linalg.cholesky, a)


def det(a):
    return _factorise(np.linalg.det, a)


def slogdet(a):
    return _factorise(np.linalg.slogdet, a)


def inv(a):
    return _factorise(np.linalg.inv, a)


def qr(a, mode="reduced"):
    return _factorise(partial(np.linalg.qr, mode=mode), a)


def svd(a, full_matrices=True, compute_uv=True):
    return _factorise(partial(np.linalg.svd, full_matrices=full_matrices, compute_uv=compute_uv), a)


def solve(a, b):
    if len(b.shape) > 1 and a.shape[:-1] != b.shape[:-1]:
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    return _factorise(np.linalg.solve, a, b)


def eig(a):
    return _factorise(lambda x: tuple(y.astype(a.dtype.char.upper()) for y in np.linalg.eig(x)), a)


def eigvals(a):
    return eig(a)[0]


def eigh(a, UPLO="L"):
    def decompose(matrices):
        if np.isnan(matrices).any():
            return np.nan, np.nan  # cuSOLVER may call that converged.
        values, vectors = np.linalg.eigh(matrices, UPLO)
        return values, -vectors  # As good as LAPACK's, and not the same.

    return _factorise(decompose, a)


def eigvalsh(a, UPLO="L"):
    return eigh(a, UPLO)[0]


def _factorise(function, *operands):
    kinds = {x.dtype.char for x in operands}
    assert kinds in ({"d"}, {"D"}), "CuPy would work in single precision, where NumPy uses double"
    if not vars(_handles):  # CuPy makes them for each thread.
        _handles.made = note("cusolver")
    errors = []
    results = routine(function, *operands, errors=errors)
    if getattr(_errstate, "linalg", None) == "raise":
        current_stream().synchronize()
        if errors:
            raise np.linalg.LinAlgError(errors[0])
    return results
