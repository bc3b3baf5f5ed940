"""How a shape is cut into boxes, each of which is one task's work."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from math import isqrt, prod
from typing import TypeAlias

from fartensor_protos.errors import UnsupportedError
from fartensor_protos.limits import MAX_CLUSTER_TASK_BYTES, MIN_CLUSTER_CHUNK_BYTES
from fartensor_protos.sizes import format_size
from fartensor_protos.spec import Shape

Box: TypeAlias = tuple[range, ...]
Cuts: TypeAlias = tuple[int, ...]
"""Where an axis is cut, from 0 to its length."""
Grid: TypeAlias = tuple[Cuts, ...]

# Chunks are counted in elements, as if of float64, so that those of different dtypes line up.
_ITEMSIZE = 8


@dataclass(slots=True)
class Chunking:
    """How large a box should be."""

    nbytes: int
    threads: int = 1
    """Of all the workers."""

    @property
    def largest(self) -> int:
        return max(self.nbytes // _ITEMSIZE, 1)

    @property
    def smallest(self) -> int:
        """The elements below which a task's overhead outweighs its work."""
        return min(MIN_CLUSTER_CHUNK_BYTES // _ITEMSIZE, self.largest)

    def most(self, size: int) -> int:
        """The most elements in a box of an array of `size`, so that every thread gets some."""
        # `split` gives a power of two, which another number of threads shares unevenly.
        parts = self.threads if self.threads.bit_count() == 1 else 4 * self.threads
        # Tasks are handed out one by one. With finer boxes, that takes longer than one box's work.
        finest = max(isqrt(size * self.smallest), 2 * self.smallest)
        return min(max(3 * size // (2 * parts), finest), self.largest)

    def grid(self, shape: Shape) -> Grid:
        """The row-major grid of a shape."""
        return split(shape, self.most(prod(shape)))

    def check_task(self, what: str, nbytes: int) -> None:
        """Refuse something that cannot be cut up, if it is too much for one worker."""
        limit = max(MAX_CLUSTER_TASK_BYTES, 4 * self.nbytes)
        if nbytes > limit:
            raise UnsupportedError(
                f"device cluster needs {what} on one worker, and {format_size(nbytes)} is past its "
                f'limit of {format_size(limit)}; move the tensors with to("cpu")'
            )


def split(shape: Shape, most: int, axes: Iterable[int] | None = None) -> Grid:
    """Cut `axes`, one after another, until no box has over `most` elements.

    An axis is halved again and again, so the cuts of two arrays of the same length coincide.
    """
    return refine(tuple([(0, length) for length in shape]), most, axes)


def refine(grid: Grid, most: int, axes: Iterable[int] | None = None) -> Grid:
    """Like `split`, but keeping the cuts that a grid has."""
    cuts = list(grid)
    for axis in range(len(cuts)) if axes is None else axes:
        while widest(cuts) > most and widest([cuts[axis]]) > 1:
            middles = [(start + stop) // 2 for start, stop in pairwise(cuts[axis])]
            cuts[axis] = tuple(sorted({*cuts[axis], *middles}))
    return tuple(cuts)


def widest(grid: Iterable[Cuts]) -> int:
    """The elements of the largest box. An empty axis counts as one."""
    return prod([max([stop - start or 1 for start, stop in pairwise(cuts)]) for cuts in grid])


def count(grid: Iterable[Cuts]) -> int:
    return prod([len(cuts) - 1 for cuts in grid])


def spans(cuts: Cuts) -> list[range]:
    return [range(start, stop) for start, stop in pairwise(cuts)]


def boxes(grid: Iterable[Cuts]) -> Iterator[Box]:
    """In row-major order."""
    return product(*map(spans, grid))


def whole_box(shape: Shape) -> Box:
    return tuple(map(range, shape))


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def replaced(box: Box, axis: int, span: range) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])
