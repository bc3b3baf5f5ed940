"""Runs a session's stream of batches, whichever way it has come."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext

from fartensor_protos import errors
from fartensor_server import metrics
from fartensor_server.doors.grpc.batches import replies
from fartensor_server.sessions.fairness import Turnstile
from fartensor_server.sessions.pieces import Pieces
from fartensor_server.sessions.registry import Sessions
from fartensor_server.sessions.session import Session

SPARE_CALLS = 64
"""How many calls a user may have in progress, besides a stream for each session."""

# A batch that takes longer than this is waiting for a kernel, the disk or the network.
_BATCH_SECONDS = 0.005
_WAITING_SECONDS = 1.0

_RECEIVED, _SENT = metrics.RECEIVED.labels("grpc"), metrics.SENT.labels("grpc")


class Streams:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._calls: Counter[str] = Counter()
        self._lock = threading.Lock()
        # One thread of gRPC's moves every stream's messages, so a user's many would fill its queue.
        self._gates = defaultdict[str, Turnstile](lambda: Turnstile(_BATCH_SECONDS))

    def run(
        self, session: Session, batches: Iterable[bytes], is_active: Callable[[], bool]
    ) -> Generator[bytes, None, None]:
        """The replies, for a stream that has just been attached."""
        sessions = self._sessions
        pieces = session.pieces = Pieces(session.pieces)
        with self._lock:
            turn = self._gates[session.owner].turn if sessions.users.several else nullcontext
        # A proxy that cuts quiet streams would leave a thread here for each, until a long op ends.
        while not session.is_free_within(_WAITING_SECONDS):
            if not is_active():
                return
        for wire in batches:
            if objection := sessions.users.objection(session.credential):
                raise objection
            _RECEIVED.inc(len(wire))
            with turn():
                for reply in replies(sessions, session, wire, pieces):
                    _SENT.inc(len(reply))
                    yield reply

    @contextmanager
    def counting(self, user: str) -> Iterator[None]:
        """Each call has a thread, and those must not all go to one user."""
        most = self._sessions.most_per_user + SPARE_CALLS
        with self._lock:
            if self._calls[user] >= most:
                raise errors.UnavailableError(f"{user} is at the limit of {most} calls at once")
            self._calls[user] += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls[user] -= 1
