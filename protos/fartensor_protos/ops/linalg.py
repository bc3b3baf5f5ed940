"""Rules of the linear algebra ops."""

from fartensor_protos import dtypes
from fartensor_protos.commands import Value
from fartensor_protos.errors import ArgumentError, DTypeError, NotSquareError, ShapeError, quote
from fartensor_protos.ops.arguments import broadcast, common_dtype
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Spec


@define(Kind.KERNEL, "matmul")
def _matmul(x1: Spec, x2: Spec, /) -> Inferred:
    a, b = x1.shape, x2.shape
    if not a or not b:
        raise ShapeError(f"shapes {a} and {b} need an axis each; use * to scale")
    inner = b[-2] if len(b) > 1 else b[0]
    if a[-1] != inner:
        raise ShapeError(f"shapes {a} and {b} do not align ({a[-1]} != {inner})")
    try:
        batch = broadcast(a[:-2], b[:-2])
    except ShapeError:
        raise ShapeError(f"the batch axes of shapes {a} and {b} do not broadcast") from None
    dtype = common_dtype((x1, x2))
    shape = batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())
    return Inferred((Spec(shape, dtype),), (dtype, dtype))


@define(Kind.KERNEL, "linalg.eigh")
def _eigh(x: Spec, /, *, UPLO: Value = "L") -> Inferred:
    if len(x.shape) < 2 or x.shape[-1] != x.shape[-2]:
        raise NotSquareError(f"shape {x.shape} is not that of square matrices")
    dtype = dtypes.floating_or_double(x.dtype)
    if dtype.itemsize == 2:
        raise DTypeError(f"does not take {dtype}; convert it to float32")
    if UPLO not in ("L", "U", "l", "u"):
        raise ArgumentError(f"UPLO must be 'L' or 'U', not {quote(UPLO)}")
    outputs = (Spec(x.shape[:-1], dtypes.real_part(dtype)), Spec(x.shape, dtype))
    return Inferred(outputs, (dtype,), {"UPLO": UPLO}, fallible=True)
