"""The SDK's link to an executor in the same process. The caller's own thread does the work."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache

from fartensor._hosting import Link, Sink, Ticket
from fartensor_protos import codec, limits
from fartensor_protos.commands import Apply, Call, Command, Fill
from fartensor_protos.errors import Error, LimitError
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine import requests
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.snapshots import Snapshot
from fartensor_server.sessions.fairness import Turnstile

_READ_COST, _VALUES_PER_OP = 16, 32


class DirectLink(Link):
    """Holds commands until a request needs them, so that mistakes are found before work starts."""

    url = "this server"
    last_call: Call

    def __init__(self, executor: Executor, devices: Sequence[Device], turnstile: Turnstile) -> None:
        super().__init__()
        self.opened = _opened(*devices)
        self._executor, self._turnstile = executor, turnstile
        self._queue: deque[Command] = deque()
        self._interned = cache(codec.interned)  # The executor's caches know a call by identity.
        self._subjects = [""]
        self._site = 0
        self._function_ops = 0
        self._most_ops: int | None = None

    @contextmanager
    def naming(self, subject: str, *, bounded: bool = False) -> Iterator[None]:
        """A block whose errors have this subject, also those that come only when its ops run.

        A `bounded` one may record only so many ops. What it uploads and reads is in no account, and
        counts as ops too.
        """
        self._site = len(self._subjects)
        self._subjects.append(subject)
        self._most_ops = self._function_ops + limits.MAX_FUNCTION_OPS if bounded else None
        try:
            yield
        except Error as error:
            if not error.subject or error.subject not in self._subjects:
                error.subject = subject
            raise
        finally:
            self._site, self._most_ops = 0, None

    def put(self, command: Apply | Fill, cost: int = 1) -> None:
        self._spend(cost)
        if isinstance(command, tuple):
            self.last_call = self._interned(command[0])
            command = self.last_call, self._site, command[2], command[3]
        self._queue.append(command)

    def put_given(self, handle: int, offset: int, data: bytes | memoryview) -> None:
        """Queue data that came with the request, which has its own limit."""
        self._queue.append(Fill(handle, offset, data))

    def free(self, handle: int) -> None:
        self._queue.append(handle)

    def run(self) -> None:
        """Hand over the commands that have been queued."""
        commands = [self._queue.popleft() for _ in range(len(self._queue))]
        self._turnstile.run(self._executor.commands.run, commands)

    def request(self, request: pb.Request, sink: Sink | None = None) -> Ticket:
        ticket, reply = Ticket(request, sink, self), pb.Reply()
        self.run()
        outcome = requests.answer(self._executor, request, reply)
        if isinstance(outcome, Failure):
            reply.error.CopyFrom(self.encoded(outcome))
        elif isinstance(outcome, Snapshot) and sink:
            with closing(outcome):
                self._allow_read(self._executor.state.handles[request.read.handle].spec.size)
                for chunk in outcome.chunks():
                    sink(chunk)
        ticket.finish(reply)
        return ticket

    def encoded(self, failure: Failure) -> pb.Error:
        error = requests.encoded(failure)
        if 0 < failure.site < len(self._subjects):
            error.op = self._subjects[failure.site]
        error.site = 0
        return error

    def end(self, error: Error) -> None:
        self.error, self._queue = error, deque(maxlen=0)

    def _allow_read(self, size: int) -> None:
        if size > limits.MAX_FUNCTION_VALUES:
            raise LimitError(
                "it has to read the values of an argument, and over HTTP that may have at most "
                f"{limits.MAX_FUNCTION_VALUES}, not {size}"
            )
        self._spend(_READ_COST + size // _VALUES_PER_OP)

    def _spend(self, ops: int) -> None:
        if self._most_ops is None:
            return
        self._function_ops += ops
        if self._function_ops > self._most_ops:
            raise LimitError(f"over HTTP, a function may come to {limits.MAX_FUNCTION_OPS} ops")
        if self._function_ops > limits.MAX_REQUEST_FUNCTION_OPS:
            raise LimitError(
                f"the functions of one request may come to {limits.MAX_REQUEST_FUNCTION_OPS} ops"
            )


@cache
def _opened(*devices: Device) -> pb.OpenReply:
    return pb.OpenReply(devices=map(requests.described, devices))
