"""Ops that pick elements, put them, or rearrange them."""

from functools import partial
from typing import Any

from fartensor import _numpy as xp
from fartensor._core.tensor import Tensor
from fartensor._numpy.precision import in_single
from fartensor._numpy.selection import combine_at
from fartensor.torch._aten.reductions import axes, lane
from fartensor.torch._layouts import format_like, order_like
from fartensor.torch._promotion import cast, common
from fartensor.torch._table import lowers, mutates, updates
from fartensor_protos.dtypes import BOOL, INT64, kind, widened
from fartensor_protos.errors import DTypeError, ShapeError
from fartensor_protos.ops.arguments import choice

_COMBINERS = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum"}


def in_range(index: Tensor, length: int) -> Tensor:
    """For the ops in which a negative index is an error, and does not count from the end."""
    if kind(index.dtype) not in "iu" and index.size:
        raise DTypeError(f"indices must be integers, not {index.dtype}")
    index = index.astype(INT64, copy=False)
    return xp.where(index < 0, index - length, index)


def _key(indices: list[Tensor | None]) -> tuple[Any, ...]:
    return tuple(
        [slice(None) if x is None else x.astype(BOOL) if x.dtype == "uint8" else x for x in indices]
    )


def _along(x: Tensor, dim: int, index: Tensor) -> tuple[Tensor, tuple[Any, ...]]:
    """`x`, and the key for the slices at these places of an axis."""
    x, axis = lane(x, dim)
    if index.ndim > 1:
        raise ShapeError(f"the index must be a vector, but has shape {index.shape}")
    return x, (*[slice(None)] * axis, in_range(index.reshape(-1), x.shape[axis]))


def _across(x: Tensor, dim: int, index: Tensor) -> tuple[Tensor, tuple[Any, ...]]:
    """`x`, and the key for one element of it for each of the index."""
    (x, axis), (index, _) = lane(x, dim), lane(index, 0)
    if index.ndim != x.ndim:
        raise ShapeError(f"an index of shape {index.shape} does not suit shape {x.shape}")
    key: list[Any] = [
        xp.arange(length, device=x.device)[:, *[None] * (x.ndim - 1 - at)]
        for at, length in enumerate(index.shape)
    ]
    key[axis] = in_range(index, x.shape[axis])
    return x, tuple(key)


def _alike(x: Tensor, values: Any) -> Any:
    if type(values) is Tensor and values.dtype != x.dtype and values.ndim:
        raise DTypeError(f"cannot put values of {values.dtype} into a tensor of {x.dtype}")
    return cast(values, x.dtype)


lowers("index.Tensor _unsafe_index.Tensor")(lambda x, indices: x[_key(indices)])
lowers("take")(lambda x, index: x.reshape(-1)[index])
lowers("masked_select")(lambda x, mask: Tensor.__getitem__(*xp.broadcast_arrays(x, mask)))
lowers("nonzero")(xp.argwhere)


@lowers("index_select")
def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    along, key = _along(x, dim, index)
    return along[key] if x.ndim else along[key].reshape(())


@lowers("gather")
def _gather(x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    if not index.size:
        return xp.zeros(index.shape, x.dtype, device=x.device)
    along, key = _across(x, dim, index)
    return along[key].reshape(index.shape)


@updates("index_put")
@mutates("_index_put_impl_.default")
def _index_put(
    x: Tensor, indices: Any, values: Tensor, adds: bool = False, _: bool = False
) -> None:
    if adds:
        xp.scatter_add(x, _key(indices), _alike(x, values))
    else:
        x[_key(indices)] = _alike(x, values)


@updates("put")
def _put(x: Tensor, index: Tensor, values: Tensor, adds: bool = False) -> None:
    flat = x.flatten()
    _index_put(flat, [index.reshape(-1)], values.reshape(-1), adds)
    x[...] = flat.reshape(x.shape)


@lowers("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The count need not be read: each true element takes the source's element of its own rank."""
    x, mask = xp.broadcast_arrays(x, mask)
    ranks = xp.where(mask, xp.cumsum(mask.reshape(-1)).reshape(x.shape), 0)
    spare = xp.zeros(1, x.dtype, device=x.device)
    return xp.where(mask, xp.concat([spare, _alike(x, source).reshape(-1)])[ranks], x)


def _reduce_at(x: Tensor, key: Any, values: Any, how: str, include_self: bool = True) -> None:
    combiner = _COMBINERS[str(choice("reduce", how, tuple(_COMBINERS)))]
    if x.dtype != widened(x.dtype):  # A running total in halves stops at 256 or 2048.
        terms = in_single(values) if type(values) is Tensor else values
        _reduce_at(wide := in_single(x), key, terms, how, include_self)
        x[...] = wide
        return
    if not include_self:
        x[key] = values if how in ("amax", "amin") else cast(how == "prod", x.dtype)
    combine_at(combiner, x, key, values)
    if how == "mean":
        counts = xp.full(x.shape, int(include_self), INT64, device=x.device)
        counts = xp.maximum(xp.scatter_add(counts, key, 1), 1)
        x[...] = x / counts if kind(x.dtype) in "fc" else x // counts


@updates("scatter_reduce.two")
def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, values: Any, how: str | None, *, include_self: bool = True
) -> None:
    if not index.size:
        return
    (x, key), values = _across(x, dim, index), _alike(x, values)
    if type(values) is Tensor and values.ndim:
        values = values[*map(slice, index.shape)]
    if how is None:
        x[key] = values
    else:
        _reduce_at(x, key, values, how, include_self)


@updates("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def _scatter(x: Tensor, dim: int, index: Tensor, values: Any, *, reduce: Any = None) -> None:
    how = {None: None, "add": "sum", "multiply": "prod"}
    _scatter_reduce(x, dim, index, values, how[choice("reduce", reduce, tuple(how))])  # type: ignore[index]


updates("scatter_add")(partial(_scatter_reduce, how="sum"))


@updates("index_reduce")
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, values: Tensor, how: str, *, include_self: bool = True
) -> None:
    _reduce_at(*_along(x, dim, index), _alike(x, values), how, include_self)


@updates("index_add")
def _index_add(x: Tensor, dim: int, index: Tensor, values: Tensor, *, alpha: Any = 1) -> None:
    _index_reduce(x, dim, index, values if alpha == 1 else values * cast(alpha, x.dtype), "sum")


@updates("index_copy")
def _index_copy(x: Tensor, dim: int, index: Tensor, values: Tensor) -> None:
    x, key = _along(x, dim, index)
    x[key] = _alike(x, values)


@updates("index_fill")
def _index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> None:
    x, axis = lane(x, dim)
    x[*[slice(None)] * axis, index.reshape(-1)] = cast(value, x.dtype)


@lowers("embedding")
def _embedding(table: Tensor, index: Tensor, *_: Any) -> Tensor:
    return xp.take(table, in_range(index, len(table)), 0)


@lowers("embedding_dense_backward")
def _embedding_backward(g: Tensor, index: Tensor, rows: int, padding: int, by_count: bool) -> Any:
    index, terms = index.reshape(-1), in_single(g).reshape(index.size, g.shape[-1])
    if by_count:
        counts = xp.scatter_add(xp.zeros(rows, terms.dtype, device=g.device), index, 1)
        terms = terms / counts[index, None]
    total = xp.scatter_add(
        xp.zeros((rows, g.shape[-1]), terms.dtype, device=g.device), index, terms
    )
    if 0 <= padding < rows:
        total[padding] = 0
    return total.astype(g.dtype, copy=False)


@lowers("repeat_interleave.Tensor")
def _repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    return xp.repeat(xp.arange(len(repeats), dtype=repeats.dtype, device=repeats.device), repeats)


@lowers("cat", layout=lambda tensors, *_: min(map(format_like, tensors)))
def _cat(tensors: list[Tensor], dim: int = 0) -> Tensor:
    """An empty vector goes with any shape."""
    tensors = common(*tensors)
    return xp.concat(
        [x for x in tensors if x.shape != (0,)] or tensors[:1],
        dim if any(x.shape != (0,) for x in tensors) else 0,
    )


lowers("flip", layout=lambda x, *_: order_like(x))(
    lambda x, dims: xp.flip(x, axes(x, dims) if dims else ())
)
lowers("roll")(
    lambda x, shifts, dims=(): xp.roll(x, tuple(shifts), tuple(dims) or None) if x.size > 1 else x
)
lowers("tril")(lambda x, k=0: xp.tril(x, k))
lowers("triu")(lambda x, k=0: xp.triu(x, k))
