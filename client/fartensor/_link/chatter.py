"""Tells the user, once, that a program is spending its time on round trips."""

from collections.abc import Callable
from math import inf
from time import perf_counter

from fartensor._link import sites

LOST_SECONDS = 2.0
_LEAST_TRIPS = 50
_LEAST_SHARE = 0.25
"""Of the time. Below this, the waits are for the server's work, or the program has its own."""


class Chatter:
    """It counts each trip at the time of the quickest, so that computing is not held against it."""

    def __init__(self, ping: Callable[[], object]) -> None:
        self._ping = ping
        self._quickest, self._since, self._trips, self._told = inf, -inf, 0, False

    def note(self, began: float, ended: float) -> None:
        self._quickest = min(self._quickest, ended - began)
        self._trips += 1
        if self._lost() < _LEAST_SHARE * (began - self._since - LOST_SECONDS):
            self._since, self._trips = began, 1
        elif self._lost() >= LOST_SECONDS and self._trips >= _LEAST_TRIPS and not self._told:
            # Every wait so far may have had work in it.
            began = perf_counter()
            self._ping()
            self._quickest = min(self._quickest, perf_counter() - began)
            if self._lost() >= LOST_SECONDS and not self._told:  # Another thread may have.
                self._told = True
                _tell(self._trips, self._lost())

    def _lost(self) -> float:
        return self._trips * self._quickest


def _tell(trips: int, seconds: float) -> None:
    # Not a warning, which a filter could make an error that depends on the network's speed.
    import logging  # It is slow to import, and most programs never come here.

    logging.getLogger("fartensor").warning(
        "fartensor: %s round trips have taken at least %.0f s, the last at %s. Each read of a "
        "value is one. Read less often, read several at once with fetch(), or call numpy() once "
        "and loop over the array.",
        f"{trips:,}",
        seconds,
        sites.describe(sites.users_site()) or "an unknown line",
    )
