"""Functions that join, split and pad tensors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fartensor import (
    _arranging,
    _axes,
    _creation,
    _dispatch,
    _dtypes,
    _manipulation,
    _selection,
    _transfer,
)
from fartensor._outputs import deliver
from fartensor._prepare import params_of
from fartensor._tensor import Operand, ShapeLike, Tensor
from fartensor_protos.dtypes import as_dtype, check_can_hold
from fartensor_protos.errors import (
    ArgumentError,
    OutOfRangeError,
    ShapeError,
    UnsupportedError,
    quote,
)

_COPYING_MODES = ("edge", "reflect", "symmetric", "wrap")


def concat(
    arrays: Sequence[Operand] | Tensor,
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Tensors joined along an existing axis. With `axis=None` they are flattened first."""
    params = (("axis", None),) if axis is None else params_of(axis=axis)
    return deliver(
        "concat", _dispatch.apply("concat", _operands("concat", arrays, dtype), params), out
    )


def stack(
    arrays: Sequence[Operand] | Tensor,
    /,
    axis: int = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    # Here a Python number is an array of its default dtype, and does not adopt the others'.
    strong = [np.asarray(x) if isinstance(x, int | float | complex) else x for x in arrays]
    return deliver(
        "stack",
        _dispatch.apply("stack", _operands("stack", strong, dtype), params_of(axis=axis)),
        out,
    )


def _operands(
    op: str, arrays: Sequence[Operand] | Tensor, dtype: DTypeLike | None
) -> Sequence[Operand]:
    if dtype is None:
        return tuple(arrays)
    tensors = _dispatch.as_tensors(*arrays)
    for x in tensors:
        check_can_hold(op, as_dtype(dtype), x.dtype)
    return [x.astype(dtype, copy=False) for x in tensors]


def hstack(arrays: Sequence[Operand], /, *, dtype: DTypeLike | None = None) -> Tensor:
    """Tensors joined side by side; vectors, end to end."""
    parts = [_manipulation.atleast_1d(x) for x in _dispatch.as_tensors(*arrays)]
    return concat(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype)


def vstack(arrays: Sequence[Operand], /, *, dtype: DTypeLike | None = None) -> Tensor:
    """Tensors joined along the first axis, with each vector as a row."""
    return concat([_manipulation.atleast_2d(x) for x in _dispatch.as_tensors(*arrays)], dtype=dtype)


def dstack(arrays: Sequence[Operand], /) -> Tensor:
    """Tensors joined along the third axis."""
    return concat([_manipulation.atleast_3d(x) for x in _dispatch.as_tensors(*arrays)], 2)


def column_stack(arrays: Sequence[Operand], /) -> Tensor:
    """Tensors joined side by side, with each vector as a column."""
    return concat([x.reshape(-1, 1) if x.ndim < 2 else x for x in _dispatch.as_tensors(*arrays)], 1)


def block(arrays: Any, /) -> Tensor:
    """A tensor put together from nested lists of blocks. The innermost lie along the last axis."""
    if not isinstance(arrays, list | tuple):
        return _creation.array(arrays)
    return _dispatch.as_tensor(_assembled(arrays, _nesting(arrays)))


def _nesting(blocks: Any) -> int:
    """The rank of the result: that of the deepest block, or the depth of the lists."""
    if isinstance(blocks, tuple):
        raise ArgumentError("block: a tuple could be a block or several; use an array, or a list")
    if not isinstance(blocks, list):
        return _dtypes.ndim(blocks)
    if not blocks:
        raise ArgumentError("block: a list of blocks cannot be empty")
    if len(set(map(_depth, blocks))) > 1:
        raise ArgumentError("block: all blocks must be equally deep in the lists")
    return max(_depth(blocks), *map(_nesting, blocks))


def _depth(blocks: Any) -> int:
    return 1 + _depth(blocks[0]) if isinstance(blocks, list) and blocks else 0


def _assembled(blocks: Any, rank: int) -> Any:
    if not isinstance(blocks, list):
        return (blocks if isinstance(blocks, Tensor) else np.asanyarray(blocks))[
            (None,) * (rank - _dtypes.ndim(blocks))
        ]
    return concat([_assembled(part, rank) for part in blocks], -_depth(blocks))


def append(x: Operand, values: Operand, axis: int | None = None) -> Tensor:
    """A copy of `x` with `values` at the end of an axis; by default, both flattened."""
    return concat(_dispatch.as_tensors(x, values), axis)


def insert(x: Operand, obj: Any, values: Operand, axis: int | None = None) -> Tensor:
    """A copy of `x` with `values` before the positions `obj` of an axis; by default, flattened."""
    x = _dispatch.as_tensor(x, beside=values)
    x, axis = (x.reshape(-1), 0) if axis is None else (x, _axes.axis_of("insert", axis, x.ndim))
    new = _creation.array(values, x.dtype, ndmin=x.ndim, device=x.device)
    places = _places("insert", obj, x.shape[axis], end_too=True)
    new = new if places.ndim else _manipulation.moveaxis(new, 0, axis)
    count = new.shape[axis] if places.size == 1 else places.size
    new = _manipulation.broadcast_to(new, _axes.resized(x.shape, axis, count))
    if places.size == 1:
        before, after = array_split(x, [places.item()], axis)
        return _arranging.doubt_unless_plain(concat([before, new, after], axis), x, new)
    order = np.insert(np.arange(x.shape[axis]), places, x.shape[axis] + np.arange(count))
    return _arranging.doubt_unless_plain(_selection.take(concat([x, new], axis), order, axis), x)


def delete(x: Operand, obj: Any, axis: int | None = None) -> Tensor:
    """A copy of `x` without the positions `obj` of an axis; by default, flattened."""
    x = _dispatch.as_tensor(x, beside=obj)
    x, axis = (x.reshape(-1), 0) if axis is None else (x, _axes.axis_of("delete", axis, x.ndim))
    places = _places("delete", obj, x.shape[axis], end_too=False)
    if places.size == 1:
        return concat(array_split(x, [places.item(), places.item() + 1], axis)[::2], axis)
    kept = _selection.take(x, np.delete(np.arange(x.shape[axis]), places), axis)
    return _arranging.doubt(kept) if axis else kept  # NumPy indexes, and puts that axis outermost.


def _places(op: str, obj: Any, length: int, *, end_too: bool) -> NDArray[Any]:
    """Positions along an axis, on the host and counted from the front."""
    places = np.asarray(range(length)[obj] if isinstance(obj, slice) else obj)
    if places.dtype == bool:
        if places.ndim != 1 or (len(places) != length and not end_too):
            raise ShapeError(f"{op}: a mask of shape {places.shape} does not suit length {length}")
        places = np.flatnonzero(places)
    if places.size and (
        places.dtype.kind not in "iu"
        or not -length <= places.min() <= places.max() < length + end_too
    ):
        raise OutOfRangeError(f"{op}: {quote(obj)} is not positions along a length of {length}")
    return np.where(places < 0, places.astype(int) + length, places).astype(int)


def unstack(x: Operand, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view of each slice along an axis."""
    x = _dispatch.as_tensor(x)
    axis = _axes.axis_of("unstack", axis, x.ndim)
    return tuple([x[_axes.along(axis, at)] for at in range(x.shape[axis])])


def array_split(x: Operand, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Views of an axis, cut at these positions or into this many parts of nearly equal length."""
    x = _dispatch.as_tensor(x)
    axis = _axes.axis_of("split", axis, x.ndim)
    cuts = _axes.integers("split", "the sections", indices_or_sections)
    if not np.ndim(indices_or_sections):
        if cuts[0] < 1:
            raise ArgumentError(f"split: there must be at least one section, not {cuts[0]}")
        short, longer = divmod(x.shape[axis], cuts[0])
        cuts = tuple(accumulate(short + (part < longer) for part in range(cuts[0] - 1)))
    return [x[_axes.along(axis, slice(*ends))] for ends in pairwise([0, *cuts, None])]


def split(x: Operand, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Like `array_split`, but a number of sections must divide the axis."""
    parts = array_split(x, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        length = sum(part.shape[axis] for part in parts)
        raise ShapeError(f"split: {len(parts)} sections do not divide {length}; use array_split")
    return parts


def hsplit(x: Operand, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` into columns."""
    x = _dispatch.as_tensor(x)
    return split(x, indices_or_sections, int(x.ndim > 1))


def vsplit(x: Operand, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` into rows."""
    if _dtypes.ndim(x) < 2:
        raise ShapeError(f"vsplit: shape {_dtypes.shape(x)} has no rows; use split")
    return split(x, indices_or_sections)


def pad(
    x: Operand,
    pad_width: Any,
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
    *,
    constant_values: Any = None,
) -> Tensor:
    """A copy of `x` with elements added at both ends of each axis.

    `pad_width` and `constant_values` are one number, a pair `(before, after)`, or a pair per axis.
    The constant is zero by default.
    """
    x = _dispatch.as_tensor(x)
    if mode != "constant" and mode not in _COPYING_MODES:
        raise UnsupportedError(
            f"pad: mode {quote(mode)} is not one of constant, {', '.join(_COPYING_MODES)}"
        )
    if mode != "constant" and constant_values is not None:
        raise ArgumentError(f"pad: mode {quote(mode)} takes no constant_values")
    given = constant_values is not None
    constant_values = constant_values if given else 0
    remote = isinstance(constant_values, Tensor) or _transfer.holds_tensor(constant_values)
    try:
        widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2))
        fills: Any = np.broadcast_to(
            _dispatch.as_tensor(constant_values, x) if remote else constant_values, (x.ndim, 2)
        )
    except ValueError:
        raise ShapeError(
            f"pad: give a number, a pair, or a pair for each of {x.ndim} axes"
        ) from None
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ArgumentError(f"pad: widths must be integers from 0, not {quote(pad_width)}")
    if mode != "constant":
        padded = x
        for axis, width in enumerate(widths):
            if width.any() and not x.shape[axis]:
                raise ShapeError(f"pad: mode {quote(mode)} cannot extend an empty axis")
            if width.any():
                places = np.pad(np.arange(x.shape[axis]), width, mode)
                padded = _selection.take(padded, places, axis)
        return _arranging.doubt_unless_plain(padded.copy(), x)
    inner = [slice(before, before + n) for n, (before, _) in zip(x.shape, widths, strict=True)]
    padded = _creation.zeros(widths.sum(axis=1) + x.shape, x.dtype, device=x.device)
    padded[*inner, ...] = x
    for axis, (span, (before, after)) in enumerate(zip(inner, fills, strict=True)):
        if given:
            padded[_axes.along(axis, slice(span.start))] = before
            padded[_axes.along(axis, slice(span.stop, None))] = after
    return _arranging.doubt_unless_plain(_dispatch.finished(padded), x)
