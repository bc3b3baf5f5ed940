"""The SDK's link to an executor in the same process. The caller's own thread does the work."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache

from fartensor._hosting import Link, Sink, Ticket
from fartensor_protos import codec, limits
from fartensor_protos.errors import Error, LimitError
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine import requests
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.snapshots import Snapshot
from fartensor_server.sessions.fairness import Turnstile

_READ_COST, _VALUES_PER_OP = 16, 32
_UNBOUNDED = sys.maxsize
_NO_SUBJECT = 1


class DirectLink(Link):
    """Holds commands until a request needs them, so that mistakes are found before work starts."""

    url = "this server"

    def __init__(
        self,
        executor: Executor,
        devices: Sequence[Device],
        turnstile: Turnstile,
        check_open: Callable[[], None],
    ) -> None:
        super().__init__()
        self.opened = _opened(*devices)
        self._executor, self._turnstile = executor, turnstile
        self._check_open = check_open
        self._interned = cache(codec.interned)  # The executor's caches know a call by identity.
        self._subjects = ["", ""]
        self._request_credit = limits.MAX_REQUEST_FUNCTION_OPS
        # A stored tensor gets its handle at once, ahead of the frees that are on the tape.
        self.tape.reuses_handles = False
        self.tape.site, self.tape.credit = _NO_SUBJECT, _UNBOUNDED

    @contextmanager
    def naming(self, subject: str, *, bounded: bool = False) -> Iterator[None]:
        """A block whose errors have this subject, also those that come only when its ops run.

        A `bounded` one may record only so many ops. What it uploads and reads is in no account, and
        counts as ops too.
        """
        tape, allowed = self.tape, 1 + min(limits.MAX_FUNCTION_OPS, self._request_credit)
        tape.site, tape.credit = len(self._subjects), allowed if bounded else _UNBOUNDED
        self._subjects.append(subject)
        try:
            yield
        except Error as error:
            if not error.subject or error.subject not in self._subjects:
                error.subject = subject
            raise
        finally:
            self._request_credit -= allowed - tape.credit if bounded else 0
            tape.site, tape.credit = _NO_SUBJECT, _UNBOUNDED

    def run(self) -> None:
        """Hand over the commands that have been queued."""
        self.tape.cut()
        while taken := self.tape.take():
            code = taken[0]._replace(calls=list(map(self._interned, taken[0].calls)))
            with closing(self._executor.commands.decode(code)) as commands:
                self._turnstile.run(self._executor.commands.run, commands)
            self._check_open()

    def request(self, request: pb.Request, sink: Sink | None = None) -> Ticket:
        ticket, reply = Ticket(request, sink, self), pb.Reply()
        self.run()
        requests.admit(self._executor, request.WhichOneof("kind"))
        outcome = requests.answer(self._executor, request, reply)
        self._check_open()  # Or the answer would be that of work which was dropped.
        if isinstance(outcome, Failure):
            reply.error.CopyFrom(self.encoded(outcome))
        elif isinstance(outcome, Snapshot) and sink:
            with closing(outcome):
                self._allow_read(outcome.spec.size)
                for chunk in outcome.chunks():
                    sink(chunk)
        ticket.finish(reply)
        return ticket

    def encoded(self, failure: Failure) -> pb.Error:
        error = requests.encoded(failure)
        if _NO_SUBJECT < failure.site < len(self._subjects):
            error.op = self._subjects[failure.site]
        error.site = 0
        return error

    def end(self, error: Error) -> None:
        self.error = error
        self.tape.discard()

    def _allow_read(self, size: int) -> None:
        if size > limits.MAX_FUNCTION_VALUES:
            raise LimitError(
                "it has to read the values of an argument, and over HTTP that may have at most "
                f"{limits.MAX_FUNCTION_VALUES}, not {size}"
            )
        self.tape.spend(_READ_COST + size // _VALUES_PER_OP)

    def _attend(self) -> None:
        if self._request_credit >= limits.MAX_FUNCTION_OPS:
            raise LimitError(f"over HTTP, a function may come to {limits.MAX_FUNCTION_OPS} ops")
        raise LimitError(
            f"the functions of one request may come to {limits.MAX_REQUEST_FUNCTION_OPS} ops"
        )


@cache
def _opened(*devices: Device) -> pb.OpenReply:
    return pb.OpenReply(devices=map(requests.described, devices))
