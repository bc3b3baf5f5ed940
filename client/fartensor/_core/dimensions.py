"""Axis arguments, for the functions that are made of several ops."""

from typing import Any

from fartensor._core.prepare import plain
from fartensor._core.recorder import as_tensor, view
from fartensor._core.tensor import Tensor
from fartensor_protos.ops import arguments

_FLAT = (("shape", -1),)


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """Distinct axes, counted from the front. None is all of them."""
    return arguments.axes_of(plain(axis, "axis"), ndim)


def axis_of(axis: Any, ndim: int) -> int:
    return axes_of((axis,), ndim)[0]


def integer(name: str, value: Any) -> int:
    return arguments.integer(name, plain(value, name))


def integers(name: str, value: Any) -> tuple[int, ...]:
    """One integer, or a sequence of them."""
    return arguments.integers(name, plain(value, name))


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to one axis. Its result is a view, even of one element."""
    return (*[slice(None)] * axis, key, ...)


def resized(shape: tuple[int, ...], axis: int, *lengths: int) -> tuple[int, ...]:
    """`shape` with one axis replaced by any number of others."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def along_or_flat(x: Any, axis: int | None) -> tuple[Tensor, int]:
    """`x` and the axis, counted from the front; with no axis, `x` as a vector and 0."""
    x = as_tensor(x)
    return (x, axis_of(axis, x.ndim)) if axis is not None else (view("reshape", x, _FLAT), 0)
