"""The geometry of a view, apart from where its bytes are."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np

from fartensor_backends.cluster.grids import Box, replaced, shape_of, whole_box
from fartensor_protos.dtypes import DType
from fartensor_protos.spec import Layout, Shape, Spec, contiguous, extent, is_row_major, layout_of

Base = TypeVar("Base")

BYTE: DType = np.dtype("uint8")


@dataclass(frozen=True, slots=True)
class Strided(Generic[Base]):
    """Some of the bytes of `base`, with a shape and a dtype."""

    base: Base
    spec: Spec
    layout: Layout

    @classmethod
    def over(cls, base: Base, spec: Spec, offset: int = 0) -> Self:
        """A row-major view."""
        return cls(base, spec, layout_of(spec.shape, contiguous(spec).strides, offset))

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def is_contiguous(self) -> bool:
        return is_row_major(self.spec, self.layout)

    def __getitem__(self, box: Box) -> Self:
        strides, offset = self.layout
        offset += sum([span.start * stride for span, stride in zip(box, strides, strict=True)])
        return self._with(shape_of(box), strides, offset)

    def under(self, box: Box) -> Self:
        """The part that broadcasts to a box of a result."""
        own = zip(box[len(box) - len(self.shape) :], self.shape, strict=True)
        return self[tuple([range(1) if length == 1 else span for span, length in own])]

    def along(self, axis: int, span: range) -> Self:
        return self[replaced(whole_box(self.shape), axis, span)]

    def select(self, axes: Iterable[int | None]) -> Self:
        """These axes, in this order, with a new one for each None. Any other stays at index 0."""
        strides, offset = self.layout
        chosen = [(1, 0) if axis is None else (self.shape[axis], strides[axis]) for axis in axes]
        return self._with(tuple([n for n, _ in chosen]), tuple([s for _, s in chosen]), offset)

    def broadcast_to(self, shape: Shape) -> Self:
        strides, offset = self.layout
        return self._with(shape, (0,) * (len(shape) - len(strides)) + strides, offset)

    def unbroadcast(self) -> Self:
        """Each axis that repeats one element is cut to length 1."""
        pairs = zip(self.shape, self.layout.strides, strict=True)
        return self._with(tuple([n if stride else 1 for n, stride in pairs]), *self.layout)

    def as_bytes(self) -> Self:
        """With one more axis, for the bytes of an element."""
        spec = Spec((*self.shape, self.dtype.itemsize), BYTE)
        strides, offset = self.layout
        return type(self)(self.base, spec, layout_of(spec.shape, (*strides, 1), offset))

    def pieces(self, bounds: Sequence[int]) -> Iterator[tuple[int, Box]]:
        """Cut the view where its base is cut, which must not be inside an element.

        Gives boxes, each with the number of the stretch between two `bounds` in which it lies.
        """
        return self._pieces(whole_box(self.shape), bounds)

    def _pieces(self, box: Box, bounds: Sequence[int]) -> Iterator[tuple[int, Box]]:
        part = self[box]
        reach = extent(part.spec, part.layout)
        number = bisect_right(bounds, reach.start) - 1
        if reach.stop <= bounds[number + 1]:
            yield number, box
            return
        strides = part.layout.strides
        axis = max(range(len(box)), key=lambda axis: abs(strides[axis]))
        stride, start, stop = strides[axis], box[axis].start, box[axis].stop
        while start < stop:
            slab_box = replaced(box, axis, range(start, start + 1))
            slab = self[slab_box]
            reach = extent(slab.spec, slab.layout)
            number = bisect_right(bounds, reach.start) - 1
            if reach.stop > bounds[number + 1]:
                yield from self._pieces(slab_box, bounds)
                start += 1
                continue
            room = bounds[number + 1] - reach.stop if stride > 0 else reach.start - bounds[number]
            run = range(start, min(start + 1 + room // abs(stride), stop))
            yield number, replaced(box, axis, run)
            start = run.stop

    def _with(self, shape: Shape, strides: tuple[int, ...], offset: int) -> Self:
        return type(self)(self.base, Spec(shape, self.dtype), layout_of(shape, strides, offset))
