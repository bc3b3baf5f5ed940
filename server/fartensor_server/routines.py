"""A routine: the ops of a function, which a client has defined so that it can replay them."""

from collections.abc import Sequence
from typing import Protocol

from fartensor_protos import codec
from fartensor_protos.commands import Command, Define
from fartensor_protos.errors import LimitError, ProtocolError
from fartensor_protos.limits import MAX_ROUTINE_BYTES, MAX_ROUTINE_OPS
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.storage import View

_BYTES_PER_HANDLE = 16


class Recorded(Protocol):
    """A quicker way to run a routine."""

    kernels: int

    def replay(self, views: Sequence[View], written: Sequence[int]) -> list[View] | None: ...
    def close(self) -> None: ...


class Routine:
    """Its handles are negative, which no client's can be, so it runs in its session's own table."""

    def __init__(self, define: Define) -> None:
        if len(define.body) > MAX_ROUTINE_BYTES:
            raise LimitError(f"a routine can take at most {MAX_ROUTINE_BYTES} bytes")
        self.commands: list[Command] = []
        self.ops = 0
        used = {~at for at in define.outputs}
        for command in codec.decode_commands(*codec.unframe(pb.Batch, bytes(define.body))):
            if isinstance(command, int):
                self.commands.append(~command)
                used.discard(~command)
            elif isinstance(command, tuple):
                call, site, handles, scalars = command
                self.commands.append((call, site, [~at for at in handles], scalars))
                used.update([~at for at in handles])
                self.ops += 1
            else:
                raise ProtocolError("a routine can hold only ops and frees")
        if self.ops > MAX_ROUTINE_OPS or define.inputs > MAX_ROUTINE_BYTES:
            raise LimitError(f"a routine can have at most {MAX_ROUTINE_OPS} ops")
        self.inputs: Sequence[int] = range(-1, ~define.inputs, -1)
        self.outputs = [~at for at in define.outputs]
        self.leftovers = list(used)
        """The handles that may be in use when it has run, besides its inputs'."""
        self.weight = 1 + len(define.outputs) + len(define.body) // _BYTES_PER_HANDLE
        """How many handles it counts as."""
        self.recording: Recorded | None = None
        self.tried_recording = False

    def forget_recording(self) -> None:
        if self.recording:
            self.recording.close()
        self.recording = None
