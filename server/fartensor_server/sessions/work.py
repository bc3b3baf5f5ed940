"""An executor that a caller holds: what `status` lists, and what can be ended."""

import threading
import time

from fartensor_protos.errors import Error
from fartensor_server.engine.executor import Executor
from fartensor_server.users.registry import Credential

_SHEDDING_SECONDS = 0.1


class Work:
    """A session, or an HTTP request. `with work as executor` is the only way to the executor."""

    def __init__(
        self, number: int, executor: Executor, credential: Credential, peer: str, request: str = ""
    ) -> None:
        self.number = number
        """What people call it."""
        self.credential = credential
        self.owner = credential.user
        self.peer = peer
        self.request = request
        self.meter = executor.meter
        self.opened_at = time.monotonic()
        self.detached_at: float | None = None
        """When its lease began to run."""
        self.end: Error | None = None
        self._executor, self._state = executor, executor.state
        self._lock = threading.Lock()

    def __enter__(self) -> Executor:
        self.check_open()
        self._lock.acquire()
        if self.end:
            self._lock.release()
            self.check_open()
        return self._executor

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def check_open(self) -> None:
        if self.end:
            raise type(self.end)(*self.end.args)

    def is_free_within(self, seconds: float) -> bool:
        if is_free := self._lock.acquire(timeout=seconds):
            self._lock.release()
        return is_free

    def stop(self, reason: Error) -> None:
        """Stop its kernel, start no other, and raise `reason` in any use. `close` must follow."""
        self.end = reason
        self._state.stop()

    def close(self) -> None:
        """Free everything. If a kernel does not stop, all that it does not use goes first."""
        has_shed = False
        while not self._lock.acquire(timeout=_SHEDDING_SECONDS):
            has_shed = has_shed or self._executor.shed(self._drop_answers)
        try:
            self._drop_answers()
            self._executor.close()
        finally:
            self._lock.release()

    def _drop_answers(self) -> None:
        """Let go of what is kept for the caller outside the executor."""
