"""One session: an executor that outlives connections, and the numbering of its batches."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from fartensor_protos import limits
from fartensor_protos.errors import Error, ProtocolError
from fartensor_server.engine.commands import Decoded
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.failures import Failure
from fartensor_server.sessions.fairness import LONG_CODE_BYTES, Turnstile
from fartensor_server.sessions.kept_answers import KeptAnswers
from fartensor_server.sessions.pieces import Pieces
from fartensor_server.sessions.work import Work
from fartensor_server.users.registry import Credential

# The threads are kept, because a library such as cuBLAS is slow to set up on a new one.
_flushers = ThreadPoolExecutor(limits.MAX_SESSIONS, "fartensor-flush")


class Session(Work):
    def __init__(
        self,
        session_id: str,
        number: int,
        executor: Executor,
        turnstile: Turnstile,
        credential: Credential,
        peer: str,
    ) -> None:
        super().__init__(number, executor, credential, peer)
        self.id = session_id
        """Unlike the number, it is a secret."""
        self.decode = executor.commands.decode
        self.acknowledged = 0
        """The number of the last batch that was taken in."""
        self.answers = KeptAnswers()
        self.pieces = Pieces()
        self.abandoned: Collection[int] = ()
        """The requests whose answers the client no longer wants."""
        self.cancels_ended = 0
        self.detached_at = time.monotonic()
        self.end_stream: Callable[[], object] | None = None
        self._turnstile = turnstile
        self._cancel_lock = threading.Lock()
        self._cancels_begun = 0
        self._in_writes = False
        self._flush_at = 0.0
        self._flush_due = False

    def __exit__(self, *exception: object) -> None:
        try:
            if not self._state.idle:
                self._flush_at = time.monotonic() + limits.MAX_LAZY_PAUSE_SECONDS
                if not self._flush_due:
                    _flushers.submit(self._flush_after_pause)
                    self._flush_due = True
        finally:
            self._lock.release()

    def run_batch(self, sequence: int, commands: Decoded, code_bytes: int) -> bool:
        """Within the `with` block: run a numbered batch. Gives False if it has been run before."""
        if not 0 < sequence <= self.acknowledged + 1:
            raise ProtocolError(f"got batch {sequence}, but {self.acknowledged + 1} is next")
        if sequence <= self.acknowledged:
            return False
        self.acknowledged = sequence
        with closing(commands):
            is_long = code_bytes >= LONG_CODE_BYTES
            self._turnstile.run(self._executor.commands.run, commands, is_long=is_long)
        return True

    def cancel(self, number: int, abandoned: Collection[int]) -> None:
        """From any thread: drop all computation until `end_cancel` of this number."""
        with self._cancel_lock:
            if number > self.cancels_ended:
                self.abandoned = abandoned
                self._cancels_begun = max(self._cancels_begun, number)
                self._pass_on_cancel()

    def end_cancel(self, number: int) -> None:
        """Within the `with` block: the client has queued nothing else before its cancel."""
        self._state.flush()
        with self._cancel_lock:
            self.cancels_ended = max(self.cancels_ended, number)
            if self.cancels_ended >= self._cancels_begun:
                self.abandoned = ()
            self._pass_on_cancel()

    def begin_writes(self, operands: Sequence[int], targets: Sequence[int]) -> Failure | None:
        """Within the `with` block: the writes that follow all happen, or for this reason none."""
        self._state.flush()
        with self._cancel_lock:
            failure = self._state.guard(operands, targets)
            self._in_writes = failure is None
        return failure

    def end_writes(self) -> None:
        """Within the `with` block: a cancel that came meanwhile now takes effect."""
        self._state.flush()
        with self._cancel_lock:
            self._in_writes = False
            self._pass_on_cancel()

    def stop(self, reason: Error) -> None:
        with self._cancel_lock:
            super().stop(reason)
        if end_stream := self.end_stream:
            end_stream()

    def _drop_answers(self) -> None:
        self.answers.confirm(self.acknowledged)

    def _pass_on_cancel(self) -> None:
        if not (self.end or self._in_writes):
            self._state.set_cancelling(self._cancels_begun > self.cancels_ended)

    def _flush_after_pause(self) -> None:
        """Start the work that was put off, once no more batches are following."""
        while True:
            time.sleep(max(self._flush_at - time.monotonic(), 0))
            with self._lock:
                if self._state.idle or time.monotonic() >= self._flush_at:
                    self._flush_due = False
                    self._state.flush()
                    return
