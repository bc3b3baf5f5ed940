"""One session's state, and the commands that change it. Both doors lead here.

Nothing that arrives is trusted. A command that fails its checks fails alone, exactly as one that
fails in its kernel does.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from fartensor_protos import ops
from fartensor_protos.commands import Call, Command, Counts, Fill
from fartensor_protos.dtypes import BOOL
from fartensor_protos.errors import ArgumentError, DeviceError, Error, ProtocolError, quote
from fartensor_protos.spec import Layout, Spec, contiguous
from fartensor_server.accounts import Account
from fartensor_server.devices import Device
from fartensor_server.failures import Failure, FailureLog
from fartensor_server.handles import Handles
from fartensor_server.plans import plan_for, scalars_of, supported_op, upload_plan
from fartensor_server.runner import Runner
from fartensor_server.scheduler import Scheduler
from fartensor_server.steps import Step
from fartensor_server.storage import Storage, View

_VIEW_OPS = frozenset(name for name, op in ops.OPS.items() if op.kind is ops.Kind.VIEW)
_UNKNOWN = Spec((), BOOL)


class Snapshot:
    """A tensor's values as they are now, to send while the session goes on. Close it after."""

    def __init__(self, view: View) -> None:
        assert view.storage.buffer is not None
        self.chunks: Iterator[memoryview] = view.storage.device.backend.copy_out(view.array())
        self.nbytes = view.spec.nbytes
        self._buffer = view.storage.buffer.share()

    def close(self) -> None:
        self._buffer.release()


class Executor:
    """Runs a session's commands in order. Only `stop` may be called while another call is on."""

    def __init__(self, devices: Sequence[Device], *, fusion: bool = True) -> None:
        self._devices = {device.name: device for device in devices}
        self._accounts = {device: Account("session", parent=device.account) for device in devices}
        self._handles = Handles()
        self._failures = FailureLog()
        self._runner = Runner(self._failures)
        self._scheduler = Scheduler(self._runner, fusion=fusion)
        self._ops = 0

    @property
    def idle(self) -> bool:
        """Whether no work has been put off."""
        return self._scheduler.idle

    def run(self, commands: Iterable[Command]) -> None:
        self._enter_thread()
        scheduler = self._scheduler
        for command in commands:
            if isinstance(command, int):
                if pinned := self._handles.free(command):
                    scheduler.note_pinned(pinned)
            elif scheduler.stopping:
                return
            elif isinstance(command, tuple):
                self._apply(*command)
            else:
                self._fill(command)
        scheduler.flush_if_old()

    def flush(self) -> None:
        """Do the work that has been put off."""
        if not self._scheduler.idle:
            self._enter_thread()
            self._scheduler.flush()

    def check(self, handle: int, *, peek: bool = False) -> Failure | None:
        """The failure that a read of `handle` would give. Unless `peek`, it counts as reported."""
        storage = self._handles[handle].storage
        if storage.pins:
            self.flush()
        failure = storage.fault()
        if failure is None or peek:
            return failure
        self.flush()  # Reporting clears marks, which earlier steps must still see.
        return self._failures.report(failure)

    def read(self, handle: int, *, peek: bool = False) -> Snapshot | Failure:
        return self.check(handle, peek=peek) or Snapshot(self._handles[handle])

    def sync(self) -> Failure | None:
        """Finish all work, and report the earliest failure that has not been reported."""
        self.flush()
        failure = self._failures.earliest()
        return failure and self._failures.report(failure)

    def counts(self) -> Counts:
        self.flush()
        live_bytes = sum(account.used for account in self._accounts.values())
        return Counts(self._ops, self._runner.kernels, len(self._handles), live_bytes)

    def stop(self) -> None:
        """Start no more work. Only `close` may follow."""
        self._scheduler.stopping = True

    def close(self) -> None:
        """Drop the work that has been put off, and free every tensor."""
        self.stop()
        self.flush()
        for handle in list(self._handles):
            self._handles.free(handle)

    def _enter_thread(self) -> None:
        for device in self._accounts:
            device.backend.enter_thread()

    def _apply(self, call: Call, site: int, handles: list[int], scalars: bytes) -> None:
        self._ops += 1
        table = self._handles
        given = call.tensors + call.writes
        try:
            views = [table[handle] for handle in handles[:given]]
            device = self._devices.get(call.device)
            if device is None:
                known = ", ".join(self._devices)
                raise DeviceError(f"there is no device {quote(call.device)}; there is {known}")
            for view in views:
                if view.storage.device is not device:
                    raise DeviceError(
                        f"runs on {device.name}, but an operand is on {view.storage.device.name}"
                    )
            if call.op in _VIEW_OPS:
                self._view(call, site, views, handles[given:])
                return
            plan = plan_for(call, device, tuple([view.spec for view in views]))
            if call.writes:
                outputs = [views.pop()]
            else:
                outputs = []
                for handle, spec in zip(handles[given:], plan.outputs):  # noqa: B905
                    outputs.append(View(Storage(spec, device, self._accounts[device]), spec))
                    table.add(handle, outputs[-1])
            values = scalars_of(call, scalars) if scalars else ()
            step = Step(plan, views, values, outputs, call.writes, site, self._ops)
        except Exception as error:
            self._refuse(call, site, handles, error)
        else:
            self._scheduler.submit(step)

    def _view(self, call: Call, site: int, views: list[View], results: list[int]) -> None:
        if call.scalars or call.writes or len(views) != 1 or len(results) != 1:
            raise ArgumentError("takes one tensor and gives one")
        (source,) = views
        device, account = source.storage.device, source.storage.account
        spec, layout = _plan_view(call, device, source.spec, source.layout)
        if layout is not None:
            self._handles.add(results[0], source.derive(spec, layout))
            return
        copy = View(Storage(source.spec, device, account), source.spec)
        plan = plan_for(_copy_call(device.name), device, (source.spec,))
        self._handles.add(results[0], copy.derive(spec, contiguous(spec)))
        self._scheduler.submit(Step(plan, [source], (), [copy], False, site, self._ops))

    def _fill(self, fill: Fill) -> None:
        try:
            view = self._handles[fill.handle]
            if view.layout is not None or fill.offset + len(fill.data) > view.spec.nbytes:
                raise ProtocolError(
                    f"{len(fill.data)} bytes at offset {fill.offset} do not lie within a whole "
                    f"tensor (handle {fill.handle} has {view.spec.nbytes} bytes)"
                )
        except Error as error:
            self._failures.add(Failure.of(error, "upload", order=self._ops))
            return
        # Data that has to wait is copied, so that it does not keep its whole message alive.
        data = fill.data if self.idle else bytes(fill.data)
        plan = upload_plan(view.storage.device, fill.offset, data)
        self._scheduler.submit(Step(plan, (), (), [view], True, 0, self._ops))
        if not self.idle:
            self._scheduler.note_pinned(len(data))

    def _refuse(self, call: Call, site: int, handles: list[int], error: Exception) -> None:
        """Fail an op that did not pass its checks."""
        self.flush()
        table = self._handles
        given = call.tensors + call.writes
        # The result of a refused op has no real spec, so what follows from it is refused too.
        # It is the first failure that the client should hear of.
        causes = (table[h].storage.fault() for h in handles[: call.tensors] if h in table)
        failure = next(filter(None, causes), None)
        if failure is None:
            name = call.op if call.op in ops.OPS else "unknown op"
            failure = Failure.of(error, name, site, self._ops)
            self._failures.add(failure)
        if call.writes and handles[call.tensors] in table:
            self._runner.spoil([table[handles[call.tensors]]], True, failure)
        device, account = next(iter(self._accounts.items()))
        for handle in handles[given:]:
            with suppress(Error):
                table.add(handle, View(Storage(_UNKNOWN, device, account), _UNKNOWN))
            view = table.get(handle)
            if view and not (view.storage.buffer or view.storage.failure):
                view.storage.fail(failure)


@lru_cache(maxsize=4096)
def _plan_view(
    call: Call, device: Device, spec: Spec, layout: Layout | None
) -> tuple[Spec, Layout | None]:
    return ops.bind_view(supported_op(call, device), spec, layout or contiguous(spec), call.params)


@lru_cache
def _copy_call(device: str) -> Call:
    return Call("copy", device, tensors=1)
