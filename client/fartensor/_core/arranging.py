"""Gives results NumPy's layout, although every storage is row-major.

An elementwise op, a reduction, a sort, a scan or a join of transposed operands runs on their axes
in the order of memory, and its result is a transposed view. That is also the quick way to run it.
Where NumPy might lay out any other result differently, its storage is noted as `unlike_numpy`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fartensor._core import axis_order
from fartensor._core.axis_order import Axes
from fartensor._core.tensor import Tensor, strides_of
from fartensor._core.views import has_order, permuted
from fartensor_protos.commands import Params
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.ops.arguments import axes_of, axis_of
from fartensor_protos.ops.reductions import CHOICES, TOTALS
from fartensor_protos.ops.sequences import SCANS
from fartensor_protos.spec import Shape

_ALONG_AN_AXIS = frozenset({"sort", "concat", *SCANS})
_ROW_MAJOR = frozenset({"copy", "astype", "full", "argmin", "argmax"})
"""Their results are row-major, in NumPy too or because their callers see to the layout."""

# A write has no layout to get right, and below this the views cost more than they save.
_MIN_ARRANGED_WRITE = 1 << 12


class Arranged(NamedTuple):
    """An op as it is to be recorded."""

    operands: Sequence[Any]
    params: Params
    out: Tensor | None = None
    order: Axes = ()
    """That in which its result has the axes, unless it is their own."""
    doubtful: bool = False
    """Whether NumPy might lay out the result differently."""


def arrange(
    op: str, operands: Sequence[Any], params: Params, shape: Shape, out: Tensor | None
) -> Arranged:
    """For an op that has passed its checks, and whose result has this shape."""
    elementwise = OPS[op].kind is Kind.ELEMENTWISE
    if out is not None:
        if elementwise and out.size >= _MIN_ARRANGED_WRITE and (order := _order(shape, [out])):
            return Arranged([permuted(x, order) for x in operands], params, permuted(out, order))
        return Arranged(operands, params, out)
    if op in _ROW_MAJOR or (op == "matmul" and len(shape) <= 2):
        return Arranged(operands, params)

    tensors = [x for x in operands if type(x) is Tensor]
    reduces = tensors and (op in TOTALS or op in CHOICES)
    along = op in _ALONG_AN_AXIS and len(tensors) == len(operands) and len(shape) > 1
    if not (elementwise or reduces or along):
        return Arranged(operands, params, doubtful=True)
    doubtful = any(x._storage.unlike_numpy and has_order(x) for x in tensors)
    order = _order(tensors[0].shape if reduces else shape, tensors)
    if not order:
        return Arranged(operands, params, doubtful=doubtful)
    moved, named = [permuted(x, order) for x in operands], dict(params)
    if along:
        named["axis"] = order.index(axis_of(named["axis"], len(shape)))
    elif reduces:
        reduced = axes_of(named.get("axis"), len(order))
        named["axis"] = tuple(sorted(map(order.index, reduced)))
        kept = [axis for axis in order if len(shape) == len(order) or axis not in reduced]
        order = () if kept == sorted(kept) else tuple(kept)
    return Arranged(moved, tuple(named.items()), None, order, doubtful)


def _order(shape: Shape, tensors: Sequence[Tensor]) -> Axes:
    """That of their axes in memory, unless it comes to the same as row-major."""
    order = axis_order.for_results(len(shape), *map(strides_of, tensors))
    return order if axis_order.changes_anything(order, shape) else ()
