"""A job: a session of the SDK with an executor of its own, and what a door needs besides."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TypeVar

from fartensor import Device, Session, Tensor
from fartensor._hosting import (
    Storage,
    as_exception,
    blank,
    handle_of,
    new_tensor,
    operand_of,
    spec_of,
)
from fartensor_formats.payload import Payload
from fartensor_protos.errors import HandleError, OutOfMemoryError
from fartensor_protos.names import Stored, spec_in
from fartensor_server.doors.rest.jobs.link import DirectLink
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.buffers import Arena
from fartensor_server.memory.failures import Failure
from fartensor_server.sessions.registry import Sessions

_T = TypeVar("_T")


class Job:
    """One thread at a time may use it, with its `session` pinned."""

    def __init__(
        self, sessions: Sessions, executor: Executor, check_open: Callable[[], None] = lambda: None
    ) -> None:
        """`check_open` raises once the executor has been stopped."""
        self.turnstile = sessions.turnstile_of(executor.user)
        self.executor, self._check_open = executor, check_open
        self.link = DirectLink(executor, sessions.devices.present, self.turnstile, check_open)
        self.session = Session(self.link)
        self._devices = sessions.devices
        # What it computes must not go to someone who is given the user's name in the meantime.
        self.check_user = sessions.store.watch(executor.user)
        self._snapshots = ExitStack()
        self._held = 0

    def close(self) -> None:
        self.link.end(HandleError("the request has ended"))
        with closing(self.executor):
            self.let_go()
            self._snapshots.close()

    def hold(self, nbytes: int) -> None:
        """Charge the user for host memory that a body takes, until `let_go`."""
        self._host().charge(nbytes)
        self._held += nbytes

    def let_go(self, but: int = 0) -> None:
        if (freed := self._held - but) > 0:
            self._host().account.refund(freed)
            self._held = but

    def device(self, name: object) -> Device:
        """The one that a caller means. None is the default."""
        return self.session.devices()[self._devices.present.index(self._devices.named(name))]

    def room_on(self, device: Device) -> int:
        """The most that the user could hold there."""
        quota = self._devices.named(device.name).account_of(self.executor.user).limit
        return device.memory_limit if quota is None else min(quota, device.memory_limit)

    def fetch(self, name: str) -> Tensor:
        """A stored tensor. Unlike `session.store`, this runs none of what has been recorded."""
        storage = Storage(self.link.tape)
        stored = self.executor.stored.fetch(name, storage.handle)
        return new_tensor(self.device(stored.device), stored.spec, storage, None)

    def call(self, name: str, arguments: Sequence[Tensor], count: int) -> list[tuple[str, Tensor]]:
        """The `count` outputs of a saved function, with their names."""
        self.run()
        storages = [Storage(self.link.tape) for _ in range(count)]
        operands, handles = list(map(operand_of, arguments)), [x.handle for x in storages]
        outputs = self.checked(self.executor.functions.call(name, operands, handles)).outputs
        return [
            (x.name, new_tensor(self.device(x.device), spec_in(x), storage, None))
            for x, storage in zip(outputs, storages, strict=True)
        ]

    def take(self, other: "Job", x: Tensor) -> Tensor:
        """A tensor of another job, as one of this. The two share its memory."""
        other.run()
        other.check_user()
        value = other.checked(other.executor.stored.export(operand_of(x)))
        storage = Storage(self.link.tape)
        try:
            self.executor.stored.adopt(value, storage.handle)
        finally:
            value.buffer.release()
        return new_tensor(self.device(value.device.name), value.spec, storage, None)

    def constant(self, payload: Payload, device: Device) -> Tensor:
        """Record the making of a tensor from data that is in memory."""
        x = blank(payload.spec.shape, payload.spec.dtype, device)
        self._fill(x, payload, lambda: None)
        return x

    def upload(self, payload: Payload, device: Device) -> Tensor:
        """Make a tensor now, taking each piece of the data as it comes."""
        x = blank(payload.spec.shape, payload.spec.dtype, device)
        try:
            self.run()
        except OutOfMemoryError as error:
            error.subject, error.reason = "", f"the tensor {error.reason}"
            raise
        self._fill(x, payload, self.link.run)
        return x

    def run(self) -> None:
        """Run what has been recorded, or raise its first failure."""
        self.link.run()
        self.checked(self.executor.reads.sync())

    def read(self, x: Tensor) -> Payload:
        """After `run`: the values, with no copy. They are good until the job is closed."""
        snapshot = self._raising(self.executor.reads.read(operand_of(x)))
        return Payload(spec_of(x), self._snapshots.enter_context(closing(snapshot)).chunks())

    def keep(self, tensors: Mapping[str, Tensor], temporary: Collection[str] = ()) -> list[Stored]:
        """After `run`: store all of these, or none."""
        self.check_user()
        self._check_open()
        operands = {name: operand_of(x) for name, x in tensors.items()}
        return self._raising(self.executor.stored.keep(operands, temporary))

    def checked(self, outcome: _T | Failure) -> _T:
        self._check_open()
        return self._raising(outcome)

    def _raising(self, outcome: _T | Failure) -> _T:
        if isinstance(outcome, Failure):
            raise as_exception(self.link.encoded(outcome))
        return outcome

    def _host(self) -> Arena:
        """A server with no CPU device has only its other accounts by which to bound a body."""
        arenas = self.executor.state.arenas
        return arenas["cpu" if "cpu" in arenas.devices else self._devices.default.name]

    def _fill(self, x: Tensor, payload: Payload, after_each: Callable[[], None]) -> None:
        offset = 0
        for chunk in payload.chunks:
            self.link.tape.fill(handle_of(x), offset, chunk)
            offset += len(chunk)
            after_each()
