"""Lets the compiled recorder repeat a function's commands, in place of running it.

Most of NumPy's functions are pure: what they record depends only on their tensors' shapes, layouts
and dtypes, and on their other arguments. Once one has been called a few times alike, it is run on
stand-ins, in a session that leads nowhere. If it neither waits nor fails there, its commands and
its results become a *template*. Otherwise it goes on being called, so it keeps every error.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, TypeVar, cast

from fartensor._core import connections
from fartensor._core.session import Device, Session, pinned
from fartensor._core.tensor import Family, Tensor, data, new_storage, new_tensor
from fartensor._link import sites
from fartensor._link.link import Link
from fartensor._link.ticket import Sink, Ticket
from fartensor_protos import command_codec
from fartensor_protos.commands import Apply, Command, Fill, handle_in
from fartensor_protos.errors import Error
from fartensor_protos.v1 import service_pb2 as pb

_Function = TypeVar("_Function", bound=Callable[..., Any])
_compiled: Any = data

_MOST_COMMANDS = 128
_MOST_AXES = 6  # Of which the compiled recorder keeps the lengths.
_LARGE_BYTES = 32 << 10


class _UnrepeatableError(Exception):
    """It is no `Error`, so that no function takes it for one that it can get past."""


class _Plain:
    """`Repeater`, for an install that has no compiled parts."""

    def __init__(self, function: Callable[..., Any], *quicker_ways: object) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


if TYPE_CHECKING:
    Repeater = _Binder = _Plain
else:
    Repeater, _Binder = (getattr(data, name, _Plain) for name in ("Repeater", "Binder"))


class _Templated(_Binder):
    __qualname__: str
    __wrapped__: Callable[..., Any]

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def templated(
    function: _Function,
    pure: Callable[..., Any] | None = None,
    *,
    creates: bool = False,
    op: str = "",
) -> _Function:
    """`function`, made quicker. It must do what `pure` does, wherever that raises nothing.

    One that `creates` needs no tensor among its arguments. With only operands, it is the `op`.
    """
    if Repeater is _Plain:
        return function
    repeater = _Templated(function, *quicker_ways(pure or function, creates, op), None)
    return cast(_Function, update_wrapper(repeater, function))


def quicker_ways(pure: Callable[..., Any], creates: bool, op: str) -> tuple[object, ...]:
    """The arguments of a `Repeater`, between its function and NumPy's for plain numbers."""
    find_device = _current_device if creates else None
    return partial(_rehearse, pure), sites.number_for(pure), find_device, op


def _current_device() -> Device | None:
    session = connections.existing_session()
    return session and session._default_device


class _Nowhere(Link):
    """It has one device, so a call that concerns another fails."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        devices = [x for x in device._link.opened.devices if x.name == device.name]
        self.opened, self.url = pb.OpenReply(devices=devices), "a rehearsal"
        # With a site of its own, the recorder puts off nothing and repeats nothing.
        self.tape.site, self.tape.reuses_handles, self.tape.credit = 1, False, 4 * _MOST_COMMANDS

    def _attend(self) -> None:
        raise _UnrepeatableError

    def request(self, request: pb.Request, sink: Sink | None = None) -> Ticket:
        raise _UnrepeatableError

    def end(self, error: Error) -> None:
        pass


def _rehearse(
    function: Callable[..., Any], device: Device, args: Sequence[Any], kwargs: dict[str, Any]
) -> object:
    stage = _Stage(device)
    given, named = stage.copied(args), {name: stage.copied(x) for name, x in kwargs.items()}
    try:
        with pinned(stage.device.session):
            returned = function(*given, **named)
        return stage.template(returned, kept=(given, named))
    except Exception:
        return _compiled.Template((given, named))


class _Stage:
    """Handles count up from 1 here, so each storage's place is its handle less one."""

    def __init__(self, real: Device) -> None:
        self._link = _Nowhere(real)
        self.device = Session(self._link, None, real.session.promotion)._default_device
        self.device._prepared = real._prepared
        self._arguments: list[Tensor] = []
        self._offsets: list[int] = []

    def copied(self, x: Any) -> Any:
        """An argument, with stand-ins for its tensors."""
        if type(x) in (tuple, list):
            return type(x)(map(self.copied, x))
        if type(x) is slice:
            return slice(*map(self.copied, (x.start, x.stop, x.step)))
        if type(x) is not Tensor:
            return x
        real = _behind(x)
        copy = new_tensor(self.device, real._spec, new_storage(self.device), real._layout)
        copy._scalar, copy._read_only = real._scalar, real._read_only
        copy._storage.unlike_numpy, copy._family = real._storage.unlike_numpy, Family(real._spec)
        self._arguments.append(copy if real is x else _compiled.unsettled(copy, None))
        self._offsets.append(_offset_of(real))
        return self._arguments[-1]

    def template(self, returned: object, kept: object) -> object:
        commands, given = self._commands(), len(self._arguments)
        steps, written, uploads = [], set[int](), dict[int, bytes]()
        for command in commands:
            if isinstance(command, int):
                steps.append(_compiled.Step(None, None, command - 1, None))
            elif isinstance(command, Fill):
                if command.offset or command.handle <= given:
                    raise _UnrepeatableError
                uploads[command.handle] = bytes(command.data)
                steps.append(_compiled.Step(None, bytes(command.data), command.handle - 1, None))
            else:
                call, _, operands, _ = command
                steps.append(self._step(command))
                written |= {handle_in(operands[call.tensors])} if call.writes else set()

        container = type(returned) if type(returned) in (tuple, list) else None
        tensors = cast(Any, returned) if container else [] if returned is None else [returned]
        writes = min(written, default=given + 1) <= given
        if not (tensors or writes) or any(type(x) is not Tensor for x in tensors):
            raise _UnrepeatableError
        made = [x for x in [_behind(x)._storage for x in tensors] if x.handle > given]
        if len(set(made)) < len(made):  # They would have to share a family.
            raise _UnrepeatableError
        known = {handle: data for handle, data in uploads.items() if handle not in written}
        results = [self._result(x, known) for x in tensors]
        is_large = any(_behind(x).nbytes > _LARGE_BYTES for x in (*tensors, *self._arguments))
        places = self._link.tape.handles - given
        return _compiled.Template(kept, steps, results, container, places, writes, is_large)

    def _commands(self) -> list[Command]:
        tape = self._link.tape
        tape.cut()
        commands = [x for code, _ in iter(tape.take, None) for x in command_codec.decode(code)]
        tape.discard()
        if len(commands) > _MOST_COMMANDS:
            raise _UnrepeatableError
        return commands

    def _step(self, command: Apply) -> object:
        call, _, operands, scalars = command
        words, given = array("q"), call.tensors + call.writes
        for number, operand in enumerate(operands):
            place, view = handle_in(operand) - 1, [0] * (number < given)
            if not isinstance(operand, int):
                view = list(command_codec.view_words(operand.spec, operand.layout))
                if place < len(self._offsets):
                    view[1] -= self._offsets[place]
                    if not operand.spec.size:
                        raise _UnrepeatableError
            words.extend([place, len(view), *view])
        target = handle_in(operands[call.tensors]) - 1 if call.writes else -1
        return _compiled.Step(call, scalars, target, words)

    def _result(self, x: Tensor, known: dict[int, bytes]) -> object:
        for place, argument in enumerate(self._arguments):
            if x is argument:
                return _compiled.Result(place)
        like = _behind(x)
        place = like._storage.handle - 1
        if like._note is not None or place < 0 or like.ndim > _MOST_AXES:
            raise _UnrepeatableError
        if place >= len(self._arguments):
            return _compiled.Result(place, like, like is not x, 0, known.get(place + 1))
        source = self._arguments[place]
        if source._selection or like._family is not source._family or not like.size:
            raise _UnrepeatableError
        return _compiled.Result(place, like, False, _offset_of(like) - self._offsets[place])


def _behind(x: Tensor) -> Tensor:
    return cast(Tensor, x._selection.stand_in if x._selection else x)


def _offset_of(x: Tensor) -> int:
    return x._layout.offset if x._layout else 0
