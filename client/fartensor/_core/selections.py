"""`x[mask]`, put off until its length is needed, because that takes a wait.

Until then, a selection is a copy of all of `x`, on which elementwise ops go on. So
`y[mask] = f(x[mask])` becomes `where(mask, f(x), y)`. Any other use of the tensor settles it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast
from weakref import ref

from fartensor._core import recorder, views
from fartensor._core.prepare import SCALAR_SPECS
from fartensor._core.tensor import Tensor, live, watch_of
from fartensor_protos import limits
from fartensor_protos.errors import Error

_OPS = frozenset({"copy", "count_nonzero", "flatnonzero", "take", "where"})


@dataclass
class _Count:
    """A storage keeps the last, since `x[mask] = x[mask][::-1]` asks twice about one mask."""

    of: object
    """A version and a view."""
    value: int | None = None


class _Mask(NamedTuple):
    """A mask as it was."""

    values: Tensor
    identity: object
    counted: _Count


class Selection:
    """What an unsettled tensor stands for. The compiled recorder calls its methods."""

    def __init__(self, spread: Tensor, mask: _Mask) -> None:
        self.spread, self.mask = spread, mask
        self.nbytes = spread._spec.nbytes
        spread._device._selections.append(ref(self))  # A callback could swallow Ctrl-C.

    def tensor(self) -> Tensor:
        return cast(Tensor, Tensor._unsettled(self.spread, self))

    def settled(self) -> Tensor:
        flat = views.alias("reshape", self.spread, (("shape", -1),))
        positions = _positions(self.mask.values, self.mask.counted)
        return recorder.apply("take", (flat, positions), (("axis", 0),))

    def apply(self, op: str, operands: Sequence[Any], out: Tensor | None) -> Tensor | None:
        """An elementwise op; or None, if it needs settled operands."""
        spread = [self._spread(x) for x in operands]
        target = None if out is None or not out.ndim else self._spread(out)
        if any(x is None for x in spread) or (target is None) != (out is None):
            return None
        if out is None and not _has_room(self.spread):
            return None
        # An exponent that is not selected must not make it fail.
        if op == "pow" and not any(map(_is_inexact, spread)):
            return None
        try:
            result = recorder.apply(op, spread, out=target)
        except Error:
            return None  # Its message would have the wrong shapes.
        return Selection(result, self.mask).tensor() if out is None else out

    def _spread(self, x: Any) -> Any:
        if type(x) is not Tensor:
            return x if type(x) in SCALAR_SPECS else None
        if (other := x._selection) is None:
            return None if x.ndim or watch_of(x) is not None else x
        return other.spread if other.mask.identity == self.mask.identity else None


def put_off(x: Tensor, mask: Tensor) -> Tensor | None:
    """`x[mask]`, if the elements that are not selected cost less than a wait."""
    if not (
        Tensor._can_put_off
        and mask.dtype == bool
        and 0 < mask.ndim == x.ndim
        and mask.shape == x.shape
        and 0 < x.size <= limits.MAX_UNSETTLED_ELEMENTS
        and watch_of(x) is None
        and not x._device._link.tape.site  # The HTTP door bounds and names each call's ops.
        and x._device is mask._device
        and x._device.ops >= _OPS
        and _count_of(mask).value is None
        and _has_room(x)
    ):
        return None
    kept = _Mask(recorder.converted(mask, "C"), _identity(mask), _count_of(mask))
    return Selection(recorder.converted(x, "C"), kept).tensor()


def _has_room(like: Tensor) -> bool:
    """For one more selection of about this size."""
    device = like._device
    others = [other for weak in device._selections if (other := weak())]
    device._selections = list(map(ref, others))
    room = min(limits.MAX_UNSETTLED_BYTES, limits.MAX_UNSETTLED_SHARE * device.memory_limit)
    nbytes = like._spec.nbytes + sum([other.nbytes for other in others])
    return len(others) < limits.MAX_UNSETTLED_SELECTIONS and nbytes <= room


def spread_under(value: Tensor, mask: Tensor) -> Tensor | None:
    """If `value` was selected by the same as `mask`, a tensor that has it in those places."""
    selection: Selection | None = value._selection
    return selection.spread if selection and selection.mask.identity == _identity(mask) else None


def positions_in(x: Tensor) -> Tensor:
    """Those of the nonzero elements, in the flattened tensor. It waits for their number."""
    return _positions(x, _count_of(x))


def _positions(x: Tensor, count: _Count) -> Tensor:
    if count.value is None:
        count.value = int(recorder.apply("count_nonzero", (x,)))
    return recorder.apply("flatnonzero", (x,), (("count", count.value),))


def _count_of(x: Tensor) -> _Count:
    storage = live(x)._storage
    asked, count = (storage.version, x._spec, x._layout), storage.nonzero
    if not isinstance(count, _Count) or count.of != asked:
        count = storage.nonzero = _Count(asked)
    return count


def _identity(mask: Tensor) -> object:
    """Masks for which this is equal have the same values."""
    return mask._storage.contents, mask._spec, mask._layout


def _is_inexact(x: Any) -> bool:
    dtype = x.dtype if type(x) is Tensor else SCALAR_SPECS[type(x)].dtype
    return bool(dtype.kind not in "biu")
