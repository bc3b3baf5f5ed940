"""The ops of neural networks: cuBLAS for their products, and generated kernels around those."""

from collections.abc import Callable
from functools import partial

from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels.neural import attention, convolution, normalisation, windows
from fartensor_backends.cuda.kernels.neural.steps import clear
from fartensor_backends.interface import Kernel
from fartensor_protos.ops import Bound

_Factory = Callable[[Gpu, Bound], Kernel]


def _unless_empty(factory: _Factory, gpu: Gpu, bound: Bound) -> Kernel:
    if all(x.size for x in bound.inputs):
        return factory(gpu, bound)

    def run(*arrays: GpuArray) -> None:
        for out in arrays[len(bound.inputs) :]:
            clear(gpu, out)

    return Kernel(run)


FACTORIES: dict[str, _Factory] = {
    name: partial(_unless_empty, factory)
    for family in (attention, convolution, normalisation, windows)
    for name, factory in family.FACTORIES.items()
}
