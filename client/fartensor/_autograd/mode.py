"""Whether ops are being recorded, thread by thread."""

import inspect
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Self, TypeVar, cast, overload

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Mode(threading.local):
    def __init__(self) -> None:
        self.recording = True
        self.outer: list[bool] = []
        """What `recording` was before each open `no_grad` block."""
        self.differentiating_since: int | None = None
        """Within `grad`, the `order` of the outermost call's first node."""


mode = _Mode()


@contextmanager
def recording(enabled: bool) -> Iterator[None]:
    before, mode.recording = mode.recording, enabled
    try:
        yield
    finally:
        mode.recording = before


class no_grad:
    """A block, or a decorated function, whose results need no gradient.

    Nothing is recorded in it, so it may write to tensors that require grad. It holds for its own
    thread alone. A decorated generator is without gradients only while it runs.
    """

    __module__ = "fartensor"

    @overload
    def __new__(cls, /) -> Self: ...
    @overload
    def __new__(cls, function: _Function, /) -> _Function: ...  # type: ignore[misc]
    def __new__(cls, function: Any = None, /) -> Any:
        block = super().__new__(cls)
        return block if function is None else block(function)

    def __enter__(self) -> None:
        mode.outer.append(mode.recording)
        mode.recording = False

    def __exit__(self, *exception: object) -> None:
        mode.recording = mode.outer.pop()

    def __call__(self, function: _Function, /) -> _Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            steps = function(*args, **kwargs)
            resume, given = steps.send, None
            while True:
                try:
                    with self:
                        item = resume(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, given = steps.send, (yield item)
                except BaseException as error:  # `close` too.
                    resume, given = steps.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(_Function, wraps(function)(wrapper))
