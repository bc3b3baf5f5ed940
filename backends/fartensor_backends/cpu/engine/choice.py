"""Chooses by the clock among ways that give the same values."""

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

_Way = TypeVar("_Way", bound=Hashable)

_TRIALS = 2
_RETRY_EVERY = 32
# With each run, a way's best time counts for a little less, or one lucky run would last for ever.
_AGEING = 1.02


class Choice(Generic[_Way]):
    """Sessions share it without a lock. At worst a run is not counted."""

    def __init__(self) -> None:
        self.best: dict[_Way, float] = {}
        self._trials: dict[_Way, int] = {}
        self._runs = 0

    def among(self, ways: Sequence[_Way]) -> _Way:
        """Each until it has been tried; then the quickest, and now and then a close second."""
        for way in ways:
            if self._trials.get(way, 0) < _TRIALS:
                return way
        ranked = sorted(ways, key=self.best.__getitem__)
        if len(ranked) > 1 and not self._runs % _RETRY_EVERY:
            return ranked[self.best[ranked[1]] < 2 * self.best[ranked[0]]]
        return ranked[0]

    def took(self, way: _Way, seconds: float) -> None:
        self.best[way] = min(self.best.get(way, seconds) * _AGEING, seconds)
        self._trials[way] = self._trials.get(way, 0) + 1
        self._runs += 1
