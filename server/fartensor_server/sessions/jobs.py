"""Jobs: work that goes on with no client. Only those that are running are in memory."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from fartensor_protos import limits
from fartensor_protos.errors import (
    ArgumentError,
    AuthError,
    CancelledError,
    DiskError,
    Error,
    LimitError,
    NotFoundError,
    OutOfMemoryError,
    UnavailableError,
    quote,
)
from fartensor_protos.names import JOB, STEP, existing_name, new_name, own_name
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine import requests
from fartensor_server.engine.executor import Executor
from fartensor_server.engine.saved.iteration import CANCELLED, FAILED, RUNNING
from fartensor_server.memory.failures import Failure
from fartensor_server.sessions.fairness import Turnstile
from fartensor_server.store.catalog import Store
from fartensor_server.store.shares import Key
from fartensor_server.users.registry import Credential, Users

_log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5.0
_TURN_SECONDS = 0.002
_SHORTAGES = OutOfMemoryError, DiskError
"""They are no fault of the job's, so it keeps its checkpoint."""


class _Run:
    def __init__(self, key: Key, record: pb.Saved, executor: Executor) -> None:
        self.key, self.record, self.executor = key, record, executor
        self.check_user = executor.store.watch(key.user)
        self.end: Error | None = None
        self.is_over = threading.Event()

    def stop(self, reason: Error) -> None:
        self.end = self.end or reason
        self.executor.state.stop()


class Jobs:
    """Every user's. Each running job has a thread, and an executor."""

    def __init__(
        self,
        store: Store,
        users: Users,
        new_executor: Callable[[str], Executor],
        turnstile_of: Callable[[str], Turnstile],
    ) -> None:
        self._store, self._users = store, users
        self._new_executor, self._turnstile_of = new_executor, turnstile_of
        self._running: dict[Key, _Run] = {}
        self._lock = threading.Lock()
        self._resuming = threading.Lock()
        self._resumed: set[str] = set()
        self._shortages: dict[Key, str] = {}
        self._is_suspended = False

    def submit(
        self, executor: Executor, credential: Credential, asked: pb.Request.Recorded
    ) -> Failure | None:
        """Start a job with the step that `executor` has recorded."""
        key = Key(credential.user, new_name(asked.name))
        self._resume(key.user)
        job = pb.Job(name=key.name, status=RUNNING, repeat=asked.repeat, structure=asked.structure)
        record = pb.Saved(job=job, token=credential.id)
        run, has_started = self._enter(key, record, limited=True), False
        try:
            if failure := executor.iteration.save_recorded(record, asked):
                return failure
            self._start(run)
            has_started = True
        finally:
            if not has_started:
                self._leave(run)
        return None

    def describe(self, user: str, name: str) -> pb.Job:
        self._resume(user)
        key = Key(user, own_name(existing_name(name)))
        self._store.describe(Key(user, JOB + key.name))  # It knows whose the name is by now.
        if (run := self._running.get(key)) and run.record.job.status:
            with suppress(AuthError):
                run.check_user()
                return run.record.job
        job = self._record_of(key).job
        if job.status == RUNNING and not run and key not in self._running:
            job.status = FAILED
            job.error.kind = UnavailableError.__name__
            job.error.message = "it has stopped, and goes on when the server is restarted"
            if shortage := self._shortages.get(key):
                job.error.message += f": {shortage}"
        return job

    def all_of(self, user: str) -> list[pb.Job]:
        """In order of name, and without what is said of their results."""
        found = []
        for stored in self._store.page(user, "", "", limits.MAX_PAGE_NAMES, space=JOB)[0]:
            with suppress(NotFoundError):
                x = self.describe(user, stored.name)
                found.append(pb.Job(name=x.name, status=x.status, done=x.done, repeat=x.repeat))
                if x.HasField("error"):
                    found[-1].error.CopyFrom(x.error)
        return found

    def cancel(self, user: str, name: str) -> pb.Job:
        if run := self._running.get(Key(user, self.describe(user, name).name)):
            run.stop(CancelledError("it was cancelled"))
            run.is_over.wait(_PATIENCE_SECONDS)
        return self.describe(user, name)

    def delete(self, user: str, name: str) -> None:
        """Forget a job that is not running. Its results stay in the store."""
        self._resume(user)
        key = Key(user, own_name(existing_name(name)))
        run = self._enter(key, pb.Saved(), limited=False)
        try:
            self._drop_step(key)
            self._store.delete(Key(user, JOB + key.name))
        finally:
            self._leave(run)

    def resume_if_any(self) -> None:
        """A server with no job to go on with leaves the data directory to others."""
        try:
            if self._store.has_any(STEP):
                self._store.open()
                for user in self._store.owners():
                    with suppress(AuthError):
                        self._resume(user)
        except (Error, OSError) as error:
            _log.warning("cannot resume jobs: %s", error)

    def expire(self) -> None:
        """Stop the jobs whose user or token has been revoked."""
        for run in list(self._running.values()):
            run.executor.meter.report()
            try:
                self._check_right(run)
            except AuthError as error:
                run.stop(error)

    def suspend_all(self) -> None:
        """They go on from their checkpoints when the server starts again."""
        self._is_suspended = True
        for run in (runs := list(self._running.values())):
            run.stop(UnavailableError("the server is shutting down"))
        for run in runs:
            run.is_over.wait()

    def _resume(self, user: str) -> None:
        with self._resuming:
            if user in self._resumed:
                return
            for stored in self._store.page(user, "", "", limits.MAX_PAGE_NAMES, space=STEP)[0]:
                key = Key(user, stored.name)
                try:
                    if (record := self._record_of(key)).job.status != RUNNING:
                        self._drop_step(key)
                        continue
                    _log.info("resuming job %s of %s at %d", quote(key.name), user, record.job.done)
                    self._start(self._enter(key, record, limited=False))
                except Error as error:
                    _log.warning("cannot resume job %s of %s: %s", quote(key.name), user, error)
            self._resumed.add(user)

    def _record_of(self, key: Key) -> pb.Saved:
        with closing(self._new_executor(key.user)) as executor:
            return executor.iteration.record_of(key.name)

    def _enter(self, key: Key, record: pb.Saved, *, limited: bool) -> _Run:
        """Have the name, until `_leave`."""
        run = _Run(key, record, self._new_executor(key.user))
        with self._lock:
            if self._is_suspended:
                raise UnavailableError("the server is shutting down")
            if key in self._running:
                raise ArgumentError(f"the job {quote(key.name)} is running; cancel it first")
            if limited and sum(x.user == key.user for x in self._running) >= limits.MAX_USER_JOBS:
                raise LimitError(f"a user can have {limits.MAX_USER_JOBS} jobs running at once")
            if limited and len(self._running) >= limits.MAX_JOBS:
                raise LimitError(f"the server is at its limit of {limits.MAX_JOBS} running jobs")
            self._running[key] = run
            self._shortages.pop(key, None)
        return run

    def _leave(self, run: _Run) -> None:
        try:
            run.executor.close()
        finally:
            with self._lock:
                del self._running[run.key]
            run.is_over.set()

    def _start(self, run: _Run) -> None:
        threading.Thread(target=self._work, args=(run,), name="fartensor-job", daemon=True).start()

    def _work(self, run: _Run) -> None:
        turnstile, turn, turn_ends = self._turnstile_of(run.key.user), ExitStack(), 0.0

        def between() -> None:
            nonlocal turn_ends
            if time.monotonic() > turn_ends:
                turn.close()
                turn.enter_context(turnstile.turn())
                turn_ends = time.monotonic() + _TURN_SECONDS
            if run.end:
                raise run.end

        try:
            try:
                self._check_right(run)
                with turn:
                    failure = run.executor.iteration.run(run.record, between)
            except Exception as error:  # Work that was stopped fails in any number of ways.
                failure = requests.failure_of(run.end or error)
            if failure and isinstance(run.end, UnavailableError):
                return
            run.check_user()
            if failure and run.record.job.done and issubclass(failure.kind, _SHORTAGES):
                self._shortages[run.key] = failure.message
                raise UnavailableError(failure.message)
            if failure:
                self._save_failure(run, failure)
            self._drop_step(run.key)
        except Error as error:
            _log.warning("job %s of %s has stopped: %s", quote(run.key.name), run.key.user, error)
        finally:
            self._leave(run)

    def _save_failure(self, run: _Run, failure: Failure) -> None:
        record = pb.Saved(job=run.record.job)
        record.job.status = CANCELLED if failure.kind is CancelledError else FAILED
        record.job.error.CopyFrom(requests.encoded(failure))
        run.executor.functions.free(list(run.executor.state.handles))
        with closing(self._new_executor(run.key.user)) as executor:
            executor.iteration.save_record(record)

    def _check_right(self, run: _Run) -> None:
        run.check_user()
        tokens = self._users.get(run.key.user).tokens
        if run.record.token and all(x.id != run.record.token for x in tokens):
            raise AuthError("the token that submitted it has been revoked")

    def _drop_step(self, key: Key) -> None:
        with suppress(NotFoundError):
            self._store.delete(Key(key.user, STEP + key.name))
