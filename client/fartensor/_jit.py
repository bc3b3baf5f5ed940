"""`jit`: run a function's Python once, and from then on have the server replay its ops."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from fartensor import _connect, _dispatch, _tracing
from fartensor._autograd.mode import mode
from fartensor._autograd.recording import place_of
from fartensor._autograd.trees import leaves_of, map_leaves
from fartensor._routine import Routine
from fartensor._surroundings import Surroundings
from fartensor._tensor import Tensor, twin
from fartensor._tracing import JitError, Trace
from fartensor_protos.errors import ArgumentError
from fartensor_protos.limits import MAX_TRACES
from fartensor_protos.ops.views import ELLIPSIS

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _OnTape:
    """A trace's results require grad, so each call has to run, and be recorded."""


class _KeptState(NamedTuple):
    """A trace left something behind. That is forgiven once, as a first call may set things up."""

    deed: str
    advice: str


def jit(function: Callable[_P, _R], /) -> Callable[_P, _R]:
    """A function that costs one command a call, however many ops it has.

    The first call with certain shapes and dtypes runs `function`, and the server keeps its ops.
    Later calls replay them. Arguments and results may be nested in lists, tuples and dicts. Any
    argument but a tensor or an array is a constant, and each new value of it means a new trace.
    So does a change to a global, a closure's variable or an attribute that its code names, or to an
    item of one; but not within a container of over 256 items or an array of over 64 KiB.

    The results are new tensors. It may write into tensors. Reading a value inside raises
    `JitError`, as does changing a variable or drawing NumPy's random numbers. Other effects, such
    as `print`, happen only in a trace.
    """
    if not callable(function):
        raise ArgumentError(f"jit: takes a function, not a {type(function).__name__}")
    name = getattr(function, "__name__", type(function).__name__)
    known: dict[Hashable, Routine | _OnTape | _KeptState] = {}
    outdated = 0  # How many calls in a row have found their trace out of date.

    @wraps(function, updated=())
    def replaying(*args: Any, **kwargs: Any) -> Any:
        nonlocal outdated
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
        if type(entry) is Routine:
            if not (changed := entry.changed()):
                outdated = 0
                return entry.replay(tensors)
            if (outdated := outdated + 1) == MAX_TRACES:
                warnings.warn(
                    f"jit: {name} is traced anew at each call, because {changed} changes; "
                    "pass that as an argument, in a tensor or a 0-d array",
                    stacklevel=2,
                )
        elif type(entry) is _OnTape:
            return function(*args, **kwargs)

        results, outcome = _trace(name, function, args, kwargs, tensors)
        if type(outcome) is _KeptState and type(entry) is _KeptState:
            raise JitError(
                f"jit: {name} {outcome.deed}, which a replay could not do; {outcome.advice}"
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
) -> tuple[Any, Routine | _OnTape | _KeptState | None]:
    """Call the function. Gives its results, and how later calls are to be made."""
    constants = [x for x in leaves_of((args, kwargs)) if not isinstance(x, Tensor | np.ndarray)]
    surroundings = Surroundings([function, *constants])
    trace = Trace(name)
    results = _run(trace, function, (args, kwargs), tensors)
    outputs = [x for x in leaves_of(results) if type(x) is Tensor]
    if trace.on_tape or any(map(place_of, outputs)):
        return results, _OnTape()
    if trace.keeps_more_than(len(outputs)):
        gc.collect()
    moved = any(x._handle != handle for handle, x in trace.captured.items())
    if moved or trace.keeps_more_than(len(outputs)):
        return results, _KeptState(
            "keeps a tensor that it makes or is given, as in an attribute or a `grad`",
            "return it, alone or in a list, tuple or dict, or write into a tensor that exists",
        )
    if changed := surroundings.settle():
        return results, _KeptState(
            f"changes {changed}", "keep what changes in a tensor, and draw from fartensor.random"
        )
    return results, Routine(trace, results, surroundings) if trace.ops else None


def _run(trace: Trace, function: Callable[..., Any], given: Any, tensors: list[Tensor]) -> Any:
    """The function gets copies of the containers and arrays, so a change to one would be lost."""
    following, uploaded = iter(tensors), set()

    def substitute(x: Any) -> Any:
        if not isinstance(x, Tensor | np.ndarray):
            return x
        stand_in = _stand_in(next(following))
        trace.add_argument(stand_in)
        if type(x) is not Tensor:
            uploaded.add(stand_in._storage)
        return stand_in

    args, kwargs = passed = map_leaves(substitute, given)
    before = leaves_of(passed)
    with _tracing.tracing(trace):
        # Copies, so that a replay never has to say what else a result shares its storage with.
        results = map_leaves(
            lambda x: x.copy() if type(x) is Tensor else x, function(*args, **kwargs)
        )
    if list(map(id, before)) != list(map(id, leaves_of(passed))):
        raise JitError(
            f"jit: {trace.name} changes a list or dict that it is given; return a new one"
        )
    if [x._handle for x in before if type(x) is Tensor] != [x for x, _ in trace.arguments]:
        raise JitError(
            f"jit: {trace.name} frees, moves or replaces an argument; do that outside it"
        )
    if uploaded & trace.written:
        raise JitError(f"jit: {trace.name} writes to a NumPy array that it is given; pass a tensor")
    return results


def _stand_in(x: Tensor) -> Tensor:
    """The same elements under another handle, in case the function has also captured `x`."""
    stand_in = twin(_dispatch.alias("index", x, (("key", (ELLIPSIS,)),)))
    stand_in._layout, stand_in._scalar = x._layout, x._scalar
    return stand_in
