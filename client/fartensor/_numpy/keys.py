"""Reads the key of `x[key]` as NumPy does: into a view, and the arrays that index that view."""

import operator
from typing import Any, NamedTuple

import numpy as np

from fartensor._core import recorder, selections, views
from fartensor._core.prepare import prepare_view
from fartensor._core.tensor import Tensor, is_scalar, layout_of, spec_of
from fartensor._numpy import masks, precision
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import INT64
from fartensor_protos.errors import ArgumentError, OutOfRangeError, quote
from fartensor_protos.ops.selection import check_indices
from fartensor_protos.ops.views import ELLIPSIS

_LARGEST = (1 << 63) - 1
_WHOLE_AXIS = (None, None, None)
_ARRAYS = (Tensor, np.ndarray, list, tuple, range, bool, np.bool)


class Selection(NamedTuple):
    """`view[:, ..., :, *indices]`, where the first of the indices is at `axis`."""

    view: Tensor
    axis: int
    indices: list[Any]


def basic(key: Any) -> tuple[Value, ...] | None:
    """The entries of the op `index`, if the key has only integers, slices, `...` and None."""
    entries: list[Value] = []
    for item in key if isinstance(key, tuple) else (key,):
        if type(item) is int:
            entries.append(item)
        elif type(item) is slice or not _is_array(item):
            entries.append(_entry(item))
        else:
            return None
    return tuple(entries)


def select(x: Tensor, key: Any, *, writing: bool) -> Selection:
    """For any key."""
    if type(key) is Tensor and (flat := _merged_under(key, x)) is not None:
        return Selection(flat, 0, [selections.positions_in(key, as_index=True)])
    items = [
        _array(i, x) if _is_array(i) else i for i in (key if isinstance(key, tuple) else [key])
    ]
    arrays = [item for item in items if _is_array(item)]
    used = sum(
        item.ndim if _is_mask(item) else item is not None and item is not ... for item in items
    )
    if used > x.ndim:
        raise OutOfRangeError(f"{used} indices are too many for shape {x.shape}")
    if all(type(item) is Tensor and is_scalar(item) and not _is_mask(item) for item in arrays):
        # Computed integers give a view, as NumPy's scalars do, and that needs their values. An
        # element to be read, or anything to be written, can do without.
        is_element = used == x.ndim and not any(map(_keeps_a_view, items))
        if ("put" if writing else "take") not in x.device.ops or not (writing or is_element):
            items = [item.item() if type(item) is Tensor else item for item in items]

    entries: list[Value] = []
    indexed: list[tuple[int, Any]] = []  # An axis of the view, and its index.
    axis = view_axis = 0
    for item in items:
        if not _is_array(item):
            entries.append(entry := _entry(item))
            span = x.ndim - used if item is ... else 1
            axis += span * (item is not None)
            view_axis += span * (type(entry) is not int)
            continue
        span = item.ndim if _is_mask(item) else 1
        entries += [_WHOLE_AXIS] * span or [None]  # A 0-d mask selects from a new axis.
        indexed += enumerate(_positions(item, x, axis), view_axis)
        axis, view_axis = axis + span, view_axis + max(span, 1)

    view = (views.alias if writing else recorder.view)("index", x, (("key", tuple(entries)),))
    axes, indices = [at for at, _ in indexed], [index for _, index in indexed]
    # The indices' shape takes their place if they, and any integers, stand together in the key.
    places = [at for at, i in enumerate(items) if not _keeps_a_view(i)]
    if not indices or places[-1] - places[0] < len(places):
        return Selection(view, axes[0] if axes else 0, indices)
    others = [at for at in range(view.ndim) if at not in axes]
    return Selection(view.transpose(axes + others), 0, indices)


def index_array(indices: Any, x: Tensor) -> Any:
    """Integers to index `x` with: a tensor, or an array in a dtype that the device has."""
    found = _array(indices, x)
    if type(found) is Tensor or found.dtype in x.device.dtypes:
        return found
    dtype = precision.index_dtype(x)
    # An index that does not fit stays out of range.
    return np.asarray(found.astype(object).clip(np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def _merged_under(mask: Tensor, x: Tensor) -> Tensor | None:
    """A view of `x` with one axis for all those of a mask, which spares unravelling its places."""
    if not (mask.ndim and _is_mask(mask) and mask.shape == x.shape[: mask.ndim]):
        return None
    if mask.ndim == 1:
        return x
    params = (("shape", (mask.size, *x.shape[mask.ndim :])),)
    layout = layout_of(x)
    if layout and not prepare_view(x.device, "reshape", params, spec_of(x), layout)[1]:
        return None
    return views.alias("reshape", x, params)


def _positions(item: Any, x: Tensor, axis: int) -> list[Any]:
    """Arrays of integers, for an array of integers or a mask that starts at `axis` of `x`."""
    if not _is_mask(item):
        if type(item) is not Tensor and item.size:
            check_indices(int(item.min()), int(item.max()), x.shape[axis], axis)
        return [index_array(item, x)]
    lengths = x.shape[axis : axis + item.ndim]
    if any(have not in (0, want) for have, want in zip(item.shape, lengths, strict=True)):
        raise OutOfRangeError(f"a mask of shape {item.shape} does not suit axes {lengths}")
    mask = item if item.ndim else item.reshape(1)
    found = masks.nonzero(mask) if type(mask) is Tensor else np.nonzero(mask)
    return [index_array(positions, x) for positions in found]


def _is_array(item: Any) -> bool:
    return isinstance(item, _ARRAYS) or (hasattr(item, "__array__") and np.ndim(item) > 0)


def _keeps_a_view(item: Any) -> bool:
    return item is None or item is ... or type(item) is slice


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray) and item.dtype == bool


def _array(item: Any, x: Tensor) -> Any:
    if recorder.holds_tensor(item):
        item = recorder.from_host(item, None, x.device)
    elif type(item) is not Tensor:
        was_array = isinstance(item, np.ndarray)
        try:
            item = np.asarray(item)
        except ValueError as error:
            raise ArgumentError(error) from None
        item = item if item.size or was_array else item.astype(INT64)  # `[]` would be floats.
    if item.dtype.kind not in "biu":
        raise OutOfRangeError(f"indices must be integers or booleans, not {item.dtype}")
    return item


def _entry(item: Any) -> Value:
    if item is None or type(item) is int:
        return item
    if item is ...:
        return ELLIPSIS
    if type(item) is slice:
        return (_bound(item.start), _bound(item.stop), _bound(item.step))
    if hasattr(item, "__index__"):
        return operator.index(item)
    raise OutOfRangeError(
        f"an index is an integer, a slice, ..., None or an array, not {quote(item)}"
    )


def _bound(part: Any) -> int | None:
    if part is None:
        return None
    if not hasattr(part, "__index__"):
        raise ArgumentError(f"a slice is made of integers or None, not {quote(part)}")
    return max(-_LARGEST, min(operator.index(part), _LARGEST))
