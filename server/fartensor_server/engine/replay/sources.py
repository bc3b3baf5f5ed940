"""What a replay copies in: the stretches of their storages in which a routine's inputs lie.

A recording knows only where an input lies within its source, so it serves a loop over rows.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from fartensor_protos.dtypes import DTYPES
from fartensor_protos.spec import Layout, Spec, contiguous, extent, layout_of
from fartensor_server.memory.storage import Storage, View

# cuBLAS chooses its kernels, and so its rounding, by whether its operands have this alignment.
_PRODUCT_ALIGNMENT = 16

_Place = tuple[Spec, Layout | None]


class Sources(NamedTuple):
    views: list[View]
    """Each is contiguous, and none overlaps another."""
    written: set[int]
    places: tuple[tuple[int, Spec, Layout | None], ...]
    """For each input: the number of its source, and its spec and layout there."""


class _Stretch(NamedTuple):
    source: _Place
    members: dict[int, Layout | None]


def sources_of(routine: Any, inputs: list[View]) -> Sources:
    by_storage = defaultdict[Storage, list[int]](list)
    for at, view in enumerate(inputs):
        by_storage[view.storage].append(at)
    grain = _PRODUCT_ALIGNMENT if any(call.op == "matmul" for call in routine.key[0]) else 1
    sources, written, places = list[View](), set[int](), dict[int, Any]()
    for storage, uses in by_storage.items():
        given = tuple([(inputs[at].spec, inputs[at].layout) for at in uses])
        for source, members in _stretches(given, grain):
            for member, layout in members.items():
                places[uses[member]] = len(sources), given[member][0], layout
                if uses[member] in routine.written:
                    written.add(len(sources))
            sources.append(View(storage, *source))
    return Sources(sources, written, tuple([places[at] for at in range(len(inputs))]))


@lru_cache(maxsize=1024)
def _stretches(views: tuple[_Place, ...], grain: int) -> list[_Stretch]:
    if len(views) == 1 and views[0][1] is None:
        return [_Stretch(views[0], {0: None})]
    layouts = [layout or contiguous(spec) for spec, layout in views]
    extents = [extent(spec, layout) for (spec, _), layout in zip(views, layouts, strict=True)]
    grain = max(grain, *[spec.dtype.itemsize for spec, _ in views])
    stretches = []
    for start, stop, members in _merged(extents, grain):
        source = Spec((stop - start,), DTYPES["uint8"]), layout_of((stop - start,), (1,), start)
        within = {at: layouts[at]._replace(offset=layouts[at].offset - start) for at in members}
        stretches.append(_Stretch(source, dict(within)))
    return stretches


def _merged(extents: list[range], grain: int) -> Iterator[tuple[int, int, list[int]]]:
    """Those that overlap, once each begins at a multiple of the grain."""
    spans = sorted([(x.start - x.start % grain, x.stop, at) for at, x in enumerate(extents)])
    start, stop, members = spans[0][0], spans[0][1], [spans[0][2]]
    for begin, end, at in spans[1:]:
        if begin >= stop:
            yield start, stop, members
            start, members = begin, []
        stop = max(stop, end)
        members.append(at)
    yield start, stop, members
