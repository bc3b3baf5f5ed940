"""The state behind the module's own functions, which follows the current session."""

import threading
from typing import Any

import numpy as np

from fartensor import _connect
from fartensor._session import Session
from fartensor.random._bits import BitGenerator
from fartensor.random._legacy import RandomState


class GlobalState(RandomState):
    """Keeps the seed on the host, so that seeding needs no session, and outlives any.

    The first session to draw starts from the seed. Each later one gets another stream that follows
    from the seed: the first one's state may be gone, and starting again would repeat its numbers.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.seed()

    def _restart(self, state: dict[str, Any]) -> None:
        with self._lock:
            self._seeded = state
            self._streams = 0
            self._by_session: dict[Session, BitGenerator] = {}

    @property
    def _bits(self) -> BitGenerator:
        session = _connect.current_session()
        with self._lock:
            if session not in self._by_session:
                bits = BitGenerator(self._next_stream(), _connect.resolve_device(None, session))
                live = {other: x for other, x in self._by_session.items() if not other.closed}
                self._by_session = live | {session: bits}
                self._streams += 1
            return self._by_session[session]

    def _next_stream(self) -> dict[str, Any]:
        if not self._streams:
            return self._seeded
        origin = self._seeded["state"]
        seeds = np.random.SeedSequence(origin["key"], spawn_key=(origin["pos"], self._streams))
        return dict(np.random.RandomState(np.random.MT19937(seeds)).get_state(legacy=False))
