"""Tensors whose first length depends on a mask, which is not waited for until it is needed.

The server has the count, and a command names a whole storage by its handle alone. So an op that
needs no view of such a tensor can be recorded on a stand-in of any length, and the server runs it
on the real one. Any other use *settles* the tensor: it waits, and from then on is an ordinary one.
Only the compiled recorder makes such tensors, and it has the commonest ops on them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from fartensor._core import hooks, recorder, views
from fartensor._core.axis_order import is_permuted
from fartensor._core.prepare import SCALAR_SPECS
from fartensor._core.tensor import Tensor, compiled_data, live, watch_of
from fartensor_protos.commands import Params
from fartensor_protos.errors import OutOfRangeError, ShapeError
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.ops.arguments import axes_of
from fartensor_protos.ops.reductions import CHOICES, TOTALS

_ELEMENTWISE = frozenset(x for x, op in OPS.items() if op.kind is Kind.ELEMENTWISE) - {"full"}


def apply(
    first: Tensor, op: str, operands: Sequence[Any], params: Params, out: Tensor | None
) -> Tensor | None:
    """An op whose `first` unsettled tensor is this; or None, if that needs its length."""
    given, count = list(operands) if out is None else [*operands, out], first._selection.count
    open_at = []
    for at, x in enumerate(given):
        if type(x) is not Tensor:
            if type(x) not in SCALAR_SPECS:
                return None
        elif other := x._selection:
            if other.count.identity != count.identity:
                return None
            given[at] = other.stand_in
            open_at.append(at)
        elif watch_of(x) is not None:
            return None
    try:
        stays_open = _stays_open(op, given, open_at, params, writes=out is not None)
        if stays_open is None:
            return None
        target = None if out is None else given.pop()
        result = recorder.apply(op, tuple(given), params, out=target, arranged=True)
    except (ShapeError, OutOfRangeError):
        return None  # Nothing was recorded, and the message would have the wrong shapes.
    if out is not None:
        return out
    if result.ndim > 1 and op not in ("copy", "astype"):
        views.doubt_unless_plain(result, *[x for x in given if type(x) is Tensor])
    return cast(Tensor, compiled_data.unsettled(result, count)) if stays_open else result


hooks.on_unsettled = apply


def _stays_open(
    op: str, given: list[Any], open_at: list[int], params: Params, *, writes: bool
) -> bool | None:
    """Whether the result has the unknown length; or None, if the op may depend on what that is."""
    rank = given[open_at[0]].ndim
    if op in TOTALS or op in CHOICES:
        if 0 not in axes_of(dict(params).get("axis"), rank):
            return True
        # A choice refuses an empty axis, and a program may count on hearing that at the call.
        return False if op in TOTALS else None
    if op in ("take", "put"):
        # `take` has the indexed tensor first. `put` has the values there, and its target last.
        indexed, indices = len(given) - 1 if writes else 0, range(1, len(given) - writes)
        if dict(params).get("axis") or indexed in open_at or open_at == [0]:
            return None
        rank = 1 + given[indexed].ndim - len(indices)
        lines_up = _line_up(given, indices, open_at, 1)
        lines_up = lines_up and _line_up(given, range(writes), open_at, rank)
    else:
        lines_up = op in _ELEMENTWISE and _line_up(given, range(len(given)), open_at, rank)
        # NumPy's layout for the result of a transposed operand would take views.
        lines_up &= len(given) - 1 in open_at if writes else not any(map(_is_transposed, given))
    return True if lines_up else None


def _line_up(given: list[Any], places: range, open_at: list[int], rank: int) -> bool:
    """Whether they broadcast to a shape of this rank whatever its first length is."""
    for at in places:
        x = given[at]
        if at in open_at:
            if x.ndim != rank:
                return False
        elif type(x) is Tensor and x.ndim >= rank and (x.ndim > rank or x.shape[0] != 1):
            return False
    return True


def _is_transposed(x: Any) -> bool:
    return type(x) is Tensor and x._layout is not None and is_permuted(x._layout.strides)


def positions_in(x: Tensor, *, as_index: bool = False) -> Tensor:
    """Those of the nonzero elements, in the flattened tensor. Nobody writes to an index."""
    if compiled_data.can_put_off(live(x)):
        return cast(Tensor, compiled_data.positions_in(x, as_index))
    storage = x._storage
    state = storage.version, x._device._link.tape.epoch, x._spec, x._layout
    last = storage.nonzero
    if not (isinstance(last, tuple) and last[0] == state):
        last = storage.nonzero = state, int(recorder.apply("count_nonzero", (x,)))
    return recorder.apply("flatnonzero", (x,), (("count", last[1]),))
