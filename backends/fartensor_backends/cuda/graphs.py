"""Replays a fixed list of launches, with each stretch of our own kernels as one CUDA graph.

What calls a library, or waits for a value, cannot be captured, and is launched between the graphs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

from fartensor_backends._fused import Launch, Program
from fartensor_backends.cuda.gpu import Gpu, translating
from fartensor_backends.cuda.kernels import reductions
from fartensor_protos.ops import Kind


class Replay:
    """The first call launches the kernels one by one, which loads them, and then captures them."""

    def __init__(self, gpu: Gpu, launches: Sequence[Launch]) -> None:
        self._gpu = gpu
        self._launches = list(launches)
        self._calls: list[Callable[[], object]] | None = None

    @translating
    def __call__(self) -> None:
        if self._calls is None:
            _launch(self._launches)
            self._calls = self._capture()
            return
        for call in self._calls:
            call()

    def _capture(self) -> list[Callable[[], object]]:
        calls: list[Callable[[], object]] = []
        for capturable, group in groupby(self._launches, _is_capturable):
            stretch = list(group)
            plain = partial(_launch, stretch)
            graph = self._gpu.capture(plain) if capturable and len(stretch) > 1 else None
            calls.append(graph or plain)
        return calls


def _is_capturable(launch: Launch) -> bool:
    what = launch.what
    if isinstance(what, Program):
        return True
    return not what.fallible and (
        what.op.kind is Kind.ELEMENTWISE or what.op.name in reductions.OPS
    )


def _launch(launches: Sequence[Launch]) -> None:
    for _, run, arrays in launches:
        run(*arrays)
