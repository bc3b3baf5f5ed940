"""Shares the slices of a neural network's op among the workers."""

from collections.abc import Iterator
from functools import partial

from fartensor_backends.cpu.engine import costs
from fartensor_backends.cpu.host.workers import Workers
from fartensor_backends.cpu.kernels import neural
from fartensor_backends.cpu.kernels.neural.slices import Stage
from fartensor_backends.cpu.kernels.table import Array
from fartensor_backends.interface import Kernel
from fartensor_protos.ops import Bound

_PASSES = 16  # Even a pool takes as long as this many passes over its operand.


def prepare(bound: Bound, workers: Workers) -> Kernel:
    plan = neural.sliced(bound)
    nbytes = sum([x.nbytes for x in (*bound.inputs, *bound.outputs)])
    threads = min(costs.threads_for(nbytes * _PASSES * costs.PER_BYTE), workers.threads)

    def run(*arrays: Array) -> None:
        for stage in plan.stages(*arrays):
            workers.share(partial(_work, stage), stage.slices, threads)

    return Kernel(run, lambda *_: plan.shared + threads * plan.each)


def _work(stage: Stage, numbers: Iterator[int]) -> None:
    for number in numbers:
        stage.work(number)
