"""How far two correct runs of the same commands may differ, storage by storage.

NumPy picks among its loops by strides and lengths. They differ in the bits of a NaN, in the sign of
some zeros, in the last bits of a transcendental function, and in the order of a sum.
"""

from enum import IntEnum
from typing import NamedTuple

import ml_dtypes
import numpy as np

from fartensor_protos import ops
from fartensor_protos.dtypes import DType, kind

_MOVES = {"copy", "where", "concat", "stack", "take", "put", "tril", "triu", "to", "full"}
_EXTREMES = {"maximum", "minimum", "fmax", "fmin", "clip", "max", "min", "sort", "cumulative_max"}
_SUMS = {"sum", "mean", "matmul"}
_TRANSCENDENTAL = set(
    """exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh
    atanh cbrt atan2 hypot logaddexp pow""".split()  # noqa: SIM905
)
_INEXACT_IF_COMPLEX = {"multiply", "square", "abs", "divide", "reciprocal"}
# The value of their result does not depend on the sign of a zero, or on the bits of a NaN.
_BLIND = _MOVES | _EXTREMES | _SUMS | (ops.elementwise.PREDICATES - {"signbit"})
_BLIND |= {"add", "subtract", "multiply", "negative", "abs", "astype", "square", "any", "all"}


class Level(IntEnum):
    SAME_BITS = 0
    SAME_VALUES = 1
    CLOSE = 2
    UNKNOWN = 3


class Doubt(NamedTuple):
    level: Level = Level.SAME_BITS
    relative: float = 0
    absolute: float = 0

    def joined(self, other: "Doubt") -> "Doubt":
        return Doubt(*map(max, self, other))

    def seen_as(self, dtype: DType, stored: DType) -> "Doubt":
        """Of the same bytes under another dtype."""
        return UNKNOWN if self.level and dtype != stored else self

    def allows(self, found: np.ndarray, expected: np.ndarray) -> bool:
        if self.level == Level.UNKNOWN or found.tobytes() == expected.tobytes():
            return True
        if self.level == Level.SAME_BITS:
            return False
        a, b = _wide(found), _wide(expected)
        return bool(np.allclose(a, b, self.relative, self.absolute, equal_nan=True))


UNKNOWN = Doubt(Level.UNKNOWN)


def of_result(name: str, inputs: list[np.ndarray], given: Doubt, result: np.ndarray) -> Doubt:
    """`given` is the doubt about the inputs."""
    if given.level > Level.SAME_VALUES or (given.level and name not in _BLIND):
        return UNKNOWN
    if name in ops.elementwise.COMPARISONS and any(map(_has_odd_bools, inputs)):
        return UNKNOWN
    dtypes = [x.dtype for x in (*inputs, result) if kind(x.dtype) in "fc"]
    is_complex = any(dtype.kind == "c" for dtype in dtypes)
    rounds = name in _SUMS | _TRANSCENDENTAL or (is_complex and name in _INEXACT_IF_COMPLEX)
    if not dtypes or not result.size:
        return Doubt()
    if kind(result.dtype) not in "fc":
        # A float that does not fit an integer is converted in one of several ways.
        is_undefined = name in ("astype", "full") and result.dtype.kind != "b"
        if is_undefined and not _fits(inputs[0], result.dtype):
            return UNKNOWN
        return Doubt()
    if name in _MOVES and len(set(dtypes)) == 1:
        return given
    values = _wide(result)
    if name in ("prod", "var") or name.startswith("linalg."):
        return UNKNOWN
    if not rounds:
        is_loose = np.isnan(values).any() or (name in _EXTREMES and not values.all())
        return given.joined(Doubt(Level.SAME_VALUES)) if is_loose else given

    coarsest = max(map(ml_dtypes.finfo, dtypes), key=lambda info: float(info.eps))
    if name not in _SUMS:
        if is_complex and not np.isfinite(values).all():
            return UNKNOWN
        return Doubt(Level.CLOSE, 16 * float(coarsest.eps), 16 * float(coarsest.tiny))
    terms = inputs[0].shape[-1] if name == "matmul" else inputs[0].size // result.size
    most = terms * np.prod([np.abs(_wide(x)).max(initial=0) for x in inputs])
    if not most < float(coarsest.max) / 4:
        return UNKNOWN
    return Doubt(Level.CLOSE, 0, 16 * float(coarsest.eps) * most + terms * float(coarsest.tiny))


def _has_odd_bools(x: np.ndarray) -> bool:
    """Bytes other than 0 and 1, which some of NumPy's loops compare as they are."""
    return x.dtype == bool and bool((x.view(np.uint8) > 1).any())


def _fits(x: np.ndarray, dtype: DType) -> bool:
    real, info = _wide(x).real, np.iinfo(dtype)
    return bool(((real > info.min - 1) & (real < info.max)).all())


def _wide(x: np.ndarray) -> np.ndarray:
    return x.astype(complex if x.dtype.kind == "c" else float)
