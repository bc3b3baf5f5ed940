"""Runs a case with the compiled decoder and loop, and without, and compares what is left."""

from collections import Counter, defaultdict
from contextlib import closing, suppress
from functools import cache
from math import prod

import numpy as np

from fartensor_backends.cpu import CpuBackend
from fartensor_protos import command_codec, errors, ops
from fartensor_protos.commands import Apply, Code, Command, Fill, Part, handle_in
from fartensor_server.engine.executor import Executor
from fartensor_server.engine.loop import routines, script, sieve
from fartensor_server.engine.replay import replays
from fartensor_server.engine.running import plans
from fartensor_server.memory.devices import Device, Devices
from fartensor_server.store.catalog import Store
from fartensor_server.users.registry import OWNER, Users
from fuzz import doubts
from fuzz.doubts import Doubt, Level
from fuzz.inputs import Case, Setting
from tests.support.replaying import ReplayingBackend

# A broadcast takes no memory, but to reduce a huge one would look like a hang.
MOST_READ_ELEMENTS = 1 << 18

routines.SHORTEST = routines.REACH = 12
replays.RECORDED_FROM = 1

TALLY = Counter[str]()
"""What has been checked, to show that the inputs get far enough."""


@cache
def _server(setting: Setting, role: str) -> tuple[Device, Store]:
    backend = (ReplayingBackend if setting.replays and role == "subject" else CpuBackend)(
        setting.threads
    )
    if setting.threads > 1:
        backend.crew.least_cost = 20
    backend.fuse_from = setting.large or backend.fuse_from
    device = Device(backend, setting.memory)
    return device, Store(Devices([device]), Users(), lease=1)


class Side:
    """A session, on a device of its own."""

    def __init__(self, setting: Setting, role: str, fusion: bool) -> None:
        self.device, store = _server(setting, role)
        self.executor = Executor([self.device], store, OWNER, fusion=fusion)
        self.state, self.handles = self.executor.state, self.executor.state.handles

    def failures(self) -> list[tuple]:
        """Every one so far, since none is ever reported."""
        found = self.state.failures.untold()
        assert not any(x.kind is errors.InternalError for x in found), found
        return [(x.order, x.site, x.op, x.kind, x.message) for x in found]

    def check_account(self) -> None:
        buffers = {view.storage.buffer for view in self.handles.values()} - {None}
        held = sum([buffer.nbytes for buffer in buffers])
        held += sum(self.device.caches.charges.values())
        assert self.device.account.used == held, (self.device.account.used, held)

    def close(self) -> None:
        self.executor.close()
        assert self.device.account.used == 0, f"{self.device.account.used} bytes are still charged"


class Reference(Side):
    """The Python executor alone. It runs one command at a time, and notes what is in doubt."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting, "reference", fusion=False)
        self.doubts = defaultdict[int, Doubt](Doubt)
        self.may_diverge = False
        """Whether an op that some values make fail has been given values that are in doubt."""

    def run(self, command: Command) -> None:
        if isinstance(command, tuple):
            self._apply(command)
            return
        self.executor.commands.run([command])
        if isinstance(command, int):
            self.doubts.pop(command, None)
        elif isinstance(command, Fill) and self.doubts.get(command.handle, Doubt()).level:
            is_whole = (command.offset | len(command.data)) % 16 == 0
            if not is_whole:  # It may replace part of an element.
                self.doubts[command.handle] = doubts.UNKNOWN

    def _apply(self, command: Apply) -> None:
        call, _, tensors, scalars = command
        inputs, given, kernels = [], Doubt(), self.state.runner.kernels
        for x in tensors[: call.tensors]:
            if (array := self._array(x)) is not None and array.size <= 1 << 23:
                inputs.append(array.copy() if call.writes and array.size < 1 << 20 else array)
                given = given.joined(self._seen(self.doubts[handle_in(x)], x))
        for position, value in plans.scalars_of(call, scalars):
            inputs.insert(position, value)
        outputs = [x for x in tensors[call.tensors + call.writes :] if x not in self.handles]
        outputs += tensors[call.tensors : call.tensors + call.writes]
        self.executor.commands.run([command])

        can_fail = call.op in ("pow", "take", "put", "require", "flatnonzero") or "." in call.op
        self.may_diverge |= can_fail and given.level > Level.SAME_BITS
        has_run = self.state.runner.kernels > kernels
        for x in outputs:
            if (result := self._array(x)) is not None:
                doubt = doubts.of_result(call.op, inputs, given, result) if has_run else given
                handle = handle_in(x)
                # What a write leaves of an element that is in doubt cannot be compared.
                kept = self._seen(self.doubts[handle], x)
                self.doubts[handle] = kept.joined(self._seen(doubt, x))

    def _seen(self, doubt: Doubt, x: Part | int) -> Doubt:
        stored = self.handles[handle_in(x)].spec.dtype
        return doubt.seen_as(x.spec.dtype, stored) if isinstance(x, Part) else doubt

    def _array(self, x: Part | int) -> np.ndarray | None:
        with suppress(errors.Error):
            view = self.handles.view(x)
            return view.array() if view.storage.buffer else None
        return None


def check(case: Case) -> None:
    """Raises on a finding."""
    with (
        closing(Side(case.setting, "subject", case.setting.fusion)) as subject,
        closing(Reference(case.setting)) as reference,
    ):
        comparable = True
        for code in case.batches:
            commands = _decoded(code)
            if commands is None or any(map(_takes_long, commands)):
                TALLY["batches not run"] += 1
                continue
            for command in commands:
                reference.run(command)
            for half in _halves(commands) if case.setting.replays else [code]:
                with closing(subject.executor.commands.decode(half, more=True)) as decoded:
                    subject.executor.commands.run(_counted(decoded))
            TALLY["commands"] += len(commands)
            subject.state.flush()
            subject.check_account()
            kinds = {kind for *_, kind, _ in subject.failures() + reference.failures()}
            # The two need different amounts of memory.
            comparable &= not (reference.may_diverge or errors.OutOfMemoryError in kinds)
            TALLY["batches compared" if comparable else "batches only run"] += 1
            if comparable:
                _compare(subject, reference)


def _halves(commands: list[Command]) -> list[Code]:
    """The end of the first waits for the second."""
    middle = len(commands) // 2
    return [command_codec.encode(half) for half in (commands[:middle], commands[middle:])]


def _counted(decoded):
    for command in decoded:
        TALLY["routines" if command is None else "passed on by the loop"] += 1
        yield command


def _decoded(code: Code) -> list[Command] | None:
    found = script.read(code)
    try:
        expected = command_codec.decode(code)
    except errors.ProtocolError as error:
        if found is not None:
            raise AssertionError("only the compiled decoder takes this") from error
        return None
    # Otherwise the server would use Python's decoder, and that is what the rest would test.
    if found is None:
        TALLY["batches that only Python decodes"] += 1
    else:
        assert list(sieve.sift(found, None)) == expected, "the decoders disagree"
    return expected


def _takes_long(command: Command) -> bool:
    if not isinstance(command, tuple):
        return False
    call, _, tensors, _ = command
    if call.op not in ops.OPS or ops.OPS[call.op].kind is ops.Kind.ELEMENTWISE:
        return False
    sizes = [prod(filter(None, x.spec.shape)) for x in tensors if isinstance(x, Part)]
    return any(MOST_READ_ELEMENTS < size < 1 << 63 for size in sizes)


def _compare(subject: Side, reference: Reference) -> None:
    """It also gives the reference the subject's values, so that doubts do not pile up."""
    assert subject.failures() == reference.failures(), (subject.failures(), reference.failures())
    assert subject.state.runner.ops == reference.state.runner.ops
    assert subject.handles.keys() == reference.handles.keys()
    for handle, expected in reference.handles.items():
        found, doubt = subject.handles[handle], reference.doubts[handle]
        assert _state_of(found) == _state_of(expected), (handle, _state_of(found))
        if expected.storage.buffer:
            ours, theirs = found.array(), expected.array()
            assert doubt.allows(ours, theirs), _difference(handle, doubt, ours, theirs)
            TALLY[f"tensors {doubt.level.name.lower().replace('_', ' ')}"] += 1
    for handle, doubt in reference.doubts.items():
        if doubt.level and handle in reference.handles and reference.handles[handle].storage.buffer:
            storage = reference.handles[handle].storage
            storage.buffer.array[...] = subject.handles[handle].array()
    reference.doubts.clear()


def _state_of(view) -> tuple:
    failure = view.storage.failure
    return view.spec, view.storage.buffer is None, failure and (failure.kind, failure.order)


def _difference(handle: int, doubt: Doubt, found: np.ndarray, expected: np.ndarray) -> str:
    found, expected = found.reshape(-1, 1), expected.reshape(-1, 1)
    at = np.flatnonzero((found.view("u1") != expected.view("u1")).any(axis=1))[:8]
    ours, theirs = found[at, 0], expected[at, 0]
    return (
        f"handle {handle} ({doubt}) at {at} has {ours!r}, not {theirs!r}; "
        f"in bytes {ours.tobytes().hex()}, not {theirs.tobytes().hex()}"
    )
