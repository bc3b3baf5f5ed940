"""The checks that rules share. Params come from outside, so none is taken on trust."""

from collections.abc import Sequence

from fartensor_protos.commands import Value
from fartensor_protos.dtypes import DType, dtype_named, promote
from fartensor_protos.errors import ArgumentError, AxisError, ShapeError, quote
from fartensor_protos.spec import Shape, Spec


def integer(name: str, value: Value) -> int:
    if type(value) is not int:
        raise ArgumentError(f"{name} must be an integer, not {quote(value)}")
    return value


def number(name: str, value: Value) -> float:
    if not isinstance(value, int | float):
        raise ArgumentError(f"{name} must be a real number, not {quote(value)}")
    return value


def flag(name: str, value: Value) -> bool:
    if not isinstance(value, int):
        raise ArgumentError(f"{name} must be True or False, not {quote(value)}")
    return bool(value)


def choice(name: str, value: Value, allowed: Sequence[str | None]) -> Value:
    if value not in allowed:
        listed = ", ".join(map(repr, allowed))
        raise ArgumentError(f"{name} must be one of {listed}, not {quote(value)}")
    return value


def integers(name: str, value: Value) -> tuple[int, ...]:
    """One integer, or a tuple of them."""
    items = value if isinstance(value, tuple) else (value,)
    return tuple([integer(f"each entry of {name}", item) for item in items])


def shape_of(value: Value) -> Shape:
    shape = integers("shape", value)
    if any(length < 0 for length in shape):
        raise ShapeError(f"shape {quote(shape)} has a negative length")
    return shape


def axis_of(value: Value, rank: int) -> int:
    """An axis, counted from the front."""
    axis = integer("axis", value)
    if not -rank <= axis < rank:
        raise AxisError(f"axis {axis} is out of range for a tensor of {rank} dimensions")
    return axis % rank


def axes_of(value: Value, rank: int) -> tuple[int, ...]:
    """Distinct axes, counted from the front. None is all of them."""
    if value is None:
        return tuple(range(rank))
    axes = tuple([axis_of(axis, rank) for axis in integers("axis", value)])
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"axes {quote(value)} repeat an axis")
    return axes


def dtype_or(value: Value, default: DType) -> DType:
    return default if value is None else dtype_named(value)


def common_dtype(operands: Sequence[Spec]) -> DType:
    return promote([x.dtype for x in operands if not x.weak], [x.dtype for x in operands if x.weak])


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    result = [1] * rank
    for shape in shapes:
        for axis, length in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = length
            elif length not in (1, result[axis]):
                raise ShapeError(f"shapes {' and '.join(map(str, shapes))} do not broadcast")
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(have in (1, want) for have, want in pairs)
