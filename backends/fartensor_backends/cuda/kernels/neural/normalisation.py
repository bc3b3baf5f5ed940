"""Normalisation of the lanes `x[:, i, :]`: two folds and a map, in each direction."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels.neural import steps
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import widened
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec

_LANE = (0, 2)


def _mean(gpu: Gpu, bound: Bound, out: GpuArray, term: str, **operands: GpuArray) -> GpuArray:
    return steps.fold(gpu, "mean", out, bound.outputs[0].shape, _LANE, term, **operands)


def _forward(gpu: Gpu, bound: Bound, *arrays: GpuArray) -> None:
    x, weight, bias, out, mean, variance = arrays
    _mean(gpu, bound, mean, "x", x=x)
    _mean(gpu, bound, variance, "(x - mean) * (x - mean)", x=x, mean=mean)
    eps, formula = (
        np.array(bound.params["eps"], mean.dtype),
        "(x - mean) / op::sqrt(variance + eps)",
    )
    steps.compute(
        gpu, out, f"{formula} * w + b", x=x, mean=mean, variance=variance, eps=eps, w=weight, b=bias
    )


def _backward(gpu: Gpu, bound: Bound, *arrays: GpuArray) -> None:
    *operands, out = arrays
    named = dict(zip(("g", "x", "w", "mean", "scale"), operands, strict=True))
    level, slope = (gpu.allocate(named["mean"].spec) for _ in range(2))
    _mean(gpu, bound, level, "g * w", g=named["g"], w=named["w"])
    _mean(gpu, bound, slope, "g * w * ((x - mean) * scale)", **named)
    formula = "(g * w - level - (x - mean) * scale * slope) * scale"
    steps.compute(gpu, out, formula, **named, level=level, slope=slope)


def _kernel(run: Callable[..., None], gpu: Gpu, bound: Bound) -> Kernel:
    nbytes = 2 * steps.fold_bytes(Spec(bound.outputs[0].shape, widened(bound.result)), _LANE)
    return Kernel(partial(run, gpu, bound), lambda *_: nbytes)


FACTORIES: dict[str, Callable[[Gpu, Bound], Kernel]] = {
    "nn.normalise": partial(_kernel, _forward),
    "nn.normalise_backward": partial(_kernel, _backward),
}
