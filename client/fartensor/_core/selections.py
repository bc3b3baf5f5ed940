"""`x[mask]`, put off until its length is needed, because that takes a wait.

Until then, a selection is a copy of all of `x`, on which elementwise ops go on. So
`y[mask] = f(x[mask])` becomes `where(mask, f(x), y)`. Any other use of the tensor settles it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakSet

from fartensor._core import recorder, views
from fartensor._core.prepare import SCALAR_SPECS
from fartensor._core.tensor import Tensor, live, watch_of
from fartensor_protos.errors import Error
from fartensor_protos.limits import MAX_UNSETTLED_ELEMENTS, MAX_UNSETTLED_SELECTIONS

_OPS = frozenset({"copy", "count_nonzero", "flatnonzero", "take", "where"})


@dataclass
class _Count:
    """A storage keeps the last, since `x[mask] = x[mask][::-1]` asks twice about one mask."""

    of: object
    """A version and a view."""
    value: int | None = None


class _Mask:
    """A mask as it was, for all the selections by it."""

    def __init__(self, mask: Tensor) -> None:
        self.identity, self._count = _identity(mask), _count_of(mask)
        self._values = recorder.converted(mask, "C")
        self._positions: Tensor | None = None

    def positions(self) -> Tensor:
        if self._positions is None:
            self._positions = _positions(self._values, self._count)
        return self._positions


class Selection:
    """What an unsettled tensor stands for. The compiled recorder calls its methods."""

    def __init__(self, spread: Tensor, mask: _Mask) -> None:
        self.spread, self.mask = spread, mask
        _unsettled.add(self)

    def tensor(self) -> Tensor:
        return cast(Tensor, Tensor._unsettled(self.spread, self))

    def settled(self) -> Tensor:
        flat = views.alias("reshape", self.spread, (("shape", -1),))
        return recorder.apply("take", (flat, self.mask.positions()), (("axis", 0),))

    def apply(self, op: str, operands: Sequence[Any], out: Tensor | None) -> Tensor | None:
        """An elementwise op; or None, if it needs settled operands."""
        spread = [self._spread(x) for x in operands]
        target = None if out is None or not out.ndim else self._spread(out)
        if any(x is None for x in spread) or (target is None) != (out is None):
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


_unsettled = WeakSet[Selection]()


def put_off(x: Tensor, mask: Tensor) -> Tensor | None:
    """`x[mask]`, if the elements that are not selected cost less than a wait."""
    if not (
        Tensor._can_put_off
        and mask.dtype == bool
        and 0 < mask.ndim == x.ndim
        and mask.shape == x.shape
        and 0 < x.size <= MAX_UNSETTLED_ELEMENTS
        and len(_unsettled) < MAX_UNSETTLED_SELECTIONS
        and watch_of(x) is None
        and not x._device._link.tape.site  # The HTTP door bounds and names each call's ops.
        and x._device is mask._device
        and x._device.ops >= _OPS
        and _count_of(mask).value is None
    ):
        return None
    identity = _identity(mask)
    alike = (other.mask for other in list(_unsettled) if other.mask.identity == identity)
    return Selection(recorder.converted(x, "C"), next(alike, None) or _Mask(mask)).tensor()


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
