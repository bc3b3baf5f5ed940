"""The verdicts that a stream's kernels leave on the device, in the form that `checks.cuh` has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor_backends._fused import CheckingStream
from fartensor_backends.cuda import memory
from fartensor_backends.cuda.arrays import GpuArray
from fartensor_protos.dtypes import UINT64
from fartensor_protos.errors import Error, InternalError
from fartensor_protos.spec import Spec

_WORDS_EACH = 64
_NBYTES = 8 * (1 + CheckingStream.CHECKS * _WORDS_EACH)

Explain: TypeAlias = Callable[[list[int]], None]
"""Raises the error of a check that has failed, given its words."""


class Check(NamedTuple):
    """A kernel's arguments."""

    verdicts: GpuArray
    number: NDArray[Any]
    guard: NDArray[Any]
    """If the first word has any of these bits, the kernel must not write to a tensor."""


class Checks:
    """Its stream must be the current one. `wait` waits for that."""

    def __init__(self, wait: Callable[[], None]) -> None:
        self._verdicts = GpuArray(memory.zeros_for_good(_NBYTES), Spec((), UINT64), ())
        self._wait = wait
        self._explanations: dict[int, Explain] = {}
        self.deferred: tuple[int, int] | None = None
        """The next check's number, and the bits of the others that it depends on."""

    @contextmanager
    def checking(self, explain: Explain) -> Iterator[Check]:
        """Around the launches of one op. Unless it has been deferred, it ends with a wait."""
        deferred, self.deferred = self.deferred, None
        number, unless = deferred or (0, 0)
        self._explanations[number] = explain
        guard = np.array(unless | 1 << number, np.uint64)
        yield Check(self._verdicts, np.array(number, np.int64), guard)
        if not deferred and (errors := self.verdicts()):
            raise errors[0]

    def verdicts(self) -> dict[int, Exception]:
        failed, *words = self.take()
        return {
            number: _error(explain, words[number * _WORDS_EACH :][:_WORDS_EACH])
            for number, explain in self._explanations.items()
            if failed >> number & 1
        }

    def take(self) -> list[int]:
        """Wait, and give the words, or only the first if it is 0. They are then cleared."""
        self.deferred = None
        if self._read(8) == [0]:
            return [0]
        words = self._read(_NBYTES)
        self._verdicts.memory.memset_async(0, _NBYTES)
        return words

    def _read(self, nbytes: int) -> list[int]:
        staged = memory.pinned(nbytes)
        self._verdicts.memory.copy_to_host_async(staged.ctypes.data, nbytes)
        self._wait()
        words: list[int] = staged.view(np.uint64).tolist()
        return words


def _error(explain: Explain, words: list[int]) -> Exception:
    try:
        explain(words)
    except Error as error:
        return error.with_traceback(None)
    return InternalError("a check on the GPU failed without a cause")
