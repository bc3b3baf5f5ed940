"""`matmul` in blocks, between which it can be cancelled, and in which it never has the GIL."""

import numpy as np

from fartensor_backends.cancelling import check_cancelled, checking
from fartensor_backends.cpu.kernels.table import KEEPS_THE_GIL, TOTALS, UNLOCKED, Array
from fartensor_protos.dtypes import BOOL, FLOAT16, FLOAT32, DType

# Multiplications in a block. BLAS's are for each thread, and for elements of one byte.
_BLAS_BLOCK, _BOOL_BLOCK, _BLOCK = 1 << 35, 1 << 27, 1 << 24
# The result is cut until its sides are this short, and only then are the sums. BLAS packs the
# operands anew for each block, which costs little for blocks of this size.
_BLAS_SIDE, _SIDE = 768, 64
_GRAIN = 48  # BLAS's kernels have no remainder of this, which they would add up in another way.
_BRIEF = 1 << 17
_HALF_TERMS, _LONG_HALF_DOT = 1 << 16, 1 << 26


class Multiplier:
    """For operands and a result that all have one dtype."""

    def __init__(self, dtype: DType, threads: int) -> None:
        self._dtype, self._has_blas = dtype, dtype.kind in "fc" and dtype != FLOAT16
        if self._has_blas:
            width = dtype.itemsize * (2 if dtype.kind == "c" else 1)
            self._block, self._side = _BLAS_BLOCK * threads // width, _BLAS_SIDE
        else:
            # Sums of halves must keep their order, and those of bools end at the first true term.
            self._block = _BOOL_BLOCK if dtype == BOOL else _BLOCK
            self._side = _SIDE if dtype.kind in "iu" else 1

    def is_brief(self, size: int, terms: int) -> bool:
        """Whether one call of NumPy's will do, for a result of this size."""
        return size * terms <= (self._block if size > KEEPS_THE_GIL else _BRIEF)

    def workspace(self, size: int, terms: int) -> int:
        if min(size, self._side**2) * terms <= self._block:
            return 0
        if self._dtype == FLOAT16:
            return 3 * _HALF_TERMS * FLOAT32.itemsize
        return min(size, self._side**2) * self._dtype.itemsize

    def __call__(self, a: Array, b: Array, out: Array) -> None:
        if b.ndim == 1:
            b, out = b[:, None], out[..., None]
        if a.ndim == 1:
            a, out = a[None], out[..., None, :]
        a, b = (np.broadcast_to(x, out.shape[:-2] + x.shape[-2:]) for x in (a, b))
        self._stacks(a, b, out)

    def _stacks(self, a: Array, b: Array, out: Array) -> None:
        if out.ndim == 2:
            self._matrices(a, b, out)
        elif step := self._block // (out[0].size * a.shape[-1]):
            for at in range(0, len(out), step):
                _at_once(a[at : at + step], b[at : at + step], out[at : at + step])
        else:
            for parts in zip(a, b, out, strict=True):
                self._stacks(*parts)

    def _matrices(self, a: Array, b: Array, out: Array) -> None:
        (rows, columns), half = out.shape, max(out.shape) // 2
        half -= half % _GRAIN if half > _GRAIN else 0
        if out.size * len(b) <= self._block:
            _at_once(a, b, out)
        elif max(rows, columns) <= self._side:
            (_half_dot if self._dtype == FLOAT16 else self._long_sums)(a, b, out)
        elif self._has_blas and a.__array_interface__ == b.T.__array_interface__:
            # As in NumPy, `a @ a.T` is half the work, and exactly symmetric.
            self._matrices(a[:half], b[:, :half], out[:half, :half])
            self._matrices(a[half:], b[:, half:], out[half:, half:])
            self._matrices(a[:half], b[:, half:], out[:half, half:])
            for at in checking(range(0, half, _SIDE)):
                strip = slice(at, min(at + _SIDE, half))
                out[half:, strip] = out[strip, half:].T
        elif rows >= columns:
            self._matrices(a[:half], b, out[:half])
            self._matrices(a[half:], b, out[half:])
        else:
            self._matrices(a, b[:, :half], out[:, :half])
            self._matrices(a, b[:, half:], out[:, half:])

    def _long_sums(self, a: Array, b: Array, out: Array) -> None:
        step, part = max(self._block // out.size, 1), np.empty(out.shape, out.dtype)
        _at_once(a[:, :step], b[:step], out)
        for at in range(step, len(b), step):
            _at_once(a[:, at : at + step], b[at : at + step], part)
            out += part


def _half_dot(a: Array, b: Array, out: Array) -> None:
    """NumPy adds the products one by one in float32, and rounds only the total."""
    if len(b) <= _LONG_HALF_DOT:
        _at_once(a, b, out)
        return
    total = FLOAT32.type(0)
    for at in checking(range(0, len(b), _HALF_TERMS)):
        terms = np.multiply(a[0, at : at + _HALF_TERMS], b[at : at + _HALF_TERMS, 0], dtype=FLOAT32)
        terms[0] += total
        if TOTALS:
            TOTALS.scan(*[terms.reshape(1, -1, 1)] * 2, False)
        total = terms[-1] if TOTALS else np.cumsum(terms)[-1]
    out[...] = total


def _at_once(a: Array, b: Array, out: Array) -> None:
    check_cancelled()
    if out.size > KEEPS_THE_GIL or not UNLOCKED:
        np.matmul(a, b, out)
    elif out.ndim > 3:
        for parts in zip(a, b, out, strict=True):
            _at_once(*parts)
    else:
        arrays = [x if x.ndim == 3 else x[None] for x in (a, b, out)]
        UNLOCKED.call(np.matmul, arrays, (*a.shape[-2:], b.shape[-1]))
