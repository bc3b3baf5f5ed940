"""Sessions: their ids, owners and leases, and the numbering of their batches."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import TracebackType

from fartensor_protos import limits
from fartensor_protos.commands import Command
from fartensor_protos.errors import LimitError, ProtocolError, SessionLostError, UnavailableError
from fartensor_server.devices import Devices
from fartensor_server.executor import Executor
from fartensor_server.store import Store

_log = logging.getLogger(__name__)

# The threads are kept, because a library such as cuBLAS is slow to set up on a new one.
_flushers = ThreadPoolExecutor(limits.MAX_SESSIONS, "fartensor-flush")


class Session:
    """An executor with an identity. `with session as executor` is the only way to the executor."""

    def __init__(self, session_id: str, number: int, peer: str, executor: Executor) -> None:
        self.id = session_id
        self.number = number
        """What people call it. Unlike the id, it is no secret."""
        self.peer = peer
        self.owner = executor.user
        self.usage = executor.usage
        self.opened_at = time.monotonic()
        self.acknowledged = 0
        """The number of the last batch that was taken in."""
        self.detached_at: float | None = time.monotonic()
        self.end_stream: Callable[[], object] | None = None
        self._executor = executor
        self._lock = threading.Lock()
        self._closed = False
        self._flush_at = 0.0
        self._flush_due = False

    def __enter__(self) -> Executor:
        self._lock.acquire()
        if self._closed:
            self._lock.release()
            raise SessionLostError("the session has been closed")
        return self._executor

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if not self._executor.idle:
                self._flush_at = time.monotonic() + limits.MAX_LAZY_PAUSE_SECONDS
                if not self._flush_due:
                    _flushers.submit(self._flush_after_pause)
                    self._flush_due = True
        finally:
            self._lock.release()

    def run_batch(self, sequence: int, commands: Sequence[Command]) -> None:
        """Within the `with` block: run a numbered batch, unless it has been run before."""
        if not 0 < sequence <= self.acknowledged + 1:
            raise ProtocolError(f"got batch {sequence}, but {self.acknowledged + 1} is next")
        if sequence > self.acknowledged:
            self.acknowledged = sequence
            self._executor.run(commands)

    def close(self) -> None:
        """Free everything, as soon as the kernel that is running has finished."""
        self._closed = True
        self._executor.stop()
        with self._lock:
            self._executor.close()

    def _flush_after_pause(self) -> None:
        """Start the work that was put off, once no more batches are following."""
        while True:
            time.sleep(max(self._flush_at - time.monotonic(), 0))
            with self._lock:
                if self._executor.idle or time.monotonic() >= self._flush_at:
                    self._flush_due = False
                    self._executor.flush()
                    return


class Sessions:
    """The sessions of one run of the server."""

    def __init__(self, devices: Devices, store: Store, *, lease: float, fusion: bool) -> None:
        self.devices = devices
        self.store = store
        self.started_at = time.monotonic()
        self._numbers = count(1)
        self.lease = lease
        self._fusion = fusion
        # Every id starts with this, which is how a restart is told from an expiry.
        self._run_id = secrets.token_hex(8)
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()
        self.accepting = True

    def new_executor(self, user: str) -> Executor:
        return Executor(self.devices.present, self.store, user, fusion=self._fusion)

    def of(self, owner: str) -> list[Session]:
        with self._lock:
            return [session for session in self._sessions.values() if session.owner == owner]

    def open(self, owner: str, peer: str = "") -> Session:
        session_id = f"{self._run_id}-{secrets.token_hex(16)}"
        session = Session(session_id, next(self._numbers), peer, self.new_executor(owner))
        with self._lock:
            if not self.accepting:
                raise UnavailableError("the server is shutting down")
            if len(self._sessions) >= limits.MAX_SESSIONS:
                raise LimitError(f"the server is at its limit of {limits.MAX_SESSIONS} sessions")
            self._sessions[session.id] = session
        return session

    def attach(self, session_id: str, owner: str, end_stream: Callable[[], object]) -> Session:
        """Give a session to a stream, and end the one that had it. Its lease stops running."""
        with self._lock:
            session = self._find(session_id, owner)
            end_previous, session.end_stream = session.end_stream, end_stream
            session.detached_at = None
        if end_previous:
            end_previous()
        return session

    def detach(self, session: Session, end_stream: Callable[[], object]) -> None:
        """Start a session's lease, unless a newer stream has it."""
        with self._lock:
            if session.end_stream is end_stream:
                session.end_stream = None
                session.detached_at = time.monotonic()

    def close(self, session_id: str, owner: str) -> None:
        with self._lock:
            session = self._sessions.pop(self._find(session_id, owner).id)
        self._release([session])

    def expire(self) -> None:
        """Close the sessions that have had no stream for the length of the lease."""
        cutoff = time.monotonic() - self.lease
        with self._lock:
            expired = [
                self._sessions.pop(session.id)
                for session in list(self._sessions.values())
                if session.detached_at is not None and session.detached_at < cutoff
            ]
        if expired:
            _log.info("%d session(s) had no client for %g s; closing", len(expired), self.lease)
            self._release(expired)

    def close_all(self) -> None:
        with self._lock:
            self.accepting = False
            sessions = list(self._sessions.values())
            self._sessions.clear()
        self._release(sessions)

    def _find(self, session_id: str, owner: str) -> Session:
        session = self._sessions.get(session_id)
        if session is not None and session.owner == owner:
            return session
        if session_id.startswith(self._run_id):
            raise SessionLostError(
                f"the session was closed, or its lease of {self.lease:g} s ran out"
            )
        raise SessionLostError("the server has restarted since the session was opened")

    def _release(self, sessions: Sequence[Session]) -> None:
        for session in sessions:
            session.close()
            if end_stream := session.end_stream:
                end_stream()
        for device in self.devices.present:
            device.trim()
