"""What a replay copies in for a routine's inputs: the views themselves, or their whole storages."""

from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

from fartensor_protos.spec import Layout, Spec, is_row_major
from fartensor_server.memory.storage import Storage, View

# cuBLAS chooses its kernels, and so its rounding, by the alignment of its operands.
_PRODUCT_ALIGNMENT = 256


class Sources(NamedTuple):
    views: list[View]
    """Each is row-major. One that is written overlaps no other."""
    written: set[int]
    places: tuple[tuple[int, Spec, Spec, Layout | None], ...]
    """For each input: the number and the spec of its source, and its own spec and layout there."""


def sources_of(routine: Any, inputs: list[View]) -> Sources:
    """A view that is its own source may have another offset each time, as a loop's rows do."""
    by_storage = defaultdict[Storage, list[int]](list)
    for at, view in enumerate(inputs):
        by_storage[view.storage].append(at)
    sources, written, places = list[View](), set[int](), dict[int, Any]()
    for storage, uses in by_storage.items():
        is_apart = _can_be_apart(routine, [inputs[at] for at in uses], uses)
        if not is_apart:
            sources.append(View(storage, storage.spec))
        for at in uses:
            view = inputs[at]
            if is_apart:
                sources.append(view)
            number = len(sources) - 1
            places[at] = number, sources[-1].spec, view.spec, None if is_apart else view.layout
            if at in routine.written:
                written.add(number)
    return Sources(sources, written, tuple([places[at] for at in range(len(inputs))]))


def _can_be_apart(routine: Any, views: list[View], uses: list[int]) -> bool:
    if len(views) == 1 and views[0].layout is None:
        return True
    # With other strides than its copy has, a sum could round differently.
    if not all(is_row_major(view.spec, view.layout) for view in views):
        return False
    spans = sorted([(x.layout.offset if x.layout else 0, x.spec.nbytes) for x in views])
    multiplies = any(call.op == "matmul" for call in routine.key[0])
    if multiplies and any(start % _PRODUCT_ALIGNMENT for start, _ in spans):
        return False
    return routine.written.isdisjoint(uses) or all(
        start + nbytes <= later for (start, nbytes), (later, _) in pairwise(spans)
    )
