"""Gives results NumPy's layout, although every storage is row-major.

An elementwise op, a reduction, a sort, a scan or a join of transposed operands runs on their axes
in the order of memory, and its result is a transposed view. That is also the quick way to run it.
Where NumPy might lay out any other result differently, its storage is noted as `unlike_numpy`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fartensor import _axis_order, _dispatch
from fartensor._axis_order import Axes
from fartensor._tensor import Tensor
from fartensor_protos.commands import Params
from fartensor_protos.errors import UnsupportedError
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.ops.arguments import axes_of, axis_of
from fartensor_protos.ops.sequences import SCANS
from fartensor_protos.ops.views import ELLIPSIS
from fartensor_protos.spec import Shape, contiguous

_REDUCTIONS = frozenset({"sum", "prod", "mean", "var", "std", "min", "max", "all", "any"})
_ALONG_AN_AXIS = frozenset({"sort", "concat", *SCANS})
_ROW_MAJOR = frozenset({"copy", "astype", "full", "argmin", "argmax"})
"""Their results are row-major, in NumPy too or because their callers see to the layout."""

# A write has no layout to get right, and below this the views cost more than they save.
_MIN_ARRANGED_WRITE = 1 << 12


def apply(
    op: str,
    operands: Sequence[Any],
    params: Params,
    shape: Shape,
    device: Any,
    out: Tensor | None,
    more: list[Tensor] | None,
) -> Tensor:
    """`_dispatch.apply`, for an op that has passed its checks, and whose result has this shape."""
    elementwise = OPS[op].kind is Kind.ELEMENTWISE
    tensors = [x for x in operands if type(x) is Tensor]
    if out is not None:
        if elementwise and out.size >= _MIN_ARRANGED_WRITE:
            order = _axis_order.for_results(out.ndim, _strides(out))
            if _axis_order.changes_anything(order, shape):
                moved = [_permuted(x, order) for x in operands]
                _dispatch.apply(op, moved, params, device, _permuted(out, order), arranged=True)
                return out
        return _dispatch.apply(op, operands, params, device, out, more, arranged=True)

    doubtful = any(x._storage.unlike_numpy and _has_order(x) for x in tensors)
    if op in _ROW_MAJOR or (op == "matmul" and len(shape) <= 2):
        return _dispatch.apply(op, operands, params, device, arranged=True)
    if elementwise:
        result = _elementwise(op, operands, params, shape, device)
    elif tensors and (op in _REDUCTIONS or op == "count_nonzero"):
        result = _reduction(op, tensors[0], params, shape)
    elif op in _ALONG_AN_AXIS and len(tensors) == len(operands) and len(shape) > 1:
        result = _along_an_axis(op, tensors, params, shape)
    else:
        result = _dispatch.apply(op, operands, params, device, None, more, arranged=True)
        doubtful = True
    if doubtful:
        for x in (result, *(more or ())):
            doubt(x)
    return result


def doubt(x: Tensor) -> Tensor:
    """Note that NumPy might lay out this new tensor differently."""
    x._storage.unlike_numpy = _has_order(x)
    return x


def doubt_unless_plain(x: Tensor, *operands: Tensor) -> Tensor:
    """For a function whose result is row-major in NumPy too, if all its operands are."""
    for operand in operands:
        if operand._storage.unlike_numpy or _axis_order.is_permuted(_strides(operand)):
            return doubt(x)
    return x


def check_known(op: str, x: Tensor, order: str) -> None:
    """Refuse an `order` that would make values depend on a layout which may not be NumPy's."""
    if x._storage.unlike_numpy and _has_order(x):
        raise UnsupportedError(
            f"{op}: order={order!r} follows the layout in memory, and NumPy may lay out this "
            "result differently; say 'C' or 'F'"
        )


def converted(x: Tensor, op: str, params: Params, order: str) -> Tensor:
    """The result of `copy` or `astype`, with the layout that NumPy's `order` asks for."""
    axes = _axis_order.for_copy(order, x._spec, x._layout)
    if not _axis_order.changes_anything(axes, x.shape):
        result = _dispatch.apply(op, (x,), params, arranged=True)
    else:
        result = restored(_dispatch.apply(op, (_permuted(x, axes),), params, arranged=True), axes)
    result._scalar = x._scalar
    return doubt(result) if order in "AK" and x._storage.unlike_numpy else result


def restored(x: Tensor, order: Axes) -> Tensor:
    """A view of `x`, whose axes are in this order, with them back in their own."""
    return _dispatch.alias("permute_dims", x, (("axes", _axis_order.inverse(order)),))


def _elementwise(
    op: str, operands: Sequence[Any], params: Params, shape: Shape, device: Any
) -> Tensor:
    strides = [_strides(x) for x in operands if type(x) is Tensor]
    order = _axis_order.for_results(len(shape), *strides)
    if not _axis_order.changes_anything(order, shape):
        return _dispatch.apply(op, operands, params, device, arranged=True)
    moved = [_permuted(x, order) for x in operands]
    return restored(_dispatch.apply(op, moved, params, device, arranged=True), order)


def _reduction(op: str, x: Tensor, params: Params, shape: Shape) -> Tensor:
    order, named = _axis_order.for_results(x.ndim, _strides(x)), dict(params)
    if not _axis_order.changes_anything(order, x.shape):
        return _dispatch.apply(op, (x,), params, arranged=True)
    reduced = axes_of(named.get("axis"), x.ndim)
    named["axis"] = tuple(sorted(map(order.index, reduced)))
    result = _dispatch.apply(op, (_permuted(x, order),), tuple(named.items()), arranged=True)
    kept = tuple([axis for axis in order if len(shape) == x.ndim or axis not in reduced])
    return result if list(kept) == sorted(kept) else restored(result, kept)


def _along_an_axis(op: str, tensors: list[Tensor], params: Params, shape: Shape) -> Tensor:
    order, named = _axis_order.for_results(len(shape), *map(_strides, tensors)), dict(params)
    if not _axis_order.changes_anything(order, shape):
        return _dispatch.apply(op, tensors, params, arranged=True)
    named["axis"] = order.index(axis_of(named["axis"], len(shape)))
    moved = [_permuted(x, order) for x in tensors]
    return restored(_dispatch.apply(op, moved, tuple(named.items()), arranged=True), order)


def _permuted(x: Any, order: Axes) -> Any:
    """An operand, as it broadcasts to a result whose axes are in this order."""
    if type(x) is not Tensor or not x.ndim:
        return x
    if x.ndim < len(order):
        x = _dispatch.alias("index", x, (("key", (*[None] * (len(order) - x.ndim), ELLIPSIS)),))
    return _dispatch.alias("permute_dims", x, (("axes", order),))


def _strides(x: Tensor) -> tuple[int, ...]:
    return (x._layout or contiguous(x._spec)).strides


def _has_order(x: Tensor) -> bool:
    return sum(length > 1 for length in x.shape) > 1
