"""The sessions of a server: their ids, owners and leases."""

import logging
import operator
import secrets
import threading
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count

from fartensor_protos import limits
from fartensor_protos.errors import (
    Error,
    LimitError,
    NotFoundError,
    SessionLostError,
    UnavailableError,
    quote,
)
from fartensor_server.engine.executor import Executor
from fartensor_server.engine.saved.functions import InTurns
from fartensor_server.memory.devices import Devices
from fartensor_server.sessions.draining import Draining
from fartensor_server.sessions.fairness import Pace, Turnstile
from fartensor_server.sessions.jobs import Jobs
from fartensor_server.sessions.session import Session
from fartensor_server.sessions.work import Work
from fartensor_server.store.catalog import Store
from fartensor_server.store.mounts import Mounts
from fartensor_server.users.registry import Credential, Users

_log = logging.getLogger(__name__)

_REMEMBERED_ENDS = 10_000
_PATIENCE_SECONDS = 1.0


class Sessions:
    """The sessions of one run of the server, and what they share."""

    def __init__(
        self,
        devices: Devices,
        store: Store,
        users: Users,
        *,
        lease: float,
        fusion: bool,
        mounts: Mounts | None = None,
    ) -> None:
        self.devices = devices
        self.store = store
        self.users = users
        self.lease = lease
        self.draining = Draining()
        self.started_at = time.monotonic()
        self.most_per_user = limits.MAX_USER_SESSIONS if users.several else limits.MAX_SESSIONS
        self._fusion, self._mounts = fusion, mounts
        self._numbers = count(1)
        # Every id starts with this, which is how a restart is told from an expiry.
        self._run_id = secrets.token_hex(8)
        self._sessions: dict[str, Session] = {}
        self._listed: dict[int, Work] = {}
        """With the HTTP requests at work, and with what has ended and is still in a kernel."""
        self._counts: Counter[str] = Counter()
        """The listed sessions, by user."""
        self._ends: OrderedDict[tuple[str, str], Error] = OrderedDict()
        self._turnstiles: defaultdict[str, Turnstile] = defaultdict(Turnstile)
        self._paces = defaultdict[str, Pace](lambda: Pace(limits.MAX_USER_OPENS_PER_SECOND))
        self._lock = threading.RLock()
        self.jobs = Jobs(
            store, users, partial(self.new_executor, takes_turns=False), self.turnstile_of
        )

    def new_executor(self, user: str, *, takes_turns: bool = True) -> Executor:
        in_turns: InTurns = self.turnstile_of(user).run if takes_turns else operator.call
        return Executor(
            self.devices.present,
            self.store,
            user,
            fusion=self._fusion,
            in_turns=in_turns,
            mounts=self._mounts,
        )

    def turnstile_of(self, user: str) -> Turnstile:
        with self._lock:
            return self._turnstiles[user]

    def visible_to(self, user: str | None) -> list[Work]:
        """A user's own; to an admin, or for None, everyone's."""
        everyone = user is None or self.users.is_admin(user)
        with self._lock:
            return [x for x in self._listed.values() if everyone or x.owner == user]

    def open(self, credential: Credential, peer: str = "", spare: bool = False) -> Session:
        user, session_id = credential.user, f"{self._run_id}-{secrets.token_hex(16)}"
        if self.users.several:
            with self._lock:
                delay = self._paces[user].delay(time.monotonic())
            time.sleep(delay)
        with self._lock:
            self.draining.check()
            if self._counts.total() >= limits.MAX_SESSIONS + spare * limits.SPARE_SESSIONS:
                raise LimitError(f"the server is at its limit of {limits.MAX_SESSIONS} sessions")
            if self._counts[user] >= self.most_per_user + spare * limits.SPARE_USER_SESSIONS:
                raise LimitError(
                    f"{user} is at the limit of {self.most_per_user} sessions for one user; "
                    "close some, or end them with `fartensor status --end`"
                )
            self._counts[user] += 1
            parts = self.new_executor(user), self._turnstiles[user], credential, peer
            session = self._sessions[session_id] = Session(session_id, next(self._numbers), *parts)
            self._listed[session.number] = session
            return session

    @contextmanager
    def working(self, credential: Credential, peer: str, request: str) -> Iterator[Work]:
        """An HTTP request's executor, which is listed like a session, and can be ended like one."""
        executor = self.new_executor(credential.user)
        with self._lock:
            work = Work(next(self._numbers), executor, credential, peer, request)
            self._listed[work.number] = work
        try:
            yield work
        finally:
            self._release(work)

    def get(self, session_id: str) -> Session | None:
        """For a caller that has proved its right to it in another way than by a token."""
        return self._sessions.get(session_id)

    def find(self, session_id: str, credential: Credential) -> Session:
        """Only for the token that opened it, whose scope it has."""
        with self._lock:
            session = self._sessions.get(session_id)
            if session is not None and session.credential == credential:
                return session
            if end := self._ends.get((session_id, credential.user)):
                raise type(end)(*end.args)
        if session_id.startswith(self._run_id):
            raise SessionLostError(
                f"the session was closed, or its lease of {self.lease:g} s ran out"
            )
        raise SessionLostError("the server has restarted since the session was opened")

    def attach(
        self, session_id: str, credential: Credential, end_stream: Callable[[], object]
    ) -> Session:
        """Give a session to a stream, and end the one that had it. Its lease stops running."""
        with self._lock:
            session = self.find(session_id, credential)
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

    def close(self, session_id: str, credential: Credential) -> None:
        reason = SessionLostError("the session has been closed")
        self.stop([self.find(session_id, credential)], reason, _PATIENCE_SECONDS)

    def end(self, number: int, user: str) -> None:
        """End one of the sessions that a user can see."""
        chosen = [session for session in self.visible_to(user) if session.number == number]
        if not chosen:
            raise NotFoundError(f"there is no session {quote(number)}")
        _log.info("%s ended session %d, of %s", user, number, chosen[0].owner)
        what = "request" if chosen[0].request else "session"
        self.stop(chosen, SessionLostError(f"the {what} was ended by {user}"), _PATIENCE_SECONDS)

    def expire(self) -> None:
        """End the sessions that have had no stream for the lease, and what has no valid token."""
        cutoff = time.monotonic() - self.lease
        living = [x for x in self.visible_to(None) if not x.end]
        expired = [x for x in living if (since := x.detached_at) is not None and since < cutoff]
        if expired:
            _log.info("%d session(s) had no client for %g s; closing", len(expired), self.lease)
            self.stop(expired, SessionLostError(f"the session's lease of {self.lease:g} s ran out"))
        for credential in {x.credential for x in living}:
            if objection := self.users.objection(credential):
                theirs = [x for x in living if x.credential == credential]
                _log.info(
                    "closing %d session(s) of %s: %s", len(theirs), credential.user, objection
                )
                self.stop(theirs, objection)

    def close_all(self) -> None:
        self.jobs.suspend_all()
        with self._lock:
            sessions = list(self._sessions.values())
        self.stop(sessions, UnavailableError("the server is shutting down"), patience=None)

    def stop(self, chosen: Sequence[Work], reason: Error, patience: float | None = 0) -> None:
        """A kernel may run for hours, so this waits only `patience` for the memory to be freed."""
        with self._lock:
            chosen = [x for x in chosen if not x.end]
            for work in chosen:
                work.end = reason
                if isinstance(work, Session):
                    del self._sessions[work.id]
                    self._ends[work.id, work.owner] = reason
            while len(self._ends) > _REMEMBERED_ENDS:
                self._ends.popitem(last=False)
        closers = [threading.Thread(target=self._release, args=(x,), daemon=True) for x in chosen]
        for work, closer in zip(chosen, closers, strict=True):
            work.stop(reason)
            closer.start()
        for closer in closers:
            closer.join(patience)

    def _release(self, work: Work) -> None:
        work.close()
        with self._lock:
            self._listed.pop(work.number, None)
            if not isinstance(work, Session):
                return
            self._counts[work.owner] -= 1
        for device in self.devices.present:
            device.trim_if_worthwhile()
