"""`jit`: run a function's Python once, and from then on have the server replay its ops."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Callable, Hashable
from enum import Enum, auto
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from fartensor import _connect, _dispatch, _tracing
from fartensor._autograd.mode import mode
from fartensor._autograd.recording import place_of
from fartensor._autograd.trees import leaves_of, map_leaves
from fartensor._routine import Routine
from fartensor._tensor import Tensor, twin
from fartensor._tracing import JitError, Trace
from fartensor_protos.errors import ArgumentError
from fartensor_protos.limits import MAX_TRACES
from fartensor_protos.ops.views import ELLIPSIS

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Outcome(Enum):
    """Why a trace gave no routine."""

    ON_TAPE = auto()
    """Its results require grad, so each call has to run, and be recorded."""
    KEPT_STATE = auto()
    """It left a tensor behind. That is forgiven once, since a first call may set things up."""


def jit(function: Callable[_P, _R], /) -> Callable[_P, _R]:
    """A function that costs one command a call, however many ops it has.

    The first call with certain shapes and dtypes runs `function`, and the server keeps its ops.
    Later calls replay them. Arguments and results may be nested in lists, tuples and dicts. Any
    argument but a tensor or an array is a constant, and each new value of it means a new trace.
    The results are new tensors. Reading a value inside raises `JitError`.
    """
    if not callable(function):
        raise ArgumentError(f"jit: takes a function, not a {type(function).__name__}")
    name = getattr(function, "__name__", type(function).__name__)
    known: dict[Hashable, Routine | _Outcome] = {}

    @wraps(function, updated=())
    def replaying(*args: Any, **kwargs: Any) -> Any:
        if mode.differentiating_since is not None or (_tracing.traces and _tracing.current()):
            return function(*args, **kwargs)
        found: list[Any] = []
        key = mode.recording, _describe(args, found), _describe(kwargs, found) if kwargs else None
        tensors = found
        for x in found:
            if type(x) is not Tensor:
                tensors = _dispatch.as_tensors(*found)
                break
        for x in tensors:
            if x._history is not None and place_of(x):
                return function(*args, **kwargs)
        whole_key = key if found is tensors and found else (key, _device_of(tensors))
        try:
            entry = known.get(whole_key)
        except TypeError as error:
            raise ArgumentError(
                f"jit: an argument of {name} is neither a tensor nor a constant ({error})"
            ) from None
        if type(entry) is Routine and entry.is_current():
            return entry.replay(tensors)
        if entry is _Outcome.ON_TAPE:
            return function(*args, **kwargs)

        results, outcome = _trace(name, function, args, kwargs, tensors)
        if outcome is entry is _Outcome.KEPT_STATE:
            raise JitError(
                f"jit: {name} keeps a tensor that it makes, as in an attribute or a `grad`, which "
                "a replay could not do; return it, or write into a tensor that exists"
            )
        if entry is None and len(known) >= MAX_TRACES:
            known.pop(next(iter(known)), None)
            warnings.warn(
                f"jit: {name} has been traced for more than {MAX_TRACES} kinds of arguments; "
                "pass a number that changes as a tensor or a 0-d array",
                stacklevel=2,
            )
        if outcome is not None:
            known[whole_key] = outcome
        return results

    return replaying


def _describe(x: Any, found: list[Any]) -> Hashable:
    """What a trace depends on. Tensors and arrays are appended to `found`."""
    kind = type(x)
    if kind is Tensor:
        found.append(x)
        return x._spec, x._layout and x._layout.strides, x._scalar, x._device
    if isinstance(x, tuple | list):
        return kind, *[_describe(item, found) for item in x]
    if isinstance(x, dict):
        return kind, *[(key, _describe(item, found)) for key, item in x.items()]
    if isinstance(x, np.ndarray):
        found.append(x)
        return x.shape, x.dtype
    # Equality would confuse 0.0 with -0.0, and never find a NaN again.
    constant: Hashable = repr(x) if isinstance(x, float | complex | np.inexact | slice) else x
    return (kind, constant)  # type: ignore[return-value]


def _device_of(tensors: list[Tensor]) -> Hashable:
    return tensors[0]._device if tensors else _connect.resolve_device(None)


def _trace(
    name: str, function: Callable[..., Any], args: Any, kwargs: Any, tensors: list[Tensor]
) -> tuple[Any, Routine | _Outcome | None]:
    """Call the function. Gives its results, and how later calls are to be made."""
    stand_ins = [_stand_in(x) for x in tensors]
    arguments = [(x._handle, x._storage) for x in stand_ins]
    trace, following = Trace(name, stand_ins), iter(stand_ins)
    args, kwargs = map_leaves(
        lambda x: next(following) if isinstance(x, Tensor | np.ndarray) else x, (args, kwargs)
    )
    with _tracing.tracing(trace):
        # Copies, so that a replay never has to say what else a result shares its storage with.
        results = map_leaves(
            lambda x: x.copy() if type(x) is Tensor else x, function(*args, **kwargs)
        )
    outputs = [x for x in leaves_of(results) if type(x) is Tensor]
    if trace.on_tape or any(map(place_of, outputs)):
        return results, _Outcome.ON_TAPE
    if len(trace.made) > len(outputs):
        gc.collect()
    moved = any(x._handle != handle for handle, x in trace.captured.items())
    if moved or len(trace.made) > len(outputs):
        return results, _Outcome.KEPT_STATE
    return results, Routine(trace, arguments, results) if trace.ops else None


def _stand_in(x: Tensor) -> Tensor:
    """The same elements under another handle, in case the function has also captured `x`."""
    stand_in = twin(_dispatch.alias("index", x, (("key", (ELLIPSIS,)),)))
    stand_in._layout, stand_in._scalar = x._layout, x._scalar
    return stand_in
