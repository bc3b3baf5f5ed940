"""Rules of the ops that pick elements by index."""

from fartensor_protos.commands import Value
from fartensor_protos.errors import DTypeError, OutOfRangeError
from fartensor_protos.ops.arguments import axis_of
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Spec


@define(Kind.KERNEL, "take")
def _take(x: Spec, indices: Spec, /, *, axis: Value = 0) -> Inferred:
    if indices.dtype.kind not in "iu":
        raise DTypeError(f"indices must be integers, not {indices.dtype}")
    along = axis_of(axis, len(x.shape))
    shape = (*x.shape[:along], *indices.shape, *x.shape[along + 1 :])
    if indices.size and not x.shape[along]:
        raise OutOfRangeError(f"axis {along} of shape {x.shape} has no element to take")
    return Inferred((Spec(shape, x.dtype),), params={"axis": along}, fallible=True)


def check_indices(lowest: int, highest: int, length: int, axis: int) -> None:
    """For kernels: refuse indices, given their extremes, unless all lie within an axis."""
    for index in (highest, lowest):
        if not -length <= index < length:
            raise OutOfRangeError(
                f"index {index} is out of range for axis {axis} of length {length}"
            )
