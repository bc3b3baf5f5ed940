"""The part of a storage's gradient that belongs to a view, found from the view's layout alone.

A view may be older than its storage's history, so nothing says by which ops it was made.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from fartensor import _numpy as xp
from fartensor._autograd.graph import Gradient, Patch
from fartensor._core import views
from fartensor._core.tensor import Tensor
from fartensor_protos.spec import Layout, Spec, extent, repeats_elements


def pull_read(
    spec: Spec, layout: Layout, gradients: Mapping[int, Tensor], wanted: Sequence[bool]
) -> Sequence[Gradient]:
    """From a view to its storage."""

    def add_into(whole: Tensor) -> None:
        part, key = _locate(whole, spec, layout)
        if key is ...:
            xp.add(part, gradients[0], out=part)
        else:
            xp.scatter_add(part, key, gradients[0])

    return [Patch(add_into)]


def pull_write(
    spec: Spec, layout: Layout, gradients: Mapping[int, Tensor], wanted: Sequence[bool]
) -> Sequence[Gradient]:
    """From a storage to what it held before a write, and to what was written to the view."""
    before = written = None
    if wanted[0]:
        before = gradients[0].copy()
        part, key = _locate(before, spec, layout)
        part[key] = 0
    if wanted[1]:
        part, key = _locate(gradients[0], spec, layout)
        written = part[key]
    return [before, written]


def _locate(whole: Tensor, spec: Spec, layout: Layout) -> tuple[Tensor, Any]:
    """A view of `whole` and a key, which select from it what `layout` does from its storage."""
    flat = views.alias("reshape", whole, (("shape", (-1,)),))
    if not spec.size:
        return flat[:0].reshape(spec.shape), ...
    size = spec.dtype.itemsize
    steps = [stride // size for stride in layout.strides]
    if not repeats_elements(spec, layout):
        part = _carve(flat, spec.shape, steps, extent(spec, layout).start // size)
        if part is not None:
            return part, ...
    positions = xp.full((), layout.offset // size, device=whole.device)
    for length, step in zip(spec.shape, steps, strict=True):
        positions = positions[..., None] + xp.arange(length, device=whole.device) * step
    return flat, positions


def _carve(flat: Tensor, shape: Sequence[int], steps: Sequence[int], start: int) -> Tensor | None:
    """The view with these steps whose lowest element is at `start`, if slices can cut it out.

    Each axis, from that of the longest step, folds a stretch of the last axis into rows of one
    step. That fails only if the last row would overhang, as in `x[::2]` of three rows.
    """
    axes = sorted((i for i, n in enumerate(shape) if n > 1), key=lambda i: -abs(steps[i]))
    part = flat
    for axis in axes[:-1]:
        length, step = shape[axis], abs(steps[axis])
        first = min(start, part.shape[-1] - length * step)
        if first < 0:
            return None
        part = part[..., first : first + length * step].reshape(*part.shape[:-1], length, step)
        start -= first
    length, step = (shape[axes[-1]], abs(steps[axes[-1]])) if axes else (1, 1)
    part = part[..., start : start + (length - 1) * step + 1 : step]
    if len(axes) > 1:
        part = part.transpose([axes.index(axis) for axis in sorted(axes)])
    return xp.flip(part.reshape(shape), [axis for axis in axes if steps[axis] < 0])
