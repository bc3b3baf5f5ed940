"""Records functions in an executor, saves them, and runs them there.

A function's ops are checked, charged and fused on each call, like any others.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from fartensor_protos import codec, limits
from fartensor_protos.commands import Code, Command, Operand
from fartensor_protos.errors import (
    ArgumentError,
    DeviceError,
    DTypeError,
    LimitError,
    ShapeError,
    quote,
)
from fartensor_protos.names import FUNCTION, Stored, spec_in, within
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine.commands import Commands
from fartensor_server.engine.reads import Reads
from fartensor_server.engine.saved import bundles
from fartensor_server.engine.saved.trace import BUNDLE, Trace
from fartensor_server.engine.state import State
from fartensor_server.engine.store_access import StoreAccess
from fartensor_server.memory.failures import Failure
from fartensor_server.store.catalog import Store, Value
from fartensor_server.store.shares import Key

_Commands: TypeAlias = Iterable[Command | None]
InTurns: TypeAlias = Callable[[Callable[[_Commands], None], _Commands], None]
"""Has the work done on the commands, with pauses for the user's other work."""

Bundles: TypeAlias = Mapping[str, tuple[Sequence[Value], pb.Saved]]


class Program(NamedTuple):
    saved: pb.Saved
    code: Code


class Functions:
    def __init__(
        self,
        state: State,
        commands: Commands,
        reads: Reads,
        stored: StoreAccess,
        store: Store,
        in_turns: InTurns,
    ) -> None:
        self._state, self._commands, self._reads, self._stored = state, commands, reads, stored
        self._handles, self._store, self._in_turns = state.handles, store, in_turns
        self._trace: Trace | None = None

    def begin_recording(self, inputs: Sequence[pb.Request.Named]) -> None:
        self._state.flush()
        self._state.uses_store = True
        self._trace = Trace(self._stored)
        self._commands.noting = self._trace.noting
        self._trace.take_inputs(inputs)

    def end_recording(self) -> None:
        trace, self._trace, self._commands.noting = self._trace, None, None
        if trace:
            trace.close()

    def refuse_while_recording(self, action: str) -> None:
        if trace := self._trace:
            reason = f"it {action}, which cannot be recorded: only its ops are kept, not its code"
            trace.refusal = trace.refusal or ArgumentError(reason)
            raise ArgumentError(reason)

    @contextmanager
    def recorded(self, asked: pb.Request.Recorded) -> Iterator[tuple[Trace, pb.Saved] | Failure]:
        """End the recording. Gives what it came to, or why its outputs failed for the examples."""
        try:
            if (trace := self._trace) is None:
                raise ArgumentError("nothing is being recorded")
            if not 0 < len(asked.outputs) <= limits.MAX_RECORDED_TENSORS:
                raise LimitError(f"it must give 1 to {limits.MAX_RECORDED_TENSORS} tensors")
            if len(asked.structure) > limits.MAX_STRUCTURE_BYTES:
                raise LimitError(f"its keys take more than {limits.MAX_STRUCTURE_BYTES} bytes")
            saved = trace.finished([x.handle for x in asked.outputs])
            saved.signature.structure = asked.structure
            saved.signature.outputs.extend(self._described(x.name, x.handle) for x in asked.outputs)
            yield self._failure_among([x.handle for x in asked.outputs]) or (trace, saved)
        finally:
            self.end_recording()

    def define(self, name: str, asked: pb.Request.Recorded) -> pb.Signature | Failure:
        with self.recorded(asked) as outcome:
            if isinstance(outcome, Failure):
                return outcome
            trace, saved = outcome
            if trace.generators:
                raise ArgumentError(
                    "it draws from a generator, so every call would give the same numbers; "
                    "take them as an argument"
                )
            self.save({FUNCTION + name: (trace.constants, saved)})
            return saved.signature

    def save(self, named: Bundles, also: Mapping[str, Value] | None = None) -> None:
        """Store bundles, and any plain tensors: all, or none."""
        values, arenas = dict(also or {}), self._state.arenas
        with arenas, ExitStack() as held:
            for name, (tensors, saved) in named.items():
                device = tensors[0].device if tensors else next(iter(arenas.devices.values()))
                values[name] = bundles.packed(self._stored, device, tensors, saved)
                held.callback(values[name].buffer.release)
            self._store.put({Key(self._state.user, name): x for name, x in values.items()})

    @contextmanager
    def opened(self, name: str) -> Iterator[Program]:
        """A block in which `BUNDLE` is the handle of the bundle with this name in the store."""
        self._stored.fetch(name, BUNDLE)
        try:
            with self._state.arenas:
                ending = bundles.ending_of(self._handles[BUNDLE])
            yield _program(ending)
        finally:
            self.free([BUNDLE])

    def signature(self, name: str) -> pb.Signature:
        with self.opened(within(FUNCTION, name)) as program:
            return program.saved.signature

    def call(
        self, name: str, arguments: Sequence[Operand], results: Sequence[int]
    ) -> pb.Signature | Failure:
        """Run a saved function to its end. `results` are new handles, for its outputs."""
        with self.opened(within(FUNCTION, name)) as program, ExitStack() as held:
            saved = program.saved
            if (len(arguments), len(results)) != (len(saved.inputs), len(saved.outputs)):
                raise ArgumentError(f"{quote(name)} has been redefined; look it up again")
            held.callback(self.free, [*saved.inputs, *saved.outputs])
            for x, wanted, variable in zip(
                arguments, saved.signature.inputs, saved.inputs, strict=True
            ):
                if isinstance(value := self._stored.export(x), Failure):
                    return value
                try:
                    _check_argument(value, wanted)
                    self._stored.adopt(value, variable)
                finally:
                    value.buffer.release()
            if failure := self.run(program):
                return failure
            signature = pb.Signature(inputs=saved.signature.inputs)
            signature.structure = saved.signature.structure
            for output, variable in zip(saved.signature.outputs, saved.outputs, strict=True):
                signature.outputs.append(self._described(output.name, variable))
            self.rename(saved.outputs, results)
            return signature

    def run(self, program: Program) -> Failure | None:
        """With its inputs in place and its bundle open. It uses the inputs up."""
        with closing(self._commands.decode(program.code)) as commands:
            self._in_turns(self._commands.run, commands)
        self._state.settle()
        return self._failure_among(program.saved.outputs)

    def rename(self, handles: Sequence[int], new: Sequence[int]) -> None:
        views = [self._handles.pop(handle) for handle in handles]
        spare = dict(zip(new, views, strict=True))
        if len(spare) < len(views) or not self._handles.keys().isdisjoint(spare):
            self._handles.update(zip(handles, views, strict=True))
            raise ArgumentError("the handles for its results are in use")
        self._handles.update(spare)

    def free(self, handles: Iterable[int]) -> None:
        with self._state.arenas:
            for handle in handles:
                self._handles.free(handle)

    def _failure_among(self, handles: Iterable[int]) -> Failure | None:
        return next(filter(None, map(self._reads.check, handles)), None)

    def _described(self, name: str, handle: int) -> pb.Stored:
        view = self._handles[handle]
        return Stored(name, view.spec, view.storage.arena.device.name).encoded()


@lru_cache(maxsize=32)
def _program(ending: bytes) -> Program:
    saved = bundles.parsed(ending)
    batch = pb.Batch(calls=saved.calls, code=saved.code, scalars=saved.scalars)
    return Program(saved, codec.code_in(batch, memoryview(b"")))


def _check_argument(given: Value, wanted: pb.Stored) -> None:
    spec = spec_in(wanted)
    for kind, what, found, expected in (
        (ShapeError, "shape", given.spec.shape, spec.shape),
        (DTypeError, "dtype", given.spec.dtype, spec.dtype),
        (DeviceError, "device", given.device.name, wanted.device),
    ):
        if found != expected:
            raise kind(f"{quote(wanted.name)} was defined for {what} {expected}, not {found}")
