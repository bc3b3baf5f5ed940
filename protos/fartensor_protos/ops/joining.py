"""Rules of the ops that join tensors."""

from collections.abc import Sequence

from fartensor_protos.commands import Value
from fartensor_protos.errors import ShapeError
from fartensor_protos.ops.arguments import axis_of, common_dtype
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Shape, Spec


@define(Kind.KERNEL, "concat")
def _concat(*arrays: Spec, axis: Value = 0) -> Inferred:
    first = _first_shape(arrays)
    if axis is None:
        return _joined(arrays, (sum(x.size for x in arrays),), None)
    if not first:
        raise ShapeError("0-d tensors have no axis to join along; use stack")
    along = axis_of(axis, len(first))
    before, after = first[:along], first[along + 1 :]
    for position, (shape, *_) in enumerate(arrays):
        if (len(shape), shape[:along], shape[along + 1 :]) != (len(first), before, after):
            raise ShapeError(
                f"shapes {first} and {shape} (at position {position}) "
                f"may differ only along axis {along}"
            )
    return _joined(arrays, (*before, sum(x.shape[along] for x in arrays), *after), along)


@define(Kind.KERNEL, "stack")
def _stack(*arrays: Spec, axis: Value = 0) -> Inferred:
    first = _first_shape(arrays)
    for position, x in enumerate(arrays):
        if x.shape != first:
            raise ShapeError(f"shapes {first} and {x.shape} (at position {position}) differ")
    along = axis_of(axis, len(first) + 1)
    return _joined(arrays, (*first[:along], len(arrays), *first[along:]), along)


def _first_shape(arrays: Sequence[Spec]) -> Shape:
    if not arrays:
        raise ShapeError("needs at least one tensor")
    return arrays[0].shape


def _joined(arrays: Sequence[Spec], shape: Shape, axis: int | None) -> Inferred:
    dtype = common_dtype(arrays)
    return Inferred((Spec(shape, dtype),), (dtype,) * len(arrays), {"axis": axis})
