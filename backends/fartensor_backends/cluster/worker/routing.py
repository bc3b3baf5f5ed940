"""Sorts indices by the box of the indexed tensor in which each lies, for `take` and `put`."""

from collections.abc import Sequence
from math import prod

import numpy as np

from fartensor_backends.cluster.grids import Grid, count
from fartensor_backends.cluster.worker.engine import Memory
from fartensor_backends.cluster.worker.recipes import Inputs
from fartensor_backends.cluster.worker.works import Window, arrays_of
from fartensor_protos.dtypes import INT64
from fartensor_protos.ops.selection import check_indices
from fartensor_protos.spec import Shape, Spec


def results_of(grid: Grid, shape: Shape) -> tuple[Spec, Spec]:
    return Spec((count(grid),), INT64), Spec((1 + len(grid), prod(shape)), INT64)


def route(
    grid: Grid, axis: int, shape: Shape, indices: Sequence[Window], inputs: Inputs
) -> tuple[Memory, Memory]:
    """Check indices into the axes from `axis` on, which `grid` cuts, and group them by box.

    Gives how many each box has, and a table with a column for each, box after box: its place among
    the indices, broadcast to `shape`, and then its index along each axis of its box.
    """
    engine = inputs.engine
    table = np.empty(results_of(grid, shape)[1].shape, INT64)
    numbers = np.zeros(prod(shape), np.min_scalar_type(count(grid)))  # Narrow ones sort faster.
    given = zip(grid, indices, arrays_of(indices, inputs), table[1:], strict=True)
    for at, (cuts, window, array, row) in enumerate(given, axis):
        index = engine.download(array, window.spec)
        check_indices(int(index.min()), int(index.max()), cuts[-1], at)
        row.reshape(shape)[...] = index
        row[row < 0] += cuts[-1]
        if len(cuts) > 2:
            span = np.searchsorted(cuts, row, "right") - 1
            row -= np.take(cuts, span)
            numbers = (numbers * (len(cuts) - 1) + span).astype(numbers.dtype)
    table[0] = np.argsort(numbers, stable=True)
    table[1:] = table[1:, table[0]]
    counts = np.bincount(numbers, minlength=count(grid)).astype(INT64)
    return engine.from_host(counts), engine.from_host(table)
