"""A job: one request's worth of commands, recorded and then run by an executor of its own."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import count
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from fartensor_formats import json
from fartensor_formats.payload import Payload
from fartensor_protos import codec, dtypes, ops
from fartensor_protos.commands import Apply, Call, Command, Fill, Params
from fartensor_protos.errors import DeviceError, about, quote
from fartensor_protos.names import Stored
from fartensor_protos.spec import Layout, Spec, contiguous
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.devices import Device, Devices
from fartensor_server.memory.failures import Failure
from fartensor_server.sessions.fairness import Turnstile
from fartensor_server.store.catalog import Value

_T = TypeVar("_T")


class Ref(NamedTuple):
    """A tensor of the job."""

    handle: int
    spec: Spec
    device: Device
    layout: Layout | None = None


Operand: TypeAlias = Ref | bool | int | float


class Job:
    """Ops are checked as they are recorded, so a mistake in the last is found before any runs."""

    def __init__(self, executor: Executor, devices: Devices, turnstile: Turnstile) -> None:
        self.devices = devices
        self.turnstile = turnstile
        self._executor = executor
        # What it computes must not go to someone who is given the user's name in the meantime.
        self._check_user = executor.store.watch(executor.user)
        self._handles = count(1)
        self._recorded: list[Apply | Fill] = []
        self._labels = [""]
        self._open = ExitStack()
        self._open.callback(executor.close)

    def close(self) -> None:
        self._open.close()

    def room_on(self, device: Device) -> int:
        """The most that the user could hold there."""
        quota = device.account_of(self._executor.user).limit
        return device.limit if quota is None else min(quota, device.limit)

    def label(self, text: str) -> None:
        """Put `text` before the message of any failure of the ops that are recorded next."""
        self._labels.append(f"{text}: ")

    def fetch(self, name: str) -> Ref:
        handle = next(self._handles)
        stored = self._executor.stored.fetch(name, handle)
        return Ref(handle, stored.spec, self.devices.named(stored.device))

    def adopt(self, value: Value) -> Ref:
        handle = next(self._handles)
        self._executor.stored.adopt(value, handle)
        return Ref(handle, value.spec, value.device)

    def zeros(self, spec: Spec, device: Device) -> Ref:
        params = (("shape", spec.shape), ("dtype", dtypes.name_of(spec.dtype)))
        return self.apply("zeros", (), params, device)[0]

    def constant(self, payload: Payload, device: Device) -> Ref:
        """Record the making of a tensor from data that is in memory."""
        tensor = self.zeros(payload.spec, device)
        self._recorded += _fills(tensor, payload)
        return tensor

    def upload(self, payload: Payload, device: Device) -> Ref:
        """Make a tensor now, taking each piece of the data as it comes."""
        tensor = self.zeros(payload.spec, device)
        try:
            self.run([tensor])
        except MemoryError as error:
            raise type(error)(str(error).replace("zeros:", "the tensor", 1)) from None
        for fill in _fills(tensor, payload):
            self._executor.commands.run([fill])
        return tensor

    def apply(
        self,
        name: str,
        operands: Sequence[Operand],
        params: Params = (),
        device: Device | None = None,
        target: Ref | None = None,
    ) -> list[Ref]:
        """Record an op, and give its new results. It runs where its tensors are, or on `device`."""
        op = ops.lookup(name)
        tensors = [x for x in (*operands, target) if isinstance(x, Ref)]
        device = device or (tensors[0].device if tensors else self.devices.default)
        for x in tensors if name != ops.TRANSFER else ():
            if x.device is not device:
                raise DeviceError(
                    f"{name}: the tensors are on different devices, {device.name} and "
                    f"{x.device.name}; move one with the op {quote(ops.TRANSFER)}"
                )
        if op.kind is ops.Kind.VIEW:
            (x,) = tensors
            spec, layout = ops.bind_view(op, x.spec, x.layout or contiguous(x.spec), params)
            view = Ref(next(self._handles), spec, device, layout)
            self._record(Call(name, device.name, 1, params=params), [x, view])
            return [view]

        specs = tuple([x.spec if isinstance(x, Ref) else _weak(x, device) for x in operands])
        bound = ops.bind(op, specs, params, target.spec if target else None, device.dtypes)
        numbers = [at for at, x in enumerate(operands) if not isinstance(x, Ref)]
        call = bound.call(device.name, params, numbers, target is not None)
        with about(name):
            values = b"".join([json.scalar(operands[at], dtype) for at, dtype in call.scalars])
        results = [Ref(next(self._handles), spec, device) for spec in bound.outputs[call.writes :]]
        self._record(call, tensors + results, values)
        return results

    def run(self, wanted: Collection[Ref]) -> None:
        """Run what has been recorded, or raise its first failure. Of its tensors, `wanted` stay.

        Each of the others is freed straight after its last use, which is what lets ops fuse.
        """
        needed = {x.handle for x in wanted}
        backwards: list[Command] = []

        def add_frees(commands: Sequence[Apply | Fill]) -> None:
            for command in commands:
                handles = [command.handle] if isinstance(command, Fill) else command[2]
                backwards.extend(set(handles) - needed)
                backwards.append(command)
                needed.update(handles)

        recorded, self._recorded = self._recorded, []
        self.turnstile.run(add_frees, recorded[::-1])
        self.turnstile.run(self._executor.commands.run, backwards[::-1])
        self._checked(self._executor.reads.sync())

    def read(self, tensor: Ref) -> Payload:
        """The values of a tensor that `run` has kept. They are good until the job is closed."""
        snapshot = self._checked(self._executor.reads.read(tensor.handle))
        return Payload(tensor.spec, self._open.enter_context(closing(snapshot)).chunks())

    def keep(self, tensors: Mapping[str, Ref], temporary: Collection[str] = ()) -> list[Stored]:
        """Store tensors that `run` has kept: all of them, or none."""
        self._check_user()
        handles = {name: x.handle for name, x in tensors.items()}
        return self._checked(self._executor.stored.keep(handles, temporary))

    def export(self, tensor: Ref) -> Value:
        """Run what has been recorded, for a value of which the job has a share until it closes."""
        self.run([tensor])
        self._check_user()
        value = self._checked(self._executor.stored.export(tensor.handle))
        self._open.callback(value.buffer.release)
        return value

    def _record(self, call: Call, tensors: Sequence[Ref], values: bytes = b"") -> None:
        with about(call.op):
            call = codec.interned(call)
        self._recorded.append((call, len(self._labels) - 1, [x.handle for x in tensors], values))

    def _checked(self, outcome: _T | Failure) -> _T:
        if isinstance(outcome, Failure):
            raise outcome.kind(self._labels[outcome.site] + outcome.message)
        return outcome


def _weak(number: float, device: Device) -> Spec:
    return Spec((), dtypes.narrowed(np.dtype(type(number)), device.dtypes), weak=True)


def _fills(tensor: Ref, payload: Payload) -> Iterator[Fill]:
    offset = 0
    for chunk in payload.chunks:
        yield Fill(tensor.handle, offset, chunk)
        offset += len(chunk)
