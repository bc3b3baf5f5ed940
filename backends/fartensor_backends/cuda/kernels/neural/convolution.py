"""Convolutions as products on cuBLAS, with the windows of a tile of places unfolded as columns."""

from collections.abc import Callable, Sequence
from itertools import islice, product
from math import prod

from fartensor_backends._cuts import Box, Boxes, area, rows_of
from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels.neural import steps, windows
from fartensor_backends.cuda.programs import convert, converted, row_major
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.neural import Slide
from fartensor_protos.spec import Spec

# Multiplications. Fewer take about as long as one launch, and the products need three.
_PRODUCTS_FROM = 1 << 18

_ALL = slice(None)


class _Tiling:
    """Cuts the places along the batch and the first of their own axes."""

    def __init__(self, gpu: Gpu, bound: Bound, filters: int, slides: Sequence[Slide]) -> None:
        self.gpu, self.slides, self.dtype = gpu, slides, bound.result
        self.groups: int = bound.params["groups"]
        batch, channels = bound.inputs[0].shape[:2]
        window, row = (
            channels * prod([s.taps for s in slides]),
            prod([s.places for s in slides[1:]]),
        )
        most = steps.TILE_ELEMENTS // (row * max(window, filters))
        self.tiles = Boxes(*rows_of(batch, slides[0].places, most))
        self.weights = Spec(
            (self.groups, filters // self.groups, window // self.groups), self.dtype
        )
        self.places = {prod(shape) * row for shape in self.tiles.shapes()}

    def columns(self, x: GpuArray, tile: Box) -> GpuArray:
        """(groups, channels and taps, places)."""
        slides = [self.slides[0].part(tile[1]), *self.slides[1:]]
        shape = (x.shape[1], *[s.taps for s in slides], area(tile[0]), *[s.places for s in slides])
        out = self.gpu.allocate(Spec(shape, self.dtype))
        windows.unfold(self.gpu, x.sliced(tile[0]), slides, out)
        return out.reshaped(self.groups, self.weights.shape[2], prod(shape[1 + len(slides) :]))

    def convolve(self, x: GpuArray, weight: GpuArray, out: GpuArray) -> None:
        filters = row_major(self.gpu, weight, weight.spec).reshaped(*self.weights.shape)
        for tile in self.tiles:
            target = _by_channel(out, tile)
            # Nothing names the temporaries, so they are freed before the next tile's are made.
            convert(
                self.gpu,
                steps.multiply(self.gpu, filters, self.columns(x, tile)).reshaped(*target.shape),
                target,
            )

    def correlate(self, x: GpuArray, y: GpuArray, tile: Box) -> GpuArray:
        """A tile's share of the weights' gradient."""
        columns, y = self.columns(x, tile), _by_channel(y, tile)
        rows = row_major(self.gpu, y, y.spec).reshaped(*self.weights.shape[:2], columns.shape[2])
        return steps.multiply(self.gpu, rows, steps.transposed(columns))

    def workspace(self, correlates: bool = False) -> int:
        def for_tile(places: int) -> int:
            groups, filters, window = self.weights.shape
            columns = Spec((groups, window, places), self.dtype)
            a = Spec((groups, filters, places), self.dtype) if correlates else self.weights
            b = Spec((groups, places, window), self.dtype) if correlates else columns
            return a.nbytes + b.nbytes + steps.multiply_bytes(self.gpu, a, b)

        return max(map(for_tile, self.places))


def _by_channel(y: GpuArray, tile: Box) -> GpuArray:
    return y.sliced(tile[0], _ALL, tile[1]).permuted(1, 0, *range(2, len(y.shape)))


def _is_direct(bound: Bound, small: Spec) -> bool:
    """`small` has an element for each place and filter."""
    weights = bound.inputs[1]
    is_depthwise = weights.shape[1] == 1 < bound.params["groups"]
    return is_depthwise or small.size * prod(weights.shape[1:]) <= _PRODUCTS_FROM


def _conv(gpu: Gpu, bound: Bound) -> Kernel:
    if _is_direct(bound, bound.outputs[0]):
        return windows.convolve_directly(gpu, bound)
    tiling = _Tiling(gpu, bound, bound.outputs[0].shape[1], bound.params["slides"])
    nbytes = tiling.workspace()
    return Kernel(tiling.convolve, lambda *_: nbytes)


def _conv_transpose(gpu: Gpu, bound: Bound) -> Kernel:
    if _is_direct(bound, bound.inputs[0]):
        return windows.convolve_directly(gpu, bound)
    groups, axes = bound.params["groups"], [slide.phases() for slide in bound.params["slides"]]
    tilings = {
        slides: _Tiling(gpu, bound, bound.outputs[0].shape[1], slides)
        for slides in product(*[{slide for _, _, slide in phases} for phases in axes])
    }
    has_gaps = any(len(x) < s.stride for x, s in zip(axes, bound.params["slides"], strict=True))

    def run(y: GpuArray, weight: GpuArray, out: GpuArray) -> None:
        if has_gaps:
            steps.clear(gpu, out)
        (count, channels, *size), (step, apart, *others) = weight.shape, weight.strides
        each = count // groups
        turned = weight.part((groups, channels, each, *size), (step * each, apart, step, *others))
        for phase in product(*axes):
            elements, taps, slides = zip(*phase, strict=True)
            filters = turned.sliced(_ALL, _ALL, _ALL, *taps)
            tilings[slides].convolve(y, filters, out.sliced(_ALL, _ALL, *elements))

    nbytes = max([tiling.workspace() for tiling in tilings.values()], default=0)
    return Kernel(run, lambda *_: nbytes)


def _conv_weights(gpu: Gpu, bound: Bound) -> Kernel:
    tiling = _Tiling(gpu, bound, bound.inputs[1].shape[1], bound.params["slides"])
    totals = Spec(tiling.weights.shape, widened(bound.result))

    def run(x: GpuArray, y: GpuArray, out: GpuArray) -> None:
        total = converted(gpu, tiling.correlate(x, y, tiling.tiles[0]), totals)
        for tile in islice(tiling.tiles, 1, None):
            steps.compute(gpu, total, "sum + share", sum=total, share=tiling.correlate(x, y, tile))
        convert(gpu, total, out.reshaped(*totals.shape))

    nbytes = tiling.workspace(correlates=True) + totals.nbytes
    return Kernel(run, lambda *_: nbytes)


FACTORIES: dict[str, Callable[[Gpu, Bound], Kernel]] = {
    "nn.conv": _conv,
    "nn.conv_transpose": _conv_transpose,
    "nn.conv_weights": _conv_weights,
}
