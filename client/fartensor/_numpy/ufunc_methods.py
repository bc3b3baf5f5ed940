"""`reduce`, `accumulate` and the other methods of a ufunc, for any elementwise function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import dimensions, recorder, views
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import (
    creation,
    cumulative,
    formulas,
    joining,
    manipulation,
    masks,
    rearranging,
    reductions,
    selection,
)
from fartensor._numpy.outputs import deliver, target_of
from fartensor_protos.dtypes import BOOL, promote, total
from fartensor_protos.errors import ArgumentError, OutOfRangeError, ShapeError, UnsupportedError
from fartensor_protos.leaving import left_to_numpy
from fartensor_protos.ops.selection import COMBINERS
from fartensor_protos.ops.sequences import SCANS
from fartensor_protos.spec import collapsed

_FOLDS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "fmin": "nanmin",
    "fmax": "nanmax",
    "logical_and": "all",
    "logical_or": "any",
}
_SCANS = {name: scan for scan, name in SCANS.items()}
# More segments than this are not reduced one by one, if they can be scattered.
_FEW_SEGMENTS = 64


class Methods(NamedTuple):
    """Of NumPy's ufunc `like`, whose work on tensors `function` does."""

    like: np.ufunc
    function: Callable[..., Tensor]

    def outer(self, A: Operand, B: Operand, /, **options: Any) -> Tensor:
        """The function of each element of `A` with each of `B`."""
        self._check_binary(results=self.like.nout)
        a, b = recorder.as_tensors(A, B)
        return self.function(a[(..., *[None] * b.ndim)], b, **options)

    def reduce(
        self,
        array: Operand,
        axis: Axis = 0,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
        keepdims: bool = False,
        initial: Operand | None = None,
        where: Operand = True,
    ) -> Tensor:
        """The elements along axes, joined by the function."""
        self._check_binary()
        fold, mask = _FOLDS.get(self.like.__name__), None if where is True else where
        if fold in ("sum", "prod"):
            return reductions.reduce(fold, array, axis, keepdims, out, mask, initial, dtype=dtype)
        x = self._terms(array, dtype, out)
        if fold:
            return reductions.reduce(fold, x, axis, keepdims, out, mask, initial)
        axes = dimensions.axes_of(axis, x.ndim) if x.ndim else ()
        if len(axes) > 1 and not self._is_associative():
            raise ArgumentError("the order matters, so it takes one axis")
        lanes = manipulation.lanes_of(x, axes)
        if mask is not None:
            mask = manipulation.lanes_of(manipulation.broadcast_to(mask, x.shape), axes)
        result = self._reduced(lanes, initial, mask)
        return deliver(result.reshape(collapsed(x.shape, axes)) if keepdims else result[()], out)

    def accumulate(
        self,
        array: Operand,
        axis: int | None = 0,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Along an axis, the reduction of the elements so far."""
        self._check_binary()
        x = recorder.as_tensor(array)
        if not x.ndim or (axis is None and x.ndim > 1):
            raise ArgumentError(f"give one axis of shape {x.shape}")
        if self.like.__name__ in ("add", "multiply"):
            return cumulative.scan(_SCANS[self.like.__name__], x, axis, dtype, out)
        if scan := _SCANS.get(self.like.__name__):
            return cumulative.scan(scan, self._terms(x, dtype, out), axis, None, out)
        totals, reach = manipulation.moveaxis(self._terms(x, dtype, out), axis or 0, 0).copy(), 1
        while reach < len(totals):
            if self._is_associative():
                joined = self.function(totals[:-reach], totals[reach:])
                totals, reach = joining.concat([totals[:reach], joined]), 2 * reach
            else:
                totals[reach] = self.function(totals[reach - 1].copy(), totals[reach].copy())
                reach += 1
        return deliver(_with_axis_back(totals, axis or 0), out)

    def reduceat(
        self,
        array: Operand,
        indices: Operand,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """The reduction from each index to the next, or of its element if the next is no later.

        It waits for indices that are a tensor.
        """
        self._check_binary()
        x, starts = (
            manipulation.moveaxis(self._terms(array, dtype, out), axis, 0),
            np.asarray(indices),
        )
        if starts.ndim != 1 or (starts.size and starts.dtype.kind not in "iu"):
            raise ArgumentError("the indices must be a vector of integers")
        if not ((starts >= 0) & (starts < len(x))).all():
            raise OutOfRangeError(f"an index is not from 0 to below {len(x)}")
        starts = starts.astype(int)
        spans = np.maximum(np.diff(starts, append=len(x)), 1)
        if len(starts) > _FEW_SEGMENTS and self.like.__name__ in COMBINERS:
            result = self._scattered(x, starts, spans)
        else:
            result = x[starts]
            for at in np.flatnonzero(spans > 1):
                result[at] = self.reduce(x[starts[at] :][: spans[at]], 0, x.dtype)
        return deliver(_with_axis_back(result, axis), out)

    def at(self, a: Tensor, indices: Any, b: Operand | None = None, /) -> None:
        """`a[indices] = function(a[indices], b)`, once for each time that an index occurs."""
        name, target = self.like.__name__, target_of(a)
        if b is None or name not in (*COMBINERS, "subtract"):
            raise left_to_numpy(UnsupportedError("no device does it for this function"))
        if name == "subtract":
            selection.check_combinable(target, b)
            # Converted first, since the negative of an unsigned one wraps in its own dtype.
            name, b = "add", -recorder.as_tensor(b, beside=target).astype(target.dtype)
        selection.combine_at(name, target, indices, b)

    def _check_binary(self, results: int = 1) -> None:
        if (self.like.nin, self.like.nout, self.like.signature) != (2, results, None):
            raise ArgumentError("is only for elementwise functions of two operands")

    def _is_associative(self) -> bool:
        return self.like.identity is not None or self.like.__name__ in (*_FOLDS, "lcm")

    def _terms(self, given: Operand, dtype: DTypeLike | None, out: object) -> Tensor:
        """The elements, in the dtype of the result."""
        x = recorder.as_tensor(given)
        if dtype is None and isinstance(out, Tensor):  # A wider `out` widens the work.
            dtype = promote((x.dtype, out.dtype))
        if dtype is None and self.like.__name__ in ("add", "multiply"):
            dtype = total(x.dtype)
        none = x.reshape(-1)[:0].detach().astype(x.dtype if dtype is None else dtype)
        result = self.function(none, none).dtype
        if result == BOOL != none.dtype and not self.like.__name__.startswith("logical"):
            raise ArgumentError(f"gives truths, which it cannot join to more of {none.dtype}")
        return x.astype(result, copy=False)

    def _reduced(self, lanes: Tensor, initial: Operand | None, mask: Operand | None) -> Tensor:
        """Along the last axis."""
        start = self.like.identity if initial is None else initial
        if start is None and (mask is not None or not lanes.shape[-1]):
            raise ShapeError("has no identity, so give initial= for what may be empty")
        if start is None:
            result, lanes = lanes[..., 0].copy(), lanes[..., 1:]
        else:
            result = creation.full(lanes.shape[:-1], recorder.as_tensor(start, lanes), lanes.dtype)
        if self.like is np.logaddexp and mask is None:
            lanes = formulas.logsumexp(lanes, -1, keepdims=True)
        while mask is None and self._is_associative() and (half := lanes.shape[-1] // 2):
            joined = self.function(lanes[..., :half], lanes[..., half : 2 * half])
            lanes = joining.concat([joined, lanes[..., 2 * half :]], -1)
        for at in range(lanes.shape[-1]):
            joined = self.function(result, lanes[..., at])
            result = joined if mask is None else masks.where(mask[..., at], joined, result)  # type: ignore[index]
        return result

    def _scattered(self, x: Tensor, starts: Any, spans: Any) -> Tensor:
        """Each segment's other elements are joined to its first."""
        firsts, rest = (creation.asarray(y, like=x) for y in (starts, spans - 1))
        segments = rearranging.repeat(creation.arange(len(starts), like=x), spans - 1)
        places = (
            creation.arange(len(segments), like=x) + (firsts + 1 - rest.cumsum() + rest)[segments]
        )
        result = x[firsts]
        selection.combine_at(self.like.__name__, result, segments, x[places])
        return result


def _with_axis_back(result: Tensor, axis: int) -> Tensor:
    """A result that was written along its first axis. NumPy's would lie as its operand does."""
    return views.doubt(manipulation.moveaxis(recorder.finished(result), 0, axis))
