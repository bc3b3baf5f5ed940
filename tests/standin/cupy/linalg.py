"""Factorisations. One that breaks down gives garbage, unless `cupyx.errstate` says otherwise."""

import threading

import numpy as np

from cupy._arrays import ndarray, on_host
from cupy._hardware import current_stream

_errstate = threading.local()


def cholesky(a):
    return _factorise(np.linalg.cholesky, [a], (a.shape, a.dtype))[0]


def inv(a):
    return _factorise(np.linalg.inv, [a], (a.shape, a.dtype))[0]


def solve(a, b):
    if len(b.shape) > 1 and a.shape[:-1] != b.shape[:-1]:
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    shape = b.shape if len(b.shape) > 1 else a.shape[:-1]
    return _factorise(np.linalg.solve, [a, b], (shape, a.dtype))[0]


def eigh(a, UPLO="L"):
    def decompose(matrices):
        if np.isnan(matrices).any():
            return np.nan, np.nan  # cuSOLVER may call that converged.
        values, vectors = np.linalg.eigh(matrices, UPLO)
        return values, -vectors  # As good as LAPACK's, and not the same.

    return _factorise(decompose, [a], (a.shape[:-1], a.dtype.char.lower()), (a.shape, a.dtype))


def _factorise(function, operands, *specs):
    assert {x.dtype.char for x in operands} in [{char} for char in "fdFD"]
    results = [ndarray(shape, dtype, order="F") for shape, dtype in specs]
    given, outs = ([on_host(x) for x in arrays] for arrays in (operands, results))
    errors = []

    def work():
        try:
            values = function(*given)
        except np.linalg.LinAlgError as error:
            errors.append(str(error))
        else:
            for out, value in zip(outs, values if len(outs) > 1 else [values], strict=True):
                out[...] = value

    current_stream()._queue(work)
    if getattr(_errstate, "linalg", None) == "raise":
        current_stream().synchronize()
        if errors:
            raise np.linalg.LinAlgError(errors[0])
    return results
