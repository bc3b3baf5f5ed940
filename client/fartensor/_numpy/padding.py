"""`pad`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from fartensor._core import dimensions, recorder, views
from fartensor._core.dimensions import along
from fartensor._core.tensor import Operand, Tensor, storage_of
from fartensor._numpy import creation, joining, manipulation, quantiles, reductions, selection
from fartensor_protos.errors import ArgumentError, ShapeError, quote
from fartensor_protos.ops.arguments import choice

__all__ = ["pad"]

Mode: TypeAlias = Literal[
    "constant", "edge", "linear_ramp", "maximum", "mean", "median", "minimum", "reflect",
    "symmetric", "wrap", "empty",
]  # fmt: skip

_COPYING = ("edge", "reflect", "symmetric", "wrap")
_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": reductions.max,
    "mean": reductions.mean,
    "median": quantiles.median,
    "minimum": reductions.min,
}
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
}


def pad(
    array: Operand,
    pad_width: Any,
    mode: Mode | Callable[..., Any] = "constant",
    *,
    constant_values: Any = None,
    end_values: Any = None,
    stat_length: Any = None,
    reflect_type: Literal["even", "odd"] | None = None,
    **kwargs: Any,
) -> Tensor:
    """A copy with elements added at both ends of each axis.

    `pad_width`, and the values or lengths that a mode takes, are one number, a pair
    `(before, after)`, or a pair for each axis. The widths may also be a dict by axis. A function as
    the mode is called for each vector along each axis, as in NumPy.
    """
    x = recorder.as_tensor(array)
    widths = _widths(pad_width, x.ndim)
    named = {"constant_values": constant_values, "end_values": end_values}
    named |= {"stat_length": stat_length, "reflect_type": reflect_type}
    options = kwargs | {name: value for name, value in named.items() if value is not None}
    if callable(mode):
        return _by_function(_with_constants(x, widths, None), widths, mode, options)
    choice("mode", mode, get_args(Mode))
    if unknown := options.keys() - {_OPTIONS.get(mode)}:
        raise ArgumentError(f"mode {mode!r} takes no {quote(min(unknown))}")
    if mode in ("constant", "empty"):
        return _with_constants(x, widths, constant_values)

    padded, given = x, options.get(_OPTIONS.get(mode, ""))
    is_odd = choice("reflect_type", reflect_type, ("even", "odd", None)) == "odd"
    is_narrow = all(max(width) < n for n, width in zip(x.shape, widths, strict=True))
    if mode in _COPYING and is_narrow and not is_odd:
        return _with_copies(x, widths, mode)
    settings = _pairs(None if "type" in _OPTIONS.get(mode, "") else given, x)
    for axis, width in enumerate(widths):
        if any(width) and not x.shape[axis]:
            raise ShapeError(f"mode {mode!r} cannot extend an empty axis")
        if not any(width):
            continue
        if mode in ("reflect", "symmetric", "wrap") and not (is_odd and x.shape[axis] > 1):
            places = creation.arange(-width[0], x.shape[axis] + width[1], device=x.device)
            padded = selection.take(padded, _folded(places, x.shape[axis], mode), axis)
            continue
        # The end of a reversed axis is its start.
        before, after = (
            _beyond(side, axis, count, mode, setting)
            for side, count, setting in zip(
                (manipulation.flip(padded, axis), padded), width, settings[axis], strict=True
            )
        )
        padded = joining.concat([manipulation.flip(before, axis), padded, after], axis)
    return _as_sure_as(x, padded.copy(_order_of(x)))


def _order_of(x: Tensor) -> Literal["C", "F"]:
    return "F" if x.flags.fnc else "C"


def _as_sure_as(x: Tensor, padded: Tensor) -> Tensor:
    return views.doubt(padded) if storage_of(x).unlike_numpy else padded


def _widths(given: Any, rank: int) -> list[list[int]]:
    if isinstance(given, dict):
        by_axis = {dimensions.axis_of(axis, rank): width for axis, width in given.items()}
        given = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(rank)]
    widths = _as_pairs(given, rank)
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ArgumentError(f"widths must be integers from 0, not {quote(given)}")
    listed: list[list[int]] = widths.tolist()
    return listed


def _pairs(given: Any, x: Tensor) -> Any:
    """Values, which stay on the server if they are there."""
    if isinstance(given, Tensor) or recorder.holds_tensor(given):
        return manipulation.broadcast_to(recorder.as_tensor(given, x), (x.ndim, 2))
    return _as_pairs(given, x.ndim)


def _as_pairs(given: Any, rank: int) -> Any:
    try:
        return np.broadcast_to(np.asarray(given), (rank, 2))
    except ValueError:
        raise ShapeError(f"give a number, a pair, or a pair for each of {rank} axes") from None


def _with_constants(x: Tensor, widths: list[list[int]], values: Any) -> Tensor:
    padded = _among_zeros(x, widths)
    for axis, (before, after) in enumerate(() if values is None else _pairs(values, x)):
        start = widths[axis][0]
        padded[along(axis, slice(start))] = before
        padded[along(axis, slice(start + x.shape[axis], None))] = after
    return _as_sure_as(x, recorder.finished(padded))


def _with_copies(x: Tensor, widths: list[list[int]], mode: str) -> Tensor:
    """For margins that are each narrower than `x`, so that they are one copy of a part of it."""
    padded, skipped = _among_zeros(x, widths), int(mode == "reflect")
    for axis, (before, after) in enumerate(widths):
        forward = manipulation.moveaxis(padded, axis, 0)
        for lanes, start, count in (forward, before, after), (forward[::-1], after, before):
            inner = lanes[start : len(lanes) - count]
            if count:
                mirrored = inner[::-1][skipped:][: 1 if mode == "edge" else count]
                lanes[-count:] = inner[:count] if mode == "wrap" else mirrored
    return _as_sure_as(x, recorder.finished(padded))


def _among_zeros(x: Tensor, widths: list[list[int]]) -> Tensor:
    inner = [slice(before, before + n) for n, (before, _) in zip(x.shape, widths, strict=True)]
    shape = [n + sum(width) for n, width in zip(x.shape, widths, strict=True)]
    padded = creation.zeros(shape, x.dtype, _order_of(x), like=x)
    padded[*inner, ...] = x
    return padded


def _by_function(
    padded: Tensor, widths: list[list[int]], function: Callable[..., Any], options: dict[str, Any]
) -> Tensor:
    for axis, width in enumerate(widths):
        lanes = manipulation.moveaxis(padded, axis, -1)
        for index in np.ndindex(lanes.shape[:-1]):
            function(lanes[*index, ...], tuple(width), axis, options)
    return padded


def _beyond(x: Tensor, axis: int, count: int, mode: str, setting: Any) -> Tensor:
    """The `count` elements that follow the end of an axis."""
    edge = x[along(axis, slice(-1, None))]
    if mode == "linear_ramp":
        end = 0 if setting is None else setting
        ramp = creation.linspace(end, edge.squeeze(axis), count, False, dtype=x.dtype, axis=axis)
        return manipulation.flip(ramp, axis)
    if mode in _STATISTICS:
        length = x.shape[axis] if setting is None else round(float(setting))
        if length < 0:
            raise ArgumentError(f"stat_length must not be negative, but is {length}")
        nearest = x[along(axis, slice(max(x.shape[axis] - length, 0), None))]
        edge = _STATISTICS[mode](nearest, axis, keepdims=True)
        edge = (edge.round() if x.dtype.kind in "iu" else edge).astype(x.dtype)
    elif mode != "edge":
        return _turned(x, axis, count, skipped=int(mode == "reflect"))
    return manipulation.broadcast_to(edge, dimensions.resized(x.shape, axis, count))


def _turned(x: Tensor, axis: int, count: int, skipped: int) -> Tensor:
    """An odd reflection: the elements turned about the last, as often as it takes."""
    length = x.shape[axis]
    while x.shape[axis] < length + count:
        backward = manipulation.flip(x, axis)
        mirrored = backward[along(axis, slice(skipped, skipped + length + count - x.shape[axis]))]
        turned = 2 * backward[along(axis, slice(1))] - mirrored
        x = joining.concat([x, turned.astype(x.dtype, copy=False)], axis)
    return x[along(axis, slice(length, None))]


def _folded(places: Tensor, length: int, mode: str) -> Tensor:
    """For each position, even beyond the ends of an axis, that of the element which it copies."""
    if mode == "wrap" or length == 1:
        return places % length
    mirror = 2 * length - (2 if mode == "reflect" else 1)
    places = places % (mirror + (mode == "symmetric"))
    return recorder.apply("minimum", (places, mirror - places))
