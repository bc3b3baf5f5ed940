"""A tensor's bytes as a row of chunks, and the reading and writing of any view of them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from itertools import accumulate
from math import gcd, prod
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from fartensor_backends.cluster import grids, tiles
from fartensor_backends.cluster.chunks import Chunk
from fartensor_backends.cluster.grids import Box, Chunking, Grid
from fartensor_backends.cluster.strided import BYTE, Strided
from fartensor_backends.cluster.tiles import Tile
from fartensor_protos.spec import Layout, Spec, extent, layout_of, repeats_elements


class Content(NamedTuple):
    """Chunk `i` holds the row-major bytes from `bounds[i]` to `bounds[i + 1]`. None is zeros."""

    bounds: Sequence[int]
    chunks: Sequence[Chunk | None]

    def nbytes(self, number: int) -> int:
        return self.bounds[number + 1] - self.bounds[number]

    def with_chunks(self, changed: dict[int, Chunk]) -> "Content":
        chunks = list(self.chunks)
        for number, chunk in changed.items():
            chunks[number] = chunk
        return Content(self.bounds, chunks)

    def home(self, number: int) -> float | None:
        if len(self.chunks) == 1:
            return None
        return (self.bounds[number] + self.bounds[number + 1]) / (2 * self.bounds[-1])


class Storage:
    """One allocation. A write gives it another `content`, and changes no chunk."""

    __slots__ = ("__weakref__", "_content", "chunking", "freed", "spec")

    def __init__(self, spec: Spec, chunking: Chunking) -> None:
        self.spec = spec
        self.chunking = chunking
        self.freed = False
        self._content: Content | None = None

    @property
    def content(self) -> Content:
        if self._content is None:
            boxes = grids.boxes(self.chunking.grid(self.spec.shape))
            sizes = [prod(map(len, box)) * self.spec.dtype.itemsize for box in boxes]
            self._content = Content([0, *accumulate(sizes)], [None] * len(sizes))
        return self._content

    @content.setter
    def content(self, content: Content) -> None:
        self._content = content

    def free(self) -> None:
        self.freed, self._content = True, None

    def chunks(self) -> list[Chunk]:
        content = self._content  # Another thread may free it.
        return [chunk for chunk in content.chunks if chunk] if content else []

    def write(self, parts: Iterable["Part"]) -> None:
        self._content = self.written(parts)

    def written(self, parts: Iterable["Part"]) -> Content:
        """The content with each part's tile in its view. The views must not overlap."""
        parts = [(view, tile) for view, tile in parts if view.spec.size]
        content = self._adopting(parts) or self._patching(parts)
        for number, chunk in enumerate(content.chunks):
            if chunk and not chunk.remote:
                chunk.home = content.home(number)
        return content

    def _adopting(self, parts: list["Part"]) -> Content | None:
        """The tiles themselves as the chunks, if they are fit for that."""
        if not 0 < len(parts) <= max(self.spec.size // self.chunking.smallest, 1):
            return None
        bounds, chunks = [0], []
        for view, tile in sorted(parts, key=lambda part: part[0].layout.offset):
            if not (view.layout.offset == bounds[-1] and view.is_contiguous and tile.is_whole):
                return None
            bounds.append(bounds[-1] + tile.spec.nbytes)
            chunks.append(tile.base)
        return Content(bounds, chunks) if bounds[-1] == self.spec.nbytes else None

    def _patching(self, parts: list["Part"]) -> Content:
        content = self.content
        moves: defaultdict[int, list[tuple[Strided[Any], Tile]]] = defaultdict(list)
        for view, tile in parts:
            if view.straddles():
                view, tile = view.as_bytes(), tile.as_bytes()
            for number, box in view.pieces(content.bounds):
                moves[number].append((view[box].within(number), tile[box].portable()))
        changed = {}
        for number, own in moves.items():
            nbytes, (place, tile) = content.nbytes(number), own[0]
            if tile.spec.nbytes == nbytes and place.is_contiguous:
                changed[number] = tile.packed().base
            else:
                covered = sum([tile.spec.nbytes for _, tile in own]) == nbytes
                base = None if covered else content.chunks[number]
                changed[number] = tiles.patched(base, nbytes, own)
        return content.with_chunks(changed)


class ClusterArray(Strided[Storage]):
    """A view holds no chunks. It finds its elements in its storage each time that it is used."""

    __slots__ = ()

    @classmethod
    def new(cls, spec: Spec, chunking: Chunking) -> "ClusterArray":
        """Zeros, which take no memory until they are written."""
        return cls.over(Storage(spec, chunking), spec)

    @property
    def chunking(self) -> Chunking:
        return self.base.chunking

    def grid(self, whole: Collection[int] = ()) -> Grid:
        """Boxes in which to work on it: where it is worth it, one for each chunk that it meets."""
        chunking, shape, strides = self.chunking, self.shape, self.layout.strides
        axes = [axis for axis in range(len(shape)) if axis not in whole]
        axes.sort(key=lambda axis: -abs(strides[axis]))
        size = prod(filter(None, shape))
        even = grids.split(shape, chunking.most(size), axes)
        if (
            self.spec.size <= chunking.smallest
            or repeats_elements(self.spec, self.layout)
            or self.straddles()
        ):
            return even
        pieces = [box for _, box in self.pieces(self.base.content.bounds)]
        cuts: list[grids.Cuts] = [(0, length) for length in shape]
        for axis in axes:
            cuts[axis] = (*sorted({box[axis].start for box in pieces}), shape[axis])
            if grids.widest([cuts[axis]]) > 1:
                break  # So that each box is one stretch of the storage.
        own = grids.refine(tuple(cuts), chunking.largest, axes)
        return own if grids.count(own) <= max(size // chunking.smallest, 2) else even

    def runs(self) -> Grid:
        """A grid in which each box is a run of the view's own row-major order."""
        steps = [abs(x) for x, n in zip(self.layout.strides, self.shape, strict=True) if n > 1]
        in_order = steps == sorted(steps, reverse=True)
        return self.grid() if in_order else self.chunking.grid(self.shape)

    def read(self) -> Tile:
        """Its values as one tile, so it should be no larger than a chunk."""
        if not self.spec.size:
            return tiles.zeros(self.spec)
        return self.unbroadcast().gathered().broadcast_to(self.shape)

    def write(self, results: Iterable[tuple[Box, Tile]]) -> None:
        """Put each tile in its box."""
        self.base.write((self[box], tile) for box, tile in results)

    def straddles(self) -> bool:
        """Whether an element may lie in two chunks, as under another dtype than it was made in."""
        return gcd(*self.base.content.bounds) % self.dtype.itemsize != 0

    def within(self, number: int) -> Strided[Chunk | None]:
        """The same elements as a view of one of its chunks, in which they must all lie."""
        content, (strides, offset) = self.base.content, self.layout
        layout = Layout(strides, offset - content.bounds[number])
        return Strided(content.chunks[number], self.spec, layout)

    def gathered(self) -> Tile:
        """`read`, for a view that has elements and is not broadcast."""
        if self.straddles():
            return Tile.over(self.as_bytes().gathered().packed().base, self.spec)
        bounds = self.base.content.bounds
        number, box = next(self.pieces(bounds))
        if grids.shape_of(box) == self.shape:
            return self.tile_in(number)
        reach = extent(self.spec, self.layout)
        if len(reach) < self.spec.nbytes:  # Sliding windows: move each element only once.
            flat = ClusterArray.over(self.base, Spec((len(reach),), BYTE), reach.start).gathered()
            offset = flat.layout.offset + self.layout.offset - reach.start
            return Tile(flat.base, self.spec, layout_of(self.shape, self.layout.strides, offset))
        result = Strided.over(None, self.spec)
        moves = [(result[box], self[box].tile_in(number)) for number, box in self.pieces(bounds)]
        return Tile.over(tiles.patched(None, self.spec.nbytes, moves), self.spec)

    def tile_in(self, number: int) -> Tile:
        part = self.within(number)
        if part.base is None:
            return tiles.zeros(self.spec)
        return Tile(part.base, self.spec, part.layout).portable()


Part: TypeAlias = tuple[ClusterArray, Tile]
Operand: TypeAlias = ClusterArray | NDArray[Any]
"""A 0-d NumPy array is a scalar."""


def reader() -> Callable[[Operand, Box], tiles.Operand]:
    """Reads what broadcasts to a box. A part that many boxes need is put together only once."""
    read = cache(ClusterArray.read)
    return lambda x, box: read(x.under(box)) if isinstance(x, ClusterArray) else x


def as_array(x: Operand, chunking: Chunking) -> ClusterArray:
    if isinstance(x, ClusterArray):
        return x
    array = ClusterArray.new(Spec((), x.dtype), chunking)
    array.write([((), tiles.as_tile(x))])
    return array
