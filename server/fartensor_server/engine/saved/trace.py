"""Notes a session's commands as they run, and makes a function of them.

A client uses a handle again once it has freed it, so each storage gets a variable of its own. A
storage that the commands use but did not make is a constant, as it was at its first use.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from fartensor_protos import command_codec, limits
from fartensor_protos.call_codec import encode_call
from fartensor_protos.commands import Apply, Call, Command, Fill, Operand, Part, handle_in
from fartensor_protos.errors import ArgumentError, DeviceError, Error, LimitError
from fartensor_protos.names import Stored
from fartensor_protos.spec import contiguous, layout_of
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine.saved import bundles
from fartensor_server.engine.store_access import StoreAccess
from fartensor_server.memory.failures import Failure
from fartensor_server.store.catalog import Value

BUNDLE = 1 << 48
"""The handle of a running function's constants. Its variables follow, clear of any client's."""


class Trace:
    """Close it after use."""

    def __init__(self, stored: StoreAccess) -> None:
        self.refusal: Error | None = None
        """The first reason why the commands are no function. The client's code may swallow one."""
        self.signature = pb.Signature()
        self.constants: list[Value] = []
        self.starts: dict[int, Value] = {}
        """The first values of the inputs, and then of the generators."""
        self.generators: list[int] = []
        """The states of random generators from outside, which a job carries from step to step."""
        self._stored = stored
        self._numbers = count(BUNDLE + 1)
        self._variables: dict[int, int] = {}
        self._captured: dict[int, tuple[Value, int]] = {}
        self._uploaded: set[int] = set()
        self._ops: list[Apply] = []
        self._operands = self._offset = 0

    def take_inputs(self, inputs: Sequence[pb.Request.Named]) -> None:
        if len({x.handle for x in inputs}) < len(inputs):
            raise ArgumentError("two inputs are one tensor")
        for x in inputs:
            value = self._start(x.handle)
            self.signature.inputs.append(Stored(x.name, value.spec, value.device.name).encoded())

    def noting(self, commands: Sequence[Command]) -> Iterator[Command]:
        """Each command must be run before the next is taken.

        One that cannot be recorded still runs, since it may be another thread's.
        """
        for command in commands:
            if isinstance(command, tuple):
                try:
                    self._note(*command)
                except Error as error:
                    self.refusal = self.refusal or error.with_traceback(None)
            else:  # Data from the client is a constant, whatever made room for it.
                handle = command if isinstance(command, int) else command.handle
                self._variables.pop(handle, None)
                self._captured.pop(handle, None)
                (self._uploaded.add if isinstance(command, Fill) else self._uploaded.discard)(
                    handle
                )
            yield command

    def finished(self, outputs: Sequence[int]) -> pb.Saved:
        """Without the ops that no output needs, and with each free as early as it can be."""
        if self.refusal:
            raise self.refusal
        variables = [self._variables.get(handle, 0) for handle in outputs]
        if not all(variables) or len({*variables, *self.generators}) < len(variables):
            raise ArgumentError("each output must be a tensor of its own, made while recording")
        variables += self.generators
        live, backwards = {BUNDLE, *variables}, list[Command]()
        for op in reversed(self._ops):
            used = list(dict.fromkeys(map(handle_in, op[2])))
            if not live.isdisjoint(map(handle_in, op[2][op[0].tensors :])):
                backwards += [*[x for x in used if x not in live], op]
                live.update(used)
        backwards += [x for x in self.starts if x not in live]
        code = command_codec.encode(reversed(backwards))
        if len(code.calls) > limits.MAX_BATCH_CALLS:
            raise LimitError(f"it has more than {limits.MAX_BATCH_CALLS} different calls")
        return pb.Saved(
            signature=self.signature,
            calls=map(encode_call, code.calls),
            code=code.words,
            scalars=code.scalars,
            inputs=self.starts,
            outputs=variables,
        )

    def close(self) -> None:
        for value in (*self.constants, *self.starts.values()):
            value.buffer.release()

    def _note(self, call: Call, _: int, tensors: Sequence[Operand], scalars: bytes) -> None:
        if self.refusal and not call.writes:
            return
        self._operands += len(tensors)
        if len(self._ops) >= limits.MAX_RECORDED_OPS:
            raise LimitError(f"it has more than {limits.MAX_RECORDED_OPS} ops")
        if self._operands > limits.MAX_RECORDED_OPERANDS:
            raise LimitError(f"its ops have more than {limits.MAX_RECORDED_OPERANDS} operands")
        given = call.tensors + call.writes
        if call.writes and (target := handle_in(tensors[call.tensors])) not in self._variables:
            self._make_writable(call, target)
        noted = list(map(self._renamed, tensors[:given]))
        noted += [self._define(handle_in(x)) for x in tensors[given:]]
        self._ops.append((call, 0, noted, scalars))

    def _make_writable(self, call: Call, handle: int) -> None:
        is_draw = call.op.startswith("random.")
        if is_draw and handle in self._uploaded:
            raise ArgumentError(
                "it seeds a generator, so every call would give the same numbers; make it "
                "beforehand, or for the global one, draw from that once after seeding it"
            )
        if handle in self._uploaded:
            constant, device = self._renamed(handle), self._captured[handle][0].device
            self._ops.append(
                (Call("copy", device.name, 1), 0, [constant, self._define(handle)], b"")
            )
        elif is_draw:
            self._start(handle)
            self.generators.append(self._variables[handle])
        else:
            raise ArgumentError(
                "it writes to a tensor from outside, which later calls would not see changed; "
                "take that as an argument, and return its new value"
            )

    def _renamed(self, operand: Operand) -> Operand:
        handle = handle_in(operand)
        if variable := self._variables.get(handle):
            return variable if isinstance(operand, int) else operand._replace(handle=variable)
        if handle not in self._captured:
            self.constants.append(value := self._value_of(handle))
            self._captured[handle] = value, self._offset
            self._offset += bundles.room_for(value.spec)
            if value.device is not self.constants[0].device:
                raise DeviceError("the tensors that it uses from outside must be on one device")
        value, offset = self._captured[handle]
        spec, layout = (
            (value.spec, contiguous(value.spec)) if isinstance(operand, int) else operand[1:]
        )
        return Part(BUNDLE, spec, layout_of(spec.shape, layout.strides, layout.offset + offset))

    def _define(self, handle: int) -> int:
        variable = self._variables[handle] = next(self._numbers)
        return variable

    def _start(self, handle: int) -> Value:
        if len(self.starts) >= limits.MAX_RECORDED_TENSORS:
            raise LimitError(f"it takes more than {limits.MAX_RECORDED_TENSORS} tensors")
        value = self._value_of(handle)
        self.starts[self._define(handle)] = value
        return value

    def _value_of(self, handle: int) -> Value:
        value = self._stored.export(handle)
        if isinstance(value, Failure):
            raise value.kind(f"{value.op}: {value.message}")
        return value
