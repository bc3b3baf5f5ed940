"""`jit`: tell the server that a function's ops are likely to come again."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from fartensor._core import connections
from fartensor._core.session import Session
from fartensor._core.tensor import Storage, Tensor
from fartensor_protos.errors import ArgumentError

_P = ParamSpec("_P")
_R = TypeVar("_R")


def jit(function: Callable[_P, _R], /) -> Callable[_P, _R]:
    """`function`, with its ops replayed on a GPU once they have repeated.

    Its Python runs at every call, so it gives and does exactly what it would without `jit`.
    """
    if not callable(function):
        raise ArgumentError(f"takes a function, not a {type(function).__name__}")
    # The server keeps the function's recordings under a handle, and drops them with it.
    handles: WeakKeyDictionary[Session, Storage] = WeakKeyDictionary()

    @wraps(function, updated=())
    def marking(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        session = _likely_session(args)
        if session is None or not any(x._replays for x in session._devices.values()):
            return function(*args, **kwargs)
        if session not in handles:
            handles[session] = Storage(session._link.tape)
        with session._link.repeating(handles[session].handle):
            return function(*args, **kwargs)

    return marking


def _likely_session(arguments: Iterable[object]) -> Session | None:
    """If this is wrong, the ops are only not replayed."""
    for x in arguments:
        if type(x) is Tensor:
            return x._device.session
    return connections.existing_session()
