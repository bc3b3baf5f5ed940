"""The reduction that ends a fused program: each tile is folded, and then the partial results.

The order depends on the tiles alone, so the result is the same with any number of threads.
"""

from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fartensor_backends._headroom import Total, shrink
from fartensor_backends.cpu.engine.blocked import TILES
from fartensor_backends.cpu.engine.tiling import Tile, Tiling
from fartensor_backends.cpu.kernels.reductions import DRIFTS_FROM, UFUNCS
from fartensor_backends.cpu.kernels.table import Array
from fartensor_protos.dtypes import BOOL, FLOAT64, INT64, widened
from fartensor_protos.ops import Bound

_UFUNCS = {name: UFUNCS[name] for name in ("min", "max", "nanmin", "nanmax", "all", "any")}
_UFUNCS |= dict.fromkeys(("sum", "mean", "count_nonzero"), np.add)
_PARTIAL_BYTES = 1 << 20
_WHOLE = slice(None)
_Place: TypeAlias = tuple[int | slice, ...]


def can_fold(bound: Bound) -> bool:
    """Half precision, and what drops an imaginary part, are left to NumPy's own order."""
    if bound.op.name not in _UFUNCS or not bound.params["axis"]:
        return False
    given, result = bound.inputs[0].dtype, bound.result
    if bound.op.name == "count_nonzero":
        return given == BOOL
    halves = widened(given) != given or widened(result) != result
    return not halves and (given.kind != "c" or result.kind in "cb")


class Partials(NamedTuple):
    """The tasks' results, along a first axis."""

    plain: Array
    shrunk: list[tuple[_Place, Array]]
    """Of those sums in which an addition overflowed, each with its place in `plain`."""


class Fold:
    """A reduction over a tiling. A task is a run of tiles that go to one partial result."""

    def __init__(self, bound: Bound, tiling: Tiling, total: int) -> None:
        self._strides = tiling.strides[total]
        self._axes = tuple([axis for axis, stride in enumerate(self._strides) if not stride])
        self._shape = [n if s else 1 for n, s in zip(tiling.lengths, self._strides, strict=True)]
        self._ufunc: Any = _UFUNCS[bound.op.name]
        count = prod([tiling.lengths[axis] for axis in self._axes])
        self._divisor = np.int64(count) if bound.op.name == "mean" else None
        self._depth = prod([n for axis, n in tiling.digits if axis in self._axes])

        self._dtype = self._wide = bound.result
        if self._ufunc is np.add and bound.result in DRIFTS_FROM:
            self._wide = np.promote_types(bound.result, FLOAT64)
            pairwise = len(tiling.lengths) - 1 in self._axes and len(self._axes) == 1
            if count >= DRIFTS_FROM[bound.result] and not pairwise:
                self._dtype = self._wide
        self._adds_floats = self._ufunc is np.add and bound.result.kind in "fc"
        self._given_axes = bound.params["axis"]
        self._counts = (
            self._ufunc is np.add
            and (bound.inputs[0].dtype, bound.result, bound.outputs[0].size) == (BOOL, INT64, 1)
        )  # fmt: skip

        nbytes = bound.outputs[0].size * self._wide.itemsize
        self._parts = min(self._depth, max(_PARTIAL_BYTES // nbytes, 1))
        self.tasks = tiling.tiles // self._depth * self._parts
        self.workspace = (self._parts + 1) * nbytes * (self._parts > 1)
        kept = prod([n for n, s in zip(tiling.extents, self._strides, strict=True) if s])
        self.tile_workspace = kept * self._wide.itemsize * min(self._depth, 3)

    def tiles(self, task: int) -> range:
        region, part = divmod(task, self._parts)
        start, stop = (self._depth * n // self._parts for n in (part, part + 1))
        return range(region * self._depth + start, region * self._depth + stop)

    def begin(self, out: Array) -> Partials:
        """Where the tasks put their results: in `out` itself, if each has all of its region."""
        if self._parts == 1:
            return Partials(self._view(out)[None], [])
        return Partials(np.empty((self._parts, *self._shape), self._wide), [])

    def add(self, total: Total | None, values: Array) -> Total:
        """A task's total, after one more tile."""
        if self._adds_floats:
            part = self._of_short_rows(values) or Total.of(values, self._axes, self._dtype)
            return part if total is None else total.plus(part, self._wide)
        if self._counts:
            folded = np.array(np.count_nonzero(values), INT64)
        else:
            folded = self._ufunc.reduce(values, self._axes, self._dtype, None, True)
        if total is None:
            return Total(folded)
        self._ufunc(total.plain, folded, out=total.plain)
        return total

    def _of_short_rows(self, values: Array) -> Total | None:
        """A sum that is finite has not overflowed on the way."""
        if not (TILES and self._axes == (values.ndim - 1,)):
            return None
        sums = np.empty((*values.shape[:-1], 1), self._dtype)
        return Total(sums) if TILES.add_rows(values, sums) and np.isfinite(sums).all() else None

    def put(self, partials: Partials, task: int, tile: Tile, total: Total) -> None:
        """`tile` is any of the task's."""
        region = [piece if s else _WHOLE for piece, s in zip(tile, self._strides, strict=True)]
        place: _Place = (task % self._parts, *region)
        if self._parts == 1:
            self._settle(total.value(), partials.plain[place])
        else:
            partials.plain[place] = total.plain
        if total.shrunk is not None:
            partials.shrunk.append((place, total.shrunk))

    def finish(self, partials: Partials, out: Array, terms: Array | None) -> None:
        """`terms` is what was folded, if it is in memory. An overflow is then left to NumPy."""
        overflowed = bool(partials.shrunk)
        if self._parts > 1:
            total = self._combined(partials)
            overflowed = total.shrunk is not None
            self._settle(total.value()[0], self._view(out))
        if overflowed and terms is not None:
            self._ufunc.reduce(terms, self._given_axes, out.dtype, out, out.ndim == terms.ndim)
            self._settle(out, out)

    def _combined(self, partials: Partials) -> Total:
        if self._adds_floats and not partials.shrunk:
            return Total.of(partials.plain, (0,), self._wide)
        plain = self._ufunc.reduce(partials.plain, 0, self._wide, None, True)
        if not partials.shrunk:
            return Total(plain)
        shrunk = shrink(partials.plain)
        for place, values in partials.shrunk:
            shrunk[place] = values
        return Total(plain, shrunk.sum(0, keepdims=True))

    def _settle(self, total: Array, out: Array) -> None:
        if self._divisor is None:
            out[...] = total
        else:
            np.true_divide(total, self._divisor, out=out, casting="unsafe")

    def _view(self, out: Array) -> Array:
        if sum(map(bool, self._strides)) <= 1:
            return out.reshape(self._shape)
        return as_strided(out, self._shape, self._strides)
