"""`jit`, for code that marks its hot functions. The server finds what repeats by itself."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from fartensor_protos.errors import ArgumentError

_P = ParamSpec("_P")
_R = TypeVar("_R")


def jit(function: Callable[_P, _R], /) -> Callable[_P, _R]:
    """`function` itself. The server fuses and replays its ops with or without this."""
    if not callable(function):
        raise ArgumentError(f"takes a function, not a {type(function).__name__}")
    return function
