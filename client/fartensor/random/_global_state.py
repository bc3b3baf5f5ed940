"""The state behind the module's own functions, which follows the current session."""

import threading
from typing import Any

import numpy as np

from fartensor._core import connections
from fartensor._core.session import Device
from fartensor.random._bits import BitGenerator
from fartensor.random._legacy import RandomState


class GlobalState(RandomState):
    """Keeps the seed on the host, so that seeding needs no session, and outlives any.

    The first device to draw starts from the seed. Each later one, of any session, gets another
    stream that follows from the seed, since starting again would repeat the first one's numbers.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.seed()

    def __reduce__(self) -> tuple[Any, ...]:
        """As in NumPy, a copy of one of the module's functions has a state of its own."""
        return object.__new__, (RandomState,), {"_own": self._bits}

    def _restart(self, state: dict[str, Any]) -> None:
        with self._lock:
            self._seeded = state
            self._streams = 0
            self._by_device: dict[Device, BitGenerator] = {}

    @property
    def _bits(self) -> BitGenerator:
        return self.bits_on(connections.resolve_device(None))

    def bits_on(self, device: Device) -> BitGenerator:
        with self._lock:
            if device not in self._by_device:
                bits = BitGenerator(self._next_stream(), device)
                live = {d: x for d, x in self._by_device.items() if not d.session.closed}
                self._by_device = live | {device: bits}
                self._streams += 1
            return self._by_device[device]

    def _next_stream(self) -> dict[str, Any]:
        if not self._streams:
            return self._seeded
        origin = self._seeded["state"]
        seeds = np.random.SeedSequence(origin["key"], spawn_key=(origin["pos"], self._streams))
        return dict(np.random.RandomState(np.random.MT19937(seeds)).get_state(legacy=False))
