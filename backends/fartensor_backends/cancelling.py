"""How a kernel that can run for long learns that it is to stop.

It works in slices of about a tenth of a second, and calls `check_cancelled` before each, or takes
them from `checking`. The executor decides what stops which kernel, so the kernel need not know
whether it writes into a tensor that exists.
"""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from fartensor_protos.errors import CancelledError

_T = TypeVar("_T")

_is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=bool)


def check_cancelled() -> None:
    """Raise `CancelledError` if the kernel that this thread is working for should stop."""
    if _is_cancelled.get()():
        raise CancelledError("it was cancelled")


def checking(slices: Iterable[_T]) -> Iterator[_T]:
    """The same items, with `check_cancelled` before each."""
    for item in slices:
        check_cancelled()
        yield item


def run_until(
    is_cancelled: Callable[[], bool], run: Callable[..., object], *arguments: Any
) -> None:
    """Call `run`, whose checks on this thread ask `is_cancelled`."""
    token = _is_cancelled.set(is_cancelled)
    try:
        run(*arguments)
    finally:
        _is_cancelled.reset(token)


def condition() -> Callable[[], bool]:
    """What this thread's checks ask, for the `run_until` of a thread that helps it."""
    return _is_cancelled.get()
