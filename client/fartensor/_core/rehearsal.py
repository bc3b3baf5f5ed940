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
from fartensor._core.tensor import Family, Tensor, compiled_data, new_storage, new_tensor
from fartensor._link import sites
from fartensor._link.link import Link
from fartensor._link.ticket import Sink, Ticket
from fartensor_protos import command_codec
from fartensor_protos.commands import Apply, Command, Fill, handle_in
from fartensor_protos.errors import Error
from fartensor_protos.v1 import service_pb2 as pb

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MOST_COMMANDS = 256
"""With the views, in one template."""
_MOST_UPLOADED_BYTES = 1 << 10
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
    Repeater = _Plain
    _Binder = _Plain
else:
    Repeater, _Binder = (getattr(compiled_data, name, _Plain) for name in ("Repeater", "Binder"))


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
    return session._default_device if session else None


class _Nowhere(Link):
    """It has one device, so a call that concerns another fails."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        devices = [x for x in device._link.opened.devices if x.name == device.name]
        self.opened, self.url = pb.OpenReply(devices=devices), "a rehearsal"
        # With a site of its own, the recorder puts off nothing and repeats nothing.
        self.tape.site, self.tape.reuses_handles = 1, False

    def _attend(self) -> None:
        raise _UnrepeatableError

    def request(self, request: pb.Request, sink: Sink | None = None) -> Ticket:
        raise _UnrepeatableError

    def end(self, error: Error) -> None:
        pass


def _rehearse(
    function: Callable[..., Any], device: Device, args: Sequence[Any], kwargs: dict[str, Any]
) -> object:
    # While one is in use, another thread or a finalizer makes a second.
    stage, device._stage = device._stage, None
    if stage is None:
        stage = Session(_Nowhere(device), None, device.session.promotion)._default_device
        stage._prepared = device._prepared
    rehearsal = _Rehearsal(stage)
    given, named = rehearsal.copied(args), {k: rehearsal.copied(x) for k, x in kwargs.items()}
    try:
        with pinned(stage.session):
            returned = function(*given, **named)
        template = rehearsal.template(returned, kept=(given, named))
    except Exception:
        template = compiled_data.Template((given, named))
    rehearsal.commands()
    device._stage = stage
    return template


class _Rehearsal:
    """A storage's place is the order in which it was made, so the arguments' come first."""

    def __init__(self, stage: Device) -> None:
        self._stage, self._tape = stage, stage._link.tape
        self._tape.credit = _MOST_COMMANDS
        self._first = self._tape.handles + 1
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
        copy = new_tensor(self._stage, real._spec, new_storage(self._stage), real._layout)
        copy._scalar, copy._read_only = real._scalar, real._read_only
        copy._storage.unlike_numpy, copy._family = real._storage.unlike_numpy, Family(real._spec)
        self._arguments.append(copy if real is x else compiled_data.unsettled(copy, None))
        self._offsets.append(_offset_of(real))
        return self._arguments[-1]

    def commands(self) -> list[Command]:
        """Since the last call. The stand-ins of templates that are dropped are freed here too."""
        self._tape.cut()
        found = [x for code, _ in iter(self._tape.take, None) for x in command_codec.decode(code)]
        return [x for x in found if not isinstance(x, int) or x >= self._first]

    def template(self, returned: object, kept: object) -> object:
        steps, written, uploads = [], set[int](), dict[int, bytes]()
        for command in self.commands():
            if isinstance(command, int):
                steps.append(compiled_data.Step(None, None, self._place(command), None))
            elif isinstance(command, Fill):
                _require(not command.offset and self._is_made(command.handle))
                _require(len(command.data) <= _MOST_UPLOADED_BYTES)
                data = uploads[command.handle] = bytes(command.data)
                steps.append(compiled_data.Step(None, data, self._place(command.handle), None))
            else:
                call, _, operands, _ = command
                steps.append(self._step(command))
                written |= {handle_in(operands[call.tensors])} if call.writes else set()

        container = type(returned) if type(returned) in (tuple, list) else None
        tensors: Any = returned if container else [] if returned is None else [returned]
        writes = not all(map(self._is_made, written))
        _require(bool(tensors or writes) and all(type(x) is Tensor for x in tensors))
        made = [handle for x in tensors if self._is_made(handle := _behind(x)._storage.handle)]
        _require(len(set(made)) == len(made))  # Or they would have to share a family.
        known = {handle: data for handle, data in uploads.items() if handle not in written}
        results = [self._result(x, known) for x in tensors]
        is_large = any(_behind(x).nbytes > _LARGE_BYTES for x in (*tensors, *self._arguments))
        places = self._place(self._tape.handles + 1) - len(self._arguments)
        return compiled_data.Template(kept, steps, results, container, places, writes, is_large)

    def _place(self, handle: int) -> int:
        _require(handle >= self._first)
        return handle - self._first

    def _is_made(self, handle: int) -> bool:
        return self._place(handle) >= len(self._arguments)

    def _step(self, command: Apply) -> object:
        call, _, operands, scalars = command
        words, given = array("q"), call.tensors + call.writes
        for number, operand in enumerate(operands):
            place, view = self._place(handle_in(operand)), [0] * (number < given)
            if not isinstance(operand, int):
                view = list(command_codec.view_words(operand.spec, operand.layout))
                if not self._is_made(operand.handle):
                    _require(operand.spec.size > 0)  # An empty view is at no offset.
                    view[1] -= self._offsets[place]
            words.extend([place, len(view), *view])
        target = self._place(handle_in(operands[call.tensors])) if call.writes else -1
        return compiled_data.Step(call, scalars, target, words)

    def _result(self, x: Tensor, known: dict[int, bytes]) -> object:
        for place, argument in enumerate(self._arguments):
            if x is argument:
                return compiled_data.Result(place)
        like = _behind(x)
        place = self._place(handle := like._storage.handle)
        _require(like._note is None and like.ndim <= _MOST_AXES)
        if self._is_made(handle):
            return compiled_data.Result(place, like, like is not x, 0, known.get(handle))
        source = self._arguments[place]
        _require(not source._selection and like._family is source._family and like.size > 0)
        return compiled_data.Result(place, like, False, _offset_of(like) - self._offsets[place])


def _require(holds: bool) -> None:
    if not holds:
        raise _UnrepeatableError


def _behind(x: Tensor) -> Tensor:
    return cast(Tensor, x._selection.stand_in if x._selection else x)


def _offset_of(x: Tensor) -> int:
    return x._layout.offset if x._layout else 0
