"""Replays a fixed list of launches, with each stretch of our own kernels as one CUDA graph.

What calls a library, or waits for a value, cannot be captured, and is launched between the graphs.
"""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from fartensor_backends._fused import Launch
from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.errors import translating
from fartensor_backends.cuda.gpu import THREADS, Gpu
from fartensor_backends.cuda.kernels import selection
from fartensor_protos.errors import ArgumentError
from fartensor_protos.ops import Bound

_COPIES = 64  # In one launch.
_TABLE = np.dtype(f"V{24 * _COPIES}")
_BYTES_PER_BLOCK = 4 * 16 * THREADS

_COPYING = f"""
struct Copies {{ struct {{ const char* from; char* to; int64 nbytes; }} at[{_COPIES}]; }};

template <class Unit>
void move(const char* from, char* to, int64 nbytes, int64 first, int64 step) {{
#pragma unroll 4
  for (int64 k = first; k < nbytes / int64(sizeof(Unit)); k += step) {{
    ((Unit*)to)[k] = ((const Unit*)from)[k];
  }}
}}

extern "C" __global__ void kernel(const Copies copies, const int64 blocks) {{
  const auto [from, to, nbytes] = copies.at[blockIdx.x / uint32(blocks)];
  const int64 first = blockIdx.x % uint32(blocks) * {THREADS} + threadIdx.x;
  const uint64 bits = uint64(from) | uint64(to) | nbytes;
  if (bits % 16 == 0) move<Pack<uint32, 4>>(from, to, nbytes, first, blocks * {THREADS});
  else if (bits % 4 == 0) move<uint32>(from, to, nbytes, first, blocks * {THREADS});
  else move<char>(from, to, nbytes, first, blocks * {THREADS});
}}
"""


def copy_all(gpu: Gpu, sources: Sequence[GpuArray], targets: Sequence[GpuArray]) -> None:
    """Many contiguous arrays in one launch."""
    words: list[int] = []
    for source, target in zip(sources, targets, strict=True):
        words += source.memory.ptr, target.memory.ptr, source.spec.nbytes
    for start in range(0, len(words), 3 * _COPIES):
        some = words[start : start + 3 * _COPIES]
        table = np.frombuffer(struct.pack(f"{len(some)}q", *some).ljust(_TABLE.itemsize), _TABLE)
        blocks = max(some[2::3]) // _BYTES_PER_BLOCK + 1
        gpu.launch(_COPYING, len(some) // 3 * blocks, (table, np.array(blocks, np.int64)))


class Replay:
    """The first call launches the kernels one by one, which loads them, and then captures them.

    If they check any values, each call ends with a wait, and raises if a check has failed.
    """

    def __init__(self, gpu: Gpu, launches: Sequence[Launch]) -> None:
        self._gpu = gpu
        self._launches = list(launches)
        self._checks = any(map(_checks, launches))
        self._calls: list[Callable[[], object]] | None = None

    @translating
    def __call__(self) -> None:
        try:
            if self._calls is None:
                self._calls = self._capture()
            else:
                for call in self._calls:
                    call()
        finally:
            has_failed = self._checks and self._gpu.stream.checks.take()[0]
        if has_failed:
            raise ArgumentError("a check has failed")

    def _capture(self) -> list[Callable[[], object]]:
        tried = [(self._is_capturable(launch), launch) for launch in self._launches]
        calls: list[Callable[[], object]] = []
        for is_capturable, group in groupby(tried, lambda x: x[0]):
            plain = partial(self._launch, [launch for _, launch in group])
            calls.append((is_capturable and self._gpu.capture(plain)) or plain)
        return calls

    def _is_capturable(self, launch: Launch) -> bool:
        """It finds out by making the launch."""
        detours = self._gpu.stream.detours
        self._launch([launch])
        return self._gpu.stream.detours == detours

    def _launch(self, launches: Sequence[Launch]) -> None:
        for launch in launches:
            if _checks(launch):
                self._gpu.stream.defer(0, 0)
            launch.run(*launch.arrays)


def _checks(launch: Launch) -> bool:
    return isinstance(launch.what, Bound) and launch.what.op.name in selection.CHECKING
