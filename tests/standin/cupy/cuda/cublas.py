"""cuBLAS's general products, on matrices that lie column by column."""

import ctypes
import time
from itertools import count

import ml_dtypes
import numpy as np

from cupy._hardware import CONTROL, current, current_stream, note

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F = 68, 70
CUBLAS_GEMM_DEFAULT = -1

_NO_SUMS_IN_HALVES = 16
_DTYPES = {0: "f4", 1: "f8", 2: "f2", 4: "c8", 5: "c16", 14: ml_dtypes.bfloat16}

_numbers = count(1)
_devices, _modes = {}, {}


def create():
    note("cublas")
    handle = next(_numbers)
    _devices[handle] = current.device
    return handle


def setMathMode(handle, mode):
    _modes[handle] = mode


def gemmEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc,
    computeType, algo,
):  # fmt: skip
    a, b, c = (A, Atype, lda, 0), (B, Btype, ldb, 0), (C, Ctype, ldc, 0)
    gemmStridedBatchedEx(
        handle, transa, transb, m, n, k, alpha, *a, *b, beta, *c, 1, computeType, algo
    )


def gemmStridedBatchedEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta,
    C, Ctype, ldc, strideC, batchCount, computeType, algo,
):  # fmt: skip
    stream, dtype = current_stream(), np.dtype(_DTYPES[Ctype])
    wide = np.dtype("f4") if dtype.itemsize == 2 else dtype
    assert _devices[handle] == current.device, "the handle belongs to another device"
    assert stream._captured is None, "CuPy refuses cuBLAS during a capture"
    assert Atype == Btype == Ctype
    assert computeType == (CUBLAS_COMPUTE_64F if wide.char in "dD" else CUBLAS_COMPUTE_32F)
    assert _modes.get(handle) == _NO_SUMS_IN_HALVES, "partial sums might be rounded to halves"
    assert all(0 < x < 1 << 31 for x in (m, n, k, lda, ldb, ldc, batchCount))
    assert [_at(x, wide, (), ())[()] for x in (alpha, beta)] == [1, 0]

    def matrices(address, rows, columns, leading, stride, transposed):
        rows, columns = (columns, rows) if transposed else (rows, columns)
        assert leading >= rows, "the leading dimension is too short"
        assert stride >= 0
        found = _at(address, dtype, (batchCount, rows, columns), (stride, 1, leading))
        return found.transpose(0, 2, 1) if transposed else found

    a, b = matrices(A, m, k, lda, strideA, transa), matrices(B, k, n, ldb, strideB, transb)
    c = matrices(C, m, n, ldc, strideC, False)

    def multiply():
        while (CONTROL / "hold").exists():
            (CONTROL / "held").touch()
            time.sleep(0.01)
        with np.errstate(all="ignore"):
            c[...] = a.astype(wide) @ b.astype(wide)

    note("library")
    stream._queue(multiply)


def _at(address, dtype, shape, steps):
    size = 1 + sum((length - 1) * step for length, step in zip(shape, steps, strict=True))
    memory = (ctypes.c_char * (size * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memory, 0, [step * dtype.itemsize for step in steps])
