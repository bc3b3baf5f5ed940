"""PyTorch's strides, which count elements, and the order in which it lays out a result's axes.

`view` works only on some strides, so a result must have those that it has on the CPU.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch

from fartensor._core import axis_order, recorder, views
from fartensor._core.axis_order import Axes
from fartensor._core.tensor import Tensor, family_of, layout_of
from fartensor.torch._places import ours
from fartensor_protos import spec as specs
from fartensor_protos.spec import Layout, Shape, Spec, Strides

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@lru_cache(maxsize=8192)
def view_for(
    shape: Shape, strides: Strides, offset: int, dtype: torch.dtype
) -> tuple[Spec, Layout]:
    spec = Spec(tuple(shape), ours(dtype))
    size = spec.dtype.itemsize
    return spec, specs.layout_of(spec.shape, tuple([size * s for s in strides]), size * offset)


@lru_cache(maxsize=8192)
def strides_for(spec: Spec, layout: Layout | None) -> Strides:
    """An axis of length 1 gets the stride that it would have in a dense tensor."""
    strides, dense = [], 1
    steps = (layout or specs.contiguous(spec)).strides
    for length, step in zip(reversed(spec.shape), reversed(steps), strict=True):
        strides.append(step // spec.dtype.itemsize if length > 1 and spec.size else dense)
        dense = strides[-1] * max(length, 1)
    return tuple(reversed(strides))


@lru_cache(maxsize=4096)
def order_for(rank: int, *operands: Strides) -> Axes:
    """That of an elementwise result, outermost first. The first operand that tells two apart wins.

    It is empty if it is row-major.
    """
    padded = [(0,) * (rank - len(strides)) + strides for strides in operands]

    def outer_first(a: int, b: int) -> int:
        return next((s[b] - s[a] for s in padded if s[a] and s[b] and s[a] != s[b]), 0)

    order = list(reversed(range(rank)))  # Innermost first, as `TensorIterator` sorts them.
    for start in range(1, rank):
        moving = start
        for other in reversed(range(start)):
            verdict = outer_first(order[other], order[moving])
            if verdict > 0:
                break
            if verdict < 0:
                order[other], order[moving], moving = order[moving], order[other], other
    return () if order[::-1] == sorted(order) else tuple(order[::-1])


def order_like(*tensors: torch.Tensor) -> Axes:
    if all(map(torch.Tensor.is_contiguous, tensors)):
        return ()
    moving = [
        tuple([s if n > 1 else 0 for n, s in zip(x.shape, x.stride(), strict=True)])
        for x in tensors
    ]
    return order_for(max(map(len, moving)), *moving)


def format_like(*tensors: torch.Tensor) -> Axes:
    """Channels last, if any of these images is."""
    for x in tensors:
        last = _CHANNELS_LAST.get(x.ndim)
        if last and not x.is_contiguous() and x.is_contiguous(memory_format=last):
            return (0, *range(2, x.ndim), 1)
    return ()


def laid_out(x: Tensor, order: Sequence[int] = ()) -> Tensor:
    """`x`, or else a copy, which fills a storage with its axes in this order."""
    order = tuple(order) if order and axis_order.changes_anything(tuple(order), x.shape) else ()
    moved = views.permuted(x, order) if order else x
    spec, layout = Spec(moved.shape, moved.dtype), layout_of(moved)
    if layout is None or (
        layout == specs.contiguous(spec) and spec.nbytes == family_of(moved).spec.nbytes
    ):
        return x
    copy = recorder.apply("copy", (moved,), arranged=True)
    return views.restored(copy, order) if order else copy
