"""Functions that join and split tensors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import dimensions, recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, ShapeLike, Tensor
from fartensor._numpy import creation, datatypes, manipulation
from fartensor._numpy.outputs import deliver
from fartensor_protos.dtypes import as_dtype, check_can_hold
from fartensor_protos.errors import ArgumentError, ShapeError

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "dstack", "hsplit", "hstack",
    "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip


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
    return deliver(recorder.apply("concat", _operands(arrays, dtype), params), out)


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
    return deliver(recorder.apply("stack", _operands(strong, dtype), params_of(axis=axis)), out)


def _operands(arrays: Sequence[Operand] | Tensor, dtype: DTypeLike | None) -> Sequence[Operand]:
    if dtype is None:
        return tuple(arrays)
    tensors = recorder.as_tensors(*arrays)
    for x in tensors:
        check_can_hold(as_dtype(dtype), x.dtype)
    return [x.astype(dtype, copy=False) for x in tensors]


def hstack(arrays: Sequence[Operand], /, *, dtype: DTypeLike | None = None) -> Tensor:
    """Tensors joined side by side; vectors, end to end."""
    parts = [manipulation.atleast_1d(x) for x in recorder.as_tensors(*arrays)]
    return concat(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype)


def vstack(arrays: Sequence[Operand], /, *, dtype: DTypeLike | None = None) -> Tensor:
    """Tensors joined along the first axis, with each vector as a row."""
    return concat([manipulation.atleast_2d(x) for x in recorder.as_tensors(*arrays)], dtype=dtype)


def dstack(arrays: Sequence[Operand], /) -> Tensor:
    """Tensors joined along the third axis."""
    return concat([manipulation.atleast_3d(x) for x in recorder.as_tensors(*arrays)], 2)


def column_stack(arrays: Sequence[Operand], /) -> Tensor:
    """Tensors joined side by side, with each vector as a column."""
    return concat([x.reshape(-1, 1) if x.ndim < 2 else x for x in recorder.as_tensors(*arrays)], 1)


def block(arrays: Any, /) -> Tensor:
    """A tensor put together from nested lists of blocks. The innermost lie along the last axis."""
    if not isinstance(arrays, list | tuple):
        return creation.array(arrays)
    return recorder.as_tensor(_assembled(arrays, _nesting(arrays)))


def _nesting(blocks: Any) -> int:
    """The rank of the result: that of the deepest block, or the depth of the lists."""
    if isinstance(blocks, tuple):
        raise ArgumentError("a tuple could be a block or several; use an array, or a list")
    if not isinstance(blocks, list):
        return datatypes.ndim(blocks)
    if not blocks:
        raise ArgumentError("a list of blocks cannot be empty")
    if len(set(map(_depth, blocks))) > 1:
        raise ArgumentError("all blocks must be equally deep in the lists")
    return max(_depth(blocks), *map(_nesting, blocks))


def _depth(blocks: Any) -> int:
    return 1 + _depth(blocks[0]) if isinstance(blocks, list) and blocks else 0


def _assembled(blocks: Any, rank: int) -> Any:
    if not isinstance(blocks, list):
        return (blocks if isinstance(blocks, Tensor) else np.asanyarray(blocks))[
            (None,) * (rank - datatypes.ndim(blocks))
        ]
    return concat([_assembled(part, rank) for part in blocks], -_depth(blocks))


def append(x: Operand, values: Operand, axis: int | None = None) -> Tensor:
    """A copy of `x` with `values` at the end of an axis; by default, both flattened."""
    return concat(recorder.as_tensors(x, values), axis)


def unstack(x: Operand, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view of each slice along an axis."""
    x = recorder.as_tensor(x)
    axis = dimensions.axis_of(axis, x.ndim)
    return tuple([x[dimensions.along(axis, at)] for at in range(x.shape[axis])])


def array_split(x: Operand, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Views of an axis, cut at these positions or into this many parts of nearly equal length."""
    x = recorder.as_tensor(x)
    axis = dimensions.axis_of(axis, x.ndim)
    cuts = dimensions.integers("the sections", indices_or_sections)
    if not np.ndim(indices_or_sections):
        if cuts[0] < 1:
            raise ArgumentError(f"there must be at least one section, not {cuts[0]}")
        short, longer = divmod(x.shape[axis], cuts[0])
        cuts = tuple(accumulate(short + (part < longer) for part in range(cuts[0] - 1)))
    return [x[dimensions.along(axis, slice(*ends))] for ends in pairwise([0, *cuts, None])]


def split(x: Operand, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Like `array_split`, but a number of sections must divide the axis."""
    parts = array_split(x, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        length = sum(part.shape[axis] for part in parts)
        raise ShapeError(f"{len(parts)} sections do not divide {length}; use array_split")
    return parts


def hsplit(x: Operand, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` into columns."""
    x = recorder.as_tensor(x)
    return split(x, indices_or_sections, int(x.ndim > 1))


def vsplit(x: Operand, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` into rows."""
    if datatypes.ndim(x) < 2:
        raise ShapeError(f"shape {datatypes.shape(x)} has no rows; use split")
    return split(x, indices_or_sections)
