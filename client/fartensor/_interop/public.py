"""NumPy's functions as users get them: each leaves to NumPy what a server cannot or need not do.

Each has the function that does not as `on_server`. Those of this package call each other so.
"""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper, wraps
from inspect import isbuiltin, signature
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fartensor._core import rehearsal
from fartensor._core.prepare import SCALAR_SPECS
from fartensor._core.tensor import Tensor
from fartensor._interop import fallback
from fartensor._link.sites import known_as
from fartensor._numpy.ufunc_methods import Methods
from fartensor_protos.errors import Error
from fartensor_protos.leaving import is_left_to_numpy

_NUMBERS = frozenset(SCALAR_SPECS)
_PLAIN = _NUMBERS | {Tensor, np.ndarray, list}
_LABELLED = "an operand computes in its own way"
# Many of NumPy's functions call their operand's method of the same name.
_METHODS_CALLED = {"amax": "max", "amin": "min", "around": "round"}
_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")
# Besides the ufuncs, these give a number for numbers.
_OF_NUMBERS = """
    all amax amin angle any around average clip dot fix i0 imag inner isclose iscomplex isneginf
    isposinf isreal max mean median min nan_to_num prod real round sinc std sum var
""".split()  # noqa: SIM905
# These count the references to their target, to which a wrapper would add.
_WRITERS = ("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")
# A second try would find a stream half read, or write another format.
_OF_FILES = ("load", "save", "savez", "savez_compressed")
_CHAPTERS = ("fartensor._numpy.", "fartensor.linalg.", "fartensor.fft")
# These have a state, or ask about memory or types, so their commands cannot be repeated.
_IMPURE = ("", "borrowed", "datatypes", "floating_errors", "memory", "on_host")
_CREATING = ("creation", "grids")
_OURS_ALONE = frozenset({"accumulate", "device", "out", "where"})


class ufunc(rehearsal.Repeater, metaclass=ABCMeta):
    """An elementwise function, with the methods and the attributes of NumPy's of its name."""

    def __init__(self, function: Callable[..., Any], like: np.ufunc) -> None:
        op = function.__code__.co_name  # Unlike its `__name__`, which may be an alias.
        super().__init__(self._call, *rehearsal.quicker_ways(function, False, op), like)
        update_wrapper(self, function)
        self.__module__, self.on_server, self._like = "fartensor", function, like

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        reason = _LABELLED
        if args and type(args[0]) in _NUMBERS and _are_numbers(args, kwargs):
            return self._like(*args, **kwargs)
        if _PLAIN.issuperset(map(type, args)) or not any(map(is_labelled, args)):
            try:
                return self.on_server(*args, **kwargs)
            except Error as error:
                reason = _reason_to_leave(error, kwargs)
        out = args[self._like.nin :] or kwargs.get("out")
        return fallback.run(self.__name__, self._like, args, kwargs, reason, out)

    @cached_property
    def _methods(self) -> dict[str, Callable[..., Any]]:
        ours, found = Methods(self._like, self.on_server), {}
        for name in _METHODS:
            title = f"{self.__name__}.{name}"
            found[name] = leaving(
                _named(title, getattr(ours, name)), getattr(self._like, name), title
            )
        return found

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'ufunc' object has no attribute {name!r}")
        return self._methods[name] if name in _METHODS else getattr(self._like, name)

    def __dir__(self) -> list[str]:
        return dir(self._like)

    def __eq__(self, other: object) -> bool:
        return self._like is getattr(other, "_like", other)

    def __hash__(self) -> int:
        return hash(self._like)

    def __reduce__(self) -> str:
        return str(self.__name__)

    def __repr__(self) -> str:
        return repr(self._like)


ufunc.register(np.ufunc)
_ufunc_for = cache(ufunc)


class Builtin(staticmethod):  # type: ignore[type-arg]
    """Like NumPy's compiled functions, it does not become a method as a class's attribute."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        vars(self).update(vars(function))

    def __reduce__(self) -> str:
        return self.__qualname__


def publish(namespace: ModuleType, numpys: ModuleType) -> None:
    """Replace each of its functions that NumPy has too."""
    prefix = f"{numpys.__name__}.".removeprefix("numpy.")
    for name in namespace.__all__:
        ours, theirs = vars(namespace).get(name), vars(numpys).get(name)
        if theirs is None or ours is theirs or name in (*_WRITERS, *_OF_FILES):
            continue
        if isinstance(theirs, np.ufunc):
            setattr(namespace, name, _ufunc_for(ours, theirs))
        elif isinstance(ours, FunctionType):
            public = leaving(ours, theirs, prefix + name)
            public.__module__, public.__qualname__ = namespace.__name__, name  # For pickle.
            if (chapter := _chapter_of(ours)) not in _IMPURE:
                op = "matmul" if prefix + name == "dot" else ""
                public = rehearsal.templated(public, ours, creates=chapter in _CREATING, op=op)
            setattr(namespace, name, Builtin(public) if isbuiltin(theirs) else public)
        elif hasattr(ours, "call"):
            ours.call = leaving(ours.call, theirs.__getitem__, name)  # type: ignore[union-attr]


def _chapter_of(function: FunctionType) -> str:
    module: str = function.__globals__["__name__"]
    return module.rpartition(".")[2] if module.startswith(_CHAPTERS) else ""


def leaving(ours: Callable[..., Any], theirs: Callable[..., Any], name: str) -> Callable[..., Any]:
    of_numbers, method = name in _OF_NUMBERS, _METHODS_CALLED.get(name, name)

    @wraps(ours)
    def call(*args: Any, **kwargs: Any) -> Any:
        reason, is_usual = _LABELLED, not args or type(args[0]) is Tensor
        if not is_usual and of_numbers and _are_numbers(args, kwargs):
            return theirs(*args, **kwargs)
        if is_usual or not (is_labelled(args[0]) and hasattr(type(args[0]), method)):
            try:
                return ours(*args, **kwargs)
            except Error as error:
                reason = _reason_to_leave(error, kwargs)
        return fallback.run(name, theirs, args, kwargs, reason, _target(name, ours, args, kwargs))

    vars(call)["on_server"] = ours
    return call


def is_labelled(x: object) -> bool:
    """Whether NumPy leaves ufuncs to it, as to a pandas Series or an xarray DataArray."""
    kind = type(x)
    return hasattr(kind, "__array_ufunc__") and not issubclass(kind, Tensor | np.ndarray)


def _target(name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What the call writes into."""
    if name.endswith(".at"):
        return args[0]
    by_position = dict(zip(signature(function).parameters, args, strict=False))
    return (by_position | kwargs).get("out")


def _named(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(method)(known_as(name)(lambda *args, **kwargs: method(*args, **kwargs)))


def _are_numbers(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    given = [*args, *[x for name, x in kwargs.items() if name != "dtype"]]
    return _OURS_ALONE.isdisjoint(kwargs) and all(x is None or type(x) in _NUMBERS for x in given)


def _reason_to_leave(error: Error, kwargs: dict[str, Any]) -> str:
    """Raises any other error again, as it does if the caller has asked for a device."""
    if not is_left_to_numpy(error) or kwargs.get("device") is not None:
        raise error
    return error.reason.partition(";")[0]
