"""The ops of neural networks, each as slices that fit the cache and that any thread may run."""

from collections.abc import Callable

from fartensor_backends.cpu.kernels.neural import attention, convolution, normalisation, pooling
from fartensor_backends.cpu.kernels.neural.slices import Sliced, Stage
from fartensor_backends.cpu.kernels.table import Array, serves
from fartensor_backends.interface import Kernel
from fartensor_protos.ops import Bound
from fartensor_protos.ops.neural import NEURAL

_FACTORIES: dict[str, Callable[[Bound], Sliced]] = {
    **attention.FACTORIES,
    **convolution.FACTORIES,
    **normalisation.FACTORIES,
    **pooling.FACTORIES,
}


def sliced(bound: Bound) -> Sliced:
    if all(x.size for x in bound.inputs):
        return _FACTORIES[bound.op.name](bound)

    def clear(*arrays: Array) -> list[Stage]:
        return [Stage(lambda number: arrays[-1 - number].fill(0), len(bound.outputs))]

    return Sliced(clear, 0)


@serves(*NEURAL)
def _on_one_thread(bound: Bound) -> Kernel:
    plan = sliced(bound)

    def run(*arrays: Array) -> None:
        for stage in plan.stages(*arrays):
            for number in range(stage.slices):
                stage.work(number)

    return Kernel(run, lambda *_: plan.shared + plan.each)
