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
from fartensor._numpy.outputs import Casting, check_cast, deliver
from fartensor_protos.commands import Params
from fartensor_protos.dtypes import as_dtype
from fartensor_protos.errors import ArgumentError, ShapeError

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "dsplit", "dstack", "hsplit",
    "hstack", "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip


def concat(
    arrays: Sequence[Operand] | Tensor,
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Tensor:
    """Tensors joined along an existing axis. With `axis=None` they are flattened first."""
    params = (("axis", None),) if axis is None else params_of(axis=axis)
    return _join("concat", tuple(arrays), params, out, dtype, casting)


def stack(
    arrays: Sequence[Operand] | Tensor,
    axis: int = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    # Here a Python number is an array of its default dtype, and does not adopt the others'.
    strong = [np.asarray(x) if isinstance(x, int | float | complex) else x for x in arrays]
    return _join("stack", tuple(strong), params_of(axis=axis), out, dtype, casting)


def _join(
    op: str,
    arrays: Sequence[Operand],
    params: Params,
    out: Tensor | None,
    dtype: DTypeLike | None,
    casting: Casting,
) -> Tensor:
    if dtype is not None and out is not None:
        raise ArgumentError("give out or dtype, not both")
    if dtype is not None or casting != "same_kind":
        tensors = recorder.as_tensors(*arrays)
        wanted = datatypes.result_type(*tensors) if dtype is None else as_dtype(dtype)
        for x in tensors:
            check_cast(x.dtype, wanted, casting)
        arrays = [x.astype(wanted, copy=False) for x in tensors]
    return deliver(recorder.apply(op, arrays, params), out, casting=casting)


def hstack(
    tup: Sequence[Operand], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Tensor:
    """Tensors joined side by side; vectors, end to end."""
    parts = [manipulation.atleast_1d(x) for x in recorder.as_tensors(*tup)]
    return concat(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype, casting=casting)


def vstack(
    tup: Sequence[Operand], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Tensor:
    """Tensors joined along the first axis, with each vector as a row."""
    return concat(
        [manipulation.atleast_2d(x) for x in recorder.as_tensors(*tup)],
        dtype=dtype,
        casting=casting,
    )


def dstack(tup: Sequence[Operand]) -> Tensor:
    """Tensors joined along the third axis."""
    return concat([manipulation.atleast_3d(x) for x in recorder.as_tensors(*tup)], 2)


def column_stack(tup: Sequence[Operand]) -> Tensor:
    """Tensors joined side by side, with each vector as a column."""
    return concat([x.reshape(-1, 1) if x.ndim < 2 else x for x in recorder.as_tensors(*tup)], 1)


def block(arrays: Any) -> Tensor:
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


def append(arr: Operand, values: Operand, axis: int | None = None) -> Tensor:
    """A copy of `arr` with `values` at the end of an axis; by default, both flattened."""
    return concat(recorder.as_tensors(arr, values), axis)


def unstack(x: Operand, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view of each slice along an axis."""
    x = recorder.as_tensor(x)
    axis = dimensions.axis_of(axis, x.ndim)
    return tuple([x[dimensions.along(axis, at)] for at in range(x.shape[axis])])


def array_split(ary: Operand, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Views of an axis, cut at these positions or into this many parts of nearly equal length."""
    ary = recorder.as_tensor(ary)
    axis = dimensions.axis_of(axis, ary.ndim)
    cuts = dimensions.integers("the sections", indices_or_sections)
    if not np.ndim(indices_or_sections):
        if cuts[0] < 1:
            raise ArgumentError(f"there must be at least one section, not {cuts[0]}")
        short, longer = divmod(ary.shape[axis], cuts[0])
        cuts = tuple(accumulate(short + (part < longer) for part in range(cuts[0] - 1)))
    return [ary[dimensions.along(axis, slice(*ends))] for ends in pairwise([0, *cuts, None])]


def split(ary: Operand, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Like `array_split`, but a number of sections must divide the axis."""
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        length = sum(part.shape[axis] for part in parts)
        raise ShapeError(f"{len(parts)} sections do not divide {length}; use array_split")
    return parts


def hsplit(ary: Operand, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` into columns."""
    ary = recorder.as_tensor(ary)
    return split(ary, indices_or_sections, int(ary.ndim > 1))


def vsplit(ary: Operand, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` into rows."""
    if datatypes.ndim(ary) < 2:
        raise ShapeError(f"shape {datatypes.shape(ary)} has no rows; use split")
    return split(ary, indices_or_sections)


def dsplit(ary: Operand, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` along the third axis."""
    if datatypes.ndim(ary) < 3:
        raise ShapeError(f"shape {datatypes.shape(ary)} has no third axis")
    return split(ary, indices_or_sections, 2)
