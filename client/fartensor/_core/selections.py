"""Tensors whose first length depends on a mask, which is not waited for until it is needed.

The server has the count, and a command names a whole storage by its handle alone. So an op that
needs no view of such a tensor can be recorded on a stand-in of any length, and the server runs it
on the real one. Any other use *settles* the tensor: it waits, and from then on is an ordinary one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, cast
from weakref import ref

from fartensor._core import recorder, views
from fartensor._core.axis_order import is_permuted
from fartensor._core.prepare import SCALAR_SPECS
from fartensor._core.tensor import Tensor, live, new_storage, new_tensor, record_at_once, watch_of
from fartensor_protos.commands import Call, Params
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import OutOfRangeError, ShapeError
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.ops.arguments import axes_of
from fartensor_protos.ops.reductions import CHOICES, TOTALS
from fartensor_protos.spec import Spec

_STAND_IN_LENGTH = 2  # Unlike 1, it does not broadcast.
_MOST_KEPT_POSITIONS = 1 << 16

_ELEMENTWISE = frozenset(x for x, op in OPS.items() if op.kind is Kind.ELEMENTWISE) - {"full"}


class _Count:
    """Of a mask's nonzero elements. The mask's storage keeps the last."""

    _keeper: ClassVar[Callable[[], _Count | None]] = staticmethod(lambda: None)

    def __init__(self, mask: Tensor, version: object) -> None:
        self.version = version
        self.identity = mask._storage.contents, mask._spec, mask._layout
        """Counts for which this is equal are equal."""
        self._epoch = mask._device._link.tape.epoch
        self.tensor = recorder.apply("count_nonzero", (mask,))
        self.known: int | None = None
        self.positions: Tensor | None = None
        """A stand-in for them, once a small mask has served as an index."""

    def keep(self, positions: Tensor) -> None:
        """In place of those of any other mask, so that little memory goes to them."""
        if other := _Count._keeper():
            other.positions = None
        self.positions, _Count._keeper = positions, ref(self)

    def may_be_lost(self) -> bool:
        """To a failure or a cancel, since which the mask itself may have become usable."""
        return self._epoch != self.tensor._device._link.tape.epoch

    def value(self) -> int:
        if self.known is None:
            self.known = int(self.tensor)
        return self.known


class Selection:
    """What an unsettled tensor stands for."""

    def __init__(self, stand_in: Tensor, count: _Count) -> None:
        self.stand_in, self.count = stand_in, count

    def settled(self) -> Tensor:
        x = self.stand_in
        spec = Spec((self.count.value(), *x.shape[1:]), x.dtype)
        return new_tensor(x._device, spec, x._storage, None)

    def apply(
        self, op: str, operands: Sequence[Any], params: Params, out: Tensor | None
    ) -> Tensor | None:
        """An op of which this is an operand, or the target; or None, if that needs its length."""
        given = list(operands) if out is None else [*operands, out]
        open_at, are_alike = [], True
        for at, x in enumerate(given):
            if type(x) is not Tensor:
                if type(x) not in SCALAR_SPECS:
                    return None
            elif other := x._selection:
                if other.count.identity != self.count.identity:
                    return None
                given[at] = other.stand_in
                open_at.append(at)
                are_alike &= x.ndim == self.stand_in.ndim
            elif watch_of(x) is not None:
                return None
            else:
                are_alike &= not x.ndim
        if out is None and (quick := _at_once(op, given, open_at, params, are_alike)) is not None:
            return _unsettled(quick, self.count)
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
        return _unsettled(result, self.count) if stays_open else result


def _at_once(
    op: str, given: list[Any], open_at: list[int], params: Params, are_alike: bool
) -> Tensor | None:
    """The commonest ops that keep the unknown length. Unless alike, operands may not line up."""
    is_plain = open_at == [1] if op == "take" else are_alike and op in _ELEMENTWISE
    return record_at_once(op, tuple(given), None, False) if is_plain and not params else None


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


def _unsettled(stand_in: Tensor, count: _Count) -> Tensor:
    return cast(Tensor, Tensor._unsettled(stand_in, Selection(stand_in, count)))


def positions_in(x: Tensor, *, as_index: bool = False) -> Tensor:
    """Those of the nonzero elements, in the flattened tensor. Nobody writes to an index."""
    device, storage = x._device, live(x)._storage
    count, tape = _count_of(x), device._link.tape
    # The HTTP door, which sets the site, has to bound each result, and loses nothing by a wait.
    if not Tensor._can_put_off or tape.site or "flatnonzero" not in device.ops:
        return recorder.apply("flatnonzero", (x,), (("count", count.value()),))
    if as_index and (kept := count.positions) is not None:
        return _unsettled(kept, count)
    call, spec = _counted(device.name, count.tensor.dtype)
    stand_in = new_tensor(device, spec, new_storage(device), None)
    operands = [x._operand, count.tensor._operand, stand_in._operand]
    tape.put(call, operands, b"")
    if as_index and x.size <= _MOST_KEPT_POSITIONS:
        count.keep(stand_in)
    del storage  # Until here, no other thread could free it.
    return _unsettled(stand_in, count)


@cache
def _counted(device: str, dtype: DType) -> tuple[Call, Spec]:
    return Call("flatnonzero", device, 2), Spec((_STAND_IN_LENGTH,), dtype)


def _count_of(x: Tensor) -> _Count:
    storage = x._storage
    version, last = (storage.version, x._spec, x._layout), storage.nonzero
    if not isinstance(last, _Count) or last.version != version or last.may_be_lost():
        last = storage.nonzero = _Count(x, version)
    return last
