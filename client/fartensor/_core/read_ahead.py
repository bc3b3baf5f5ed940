"""A program that reads one slice of a tensor after another gets the rest in one wait.

Libraries do that to what they take for an array: `scipy.signal.welch` reads each of its segments.
"""

from collections import deque
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
from numpy.typing import NDArray

from fartensor._core.tensor import Tensor, family_of, live, new_tensor
from fartensor._link.link import Link
from fartensor_protos.limits import MAX_READ_AHEAD_BYTES, MAX_READ_AHEAD_COPIES

_LEAST_READS = 6
_LEAST_SHARE = 1 / 64
"""Of the storage, that has been read. It bounds what one wrong guess can waste."""


class _Guess:
    """That a copy will be of use. After a wrong one, a session takes twice the reads to guess."""

    def __init__(self, after: int) -> None:
        self.after, self.served = after, 0

    @property
    def next_after(self) -> int:
        return 2 * self.after if self.served < self.after else _LEAST_READS


class _Reads:
    """Of one storage, since it last changed."""

    def __init__(self, state: tuple[int, int]) -> None:
        self.state, self.count, self.nbytes = state, 0, 0
        self.guess: _Guess | None = None
        self.copy: NDArray[Any] | None = None


_last_guesses: WeakKeyDictionary[Link, _Guess] = WeakKeyDictionary()
_copied: deque[ref[_Reads]] = deque()


def values_of(x: Tensor, download: Callable[[Tensor], NDArray[Any]]) -> NDArray[Any] | None:
    """Those of a view, if there is a copy of its storage, or if it is time to `download` one."""
    storage, layout = live(x)._storage, x._layout
    if layout is None or (whole := family_of(x).spec).nbytes > MAX_READ_AHEAD_BYTES:
        return None
    link = x._device._link
    if link.tape.site:  # The HTTP door sets it. That bounds each read, and has no trips to save.
        return None
    state, reads = (storage.version, link.tape.epoch), storage.reads
    if not isinstance(reads, _Reads) or reads.state != state:
        reads = storage.reads = _Reads(state)
    reads.count, reads.nbytes = reads.count + 1, reads.nbytes + x.nbytes
    if reads.guess is None:
        least = last.next_after if (last := _last_guesses.get(link)) else _LEAST_READS
        if reads.count < least or reads.nbytes < _LEAST_SHARE * whole.nbytes:
            return None
        reads.guess = _last_guesses[link] = _Guess(reads.count)
        reads.copy = download(new_tensor(x._device, whole, storage, None))
        _copied.append(ref(reads))
        if len(_copied) > MAX_READ_AHEAD_COPIES and (oldest := _copied.popleft()()):
            oldest.copy = None
    if (copy := reads.copy) is None:
        return None
    reads.guess.served += 1
    return np.ndarray(x.shape, x.dtype, copy, layout.offset, layout.strides).copy()
