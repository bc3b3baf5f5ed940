"""Rules of the ops that pick elements by index, and of those that find indices."""

from collections.abc import Sequence

from fartensor_protos.commands import Value
from fartensor_protos.dtypes import INT64
from fartensor_protos.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError
from fartensor_protos.ops import arguments
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Shape, Spec

COMBINERS = ("add", "multiply", "minimum", "maximum")
"""The ops with which `put` can join a value to the element that is there."""


@define(Kind.KERNEL, "take")
def _take(x: Spec, /, *indices: Spec, axis: Value = 0) -> Inferred:
    """`x[:, ..., :, *indices]`, where the first of the indices is at `axis`."""
    along = arguments.axis_of(axis, len(x.shape))
    result = Spec(selected_shape(x, indices, along), x.dtype)
    return Inferred((result,), params={"axis": along}, fallible=True)


@define(Kind.UPDATE, "put")
def _put(
    target: Spec, values: Spec, /, *indices: Spec, axis: Value = 0, combine: Value = None
) -> Inferred:
    """Writes the elements that `take` would read, in the row-major order of the indices."""
    along = arguments.axis_of(axis, len(target.shape))
    shape = selected_shape(target, indices, along)
    if not arguments.broadcasts_to(values.shape, shape):
        raise ShapeError(f"cannot put a value of shape {values.shape} into shape {shape}")
    params = {"axis": along, "combine": arguments.choice("combine", combine, (None, *COMBINERS))}
    return Inferred((), (target.dtype, *[x.dtype for x in indices]), params, fallible=True)


def selected_shape(x: Spec, indices: Sequence[Spec], axis: int) -> Shape:
    """The shape of what `indices` select from the axes of `x` from `axis` on."""
    end = axis + len(indices)
    if not axis < end <= len(x.shape):
        raise OutOfRangeError(f"{len(indices)} indices from axis {axis} do not suit {x.shape}")
    for index in indices:
        if index.dtype.kind not in "iu":
            raise DTypeError(f"indices must be integers, not {index.dtype}")
    try:
        chosen = arguments.broadcast(*[index.shape for index in indices])
    except ShapeError as error:
        raise OutOfRangeError(f"the indices' {error.reason}") from None
    if 0 in x.shape[axis:end] and 0 not in chosen:
        raise OutOfRangeError(f"an empty axis of shape {x.shape} has no element to select")
    return x.shape[:axis] + chosen + x.shape[end:]


def check_indices(lowest: int, highest: int, length: int, axis: int) -> None:
    """Refuse indices, given their extremes, unless all lie within an axis."""
    for index in (highest, lowest):
        if not -length <= index < length:
            raise OutOfRangeError(
                f"index {index} is out of range for axis {axis} of length {length}"
            )


@define(Kind.KERNEL, "flatnonzero")
def _flatnonzero(x: Spec, /, *, count: Value) -> Inferred:
    """The caller says how many there are, so that every result's size is known beforehand."""
    expected = arguments.integer("count", count)
    if not 0 <= expected <= x.size:
        raise ShapeError(f"{expected} values cannot suit a mask of {x.size} elements")
    return Inferred((Spec((expected,), INT64),), fallible=True)


def check_count(found: int, expected: int) -> None:
    """For the kernels of `flatnonzero`."""
    if found != expected:
        raise ShapeError(f"the mask selects {found} elements, but there are values for {expected}")


@define(Kind.KERNEL, "searchsorted")
def _searchsorted(x1: Spec, x2: Spec, /, *, side: Value = "left") -> Inferred:
    if len(x1.shape) != 1:
        raise ArgumentError(f"the sorted tensor must have one axis, but has shape {x1.shape}")
    dtype = arguments.common_dtype((x1, x2))
    params = {"side": arguments.choice("side", side, ("left", "right"))}
    return Inferred((Spec(x2.shape, INT64),), (dtype, dtype), params)
