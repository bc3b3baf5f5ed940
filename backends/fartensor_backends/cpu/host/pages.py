"""Keeps the pages of large arrays that were freed, for the next results of the same size.

The system zeroes each fresh page, which takes about as long as an elementwise formula does.
"""

from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.spec import Spec

_MAX_SPARES = 4


class _Loan:
    """The base of every view of some pages, so they come back only when the last view has gone."""

    def __init__(self, pages: NDArray[np.uint8], home: "Pages") -> None:
        self._pages, self._home = pages, home
        self.__array_interface__ = pages.__array_interface__

    def __del__(self) -> None:
        self._home.keep(self._pages)


class Pages:
    """Spares go before any fresh pages are taken, so they never raise the peak of the tensors."""

    def __init__(self) -> None:
        self.limit = 0
        self._spares: deque[NDArray[np.uint8]] = deque(maxlen=_MAX_SPARES)

    def allocate(self, spec: Spec) -> NDArray[Any]:
        pages = self._take(spec.nbytes)
        if pages is None:
            self.clear()
            pages = np.empty(spec.nbytes, np.uint8)
        return np.ndarray(spec.shape, spec.dtype, np.asarray(_Loan(pages, self)))

    def zeros(self, spec: Spec) -> NDArray[Any]:
        """To clear a spare takes a fraction of the time in which the system clears fresh pages."""
        if (pages := self._take(spec.nbytes)) is None:
            self.clear()
            pages = np.zeros(spec.nbytes, np.uint8)
        else:
            pages.fill(0)
        return np.ndarray(spec.shape, spec.dtype, np.asarray(_Loan(pages, self)))

    def keep(self, pages: NDArray[np.uint8]) -> None:
        """It takes no lock, since the garbage collector may call it anywhere."""
        if pages.nbytes + sum([spare.nbytes for spare in self._spares.copy()]) <= self.limit:
            self._spares.append(pages)

    def clear(self) -> None:
        self._spares.clear()

    def _take(self, nbytes: int) -> NDArray[np.uint8] | None:
        with suppress(IndexError):
            for _ in range(len(self._spares)):
                spare = self._spares.pop()
                if spare.nbytes == nbytes:
                    return spare
                self._spares.appendleft(spare)
        return None
