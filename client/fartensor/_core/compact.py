"""`promotion="compact"`: arithmetic in which an integer never widens a float.

The server knows nothing of it. The client tells each op the dtype in which to compute.
"""

from collections.abc import Sequence, Set
from functools import reduce

from fartensor_protos import dtypes
from fartensor_protos.commands import Params
from fartensor_protos.dtypes import BOOL, DTYPES, FLOAT32, INT64, DType, kind
from fartensor_protos.ops.arguments import common_dtype
from fartensor_protos.spec import Spec

_INT32, _UINT8 = DTYPES["int32"], DTYPES["uint8"]

_ARITHMETIC = frozenset(
    """add subtract multiply divide floor_divide remainder trunc_divide fmod pow square matmul
    maximum minimum fmax fmin negative""".split()  # noqa: SIM905
)


def compact_dtype(operands: Sequence[Spec]) -> DType:
    """The dtype of arithmetic on these. Python numbers and complex operands follow NumPy."""
    strong = [x.dtype for x in operands if not x.weak]
    if not strong or any(kind(x.dtype) == "c" for x in operands):
        return common_dtype(operands)
    result = dtypes.promote([reduce(_pair, strong)], [x.dtype for x in operands if x.weak])
    return _UINT8 if result == BOOL and len(operands) > 1 else result


def compact_params(
    op: str, operands: Sequence[Spec], params: Params, offered: Set[DType]
) -> Params:
    """An op's params, with a `dtype` if it is arithmetic."""
    if op not in _ARITHMETIC or "dtype" in dict(params):
        return params
    if op in ("maximum", "minimum", "fmax", "fmin") and common_dtype(operands) == BOOL:
        return params  # Choosing between bools is no arithmetic.
    dtype = compact_dtype([*operands] * 2 if op == "square" else operands)
    if op == "divide" and kind(dtype) in "iu":
        dtype = FLOAT32
    elif op == "negative" and kind(dtype) == "u":
        dtype = _signed(dtype)
    return (*params, ("dtype", dtypes.name_of(dtypes.narrowed(dtype, offered))))


def _pair(a: DType, b: DType) -> DType:
    if a == b:
        return _UINT8 if a == BOOL else a
    if floats := [dtype for dtype in (a, b) if kind(dtype) == "f"]:
        return dtypes.promote(floats)
    narrow, wide = sorted((a, b), key=lambda dtype: (dtype.itemsize, "biu".index(dtype.kind)))
    if kind(wide) == "i" or (narrow, wide) == (BOOL, _UINT8):
        return wide
    return _signed(wide)


def _signed(unsigned: DType) -> DType:
    return _INT32 if unsigned.itemsize < 4 else INT64
