"""What a function can see besides its arguments, so that `jit` notices when that has changed.

The search follows the names in the function's code: its globals, its closure, the attributes of
those names, the items of containers, and the same for each function that it comes to. It may watch
more than the function reads, which costs only a needless trace.
"""

from __future__ import annotations

import dis
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from fartensor._tensor import Tensor
from fartensor_protos.limits import KIB

# Each call checks all that is watched, so these bound its cost. The nearest things come first.
MAX_WATCHED = 4096
MAX_ITEMS = 256
MAX_ARRAY_BYTES = 64 * KIB

_ABSENT = object()
_LIBRARIES = frozenset({"fartensor", "fartensor_protos", "numpy", *sys.stdlib_module_names})
_VALUES = (int, float, complex, str, bytes, np.generic)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class _Watch(NamedTuple):
    name: str
    read: Callable[[], object]
    seen: object
    """What `read` gave; for a tensor a `_Held`, so that it is not kept alive."""


class _Held(NamedTuple):
    device: object
    handle: int


class Surroundings:
    """The state that some functions and objects could reach at one moment."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._watches: list[_Watch] = []
        self._lengths: list[_Watch] = []
        self._draws: list[_Watch] = []
        _Search(self._watches, self._lengths, self._draws).run(roots)

    def changed(self) -> str | None:
        """The name of something that is no longer as it was."""
        for name, read, seen in self._watches:
            now = read()
            if now is not seen and not _alike(now, seen):
                return name
        return None

    def settle(self) -> str | None:
        """Once the function has run: the name of something that it changed itself.

        It may add to a container, as to a log. Others may draw from a generator that it did not.
        """
        drawn = next((name for name, read, seen in self._draws if read() != seen), None)
        self._watches += [length for length in self._lengths if length.read() == length.seen]
        self._lengths, self._draws = [], []
        return drawn or self.changed()


class _Search:
    def __init__(self, watches: list[_Watch], lengths: list[_Watch], draws: list[_Watch]) -> None:
        self._watches, self._lengths, self._draws = watches, lengths, draws
        self._waiting: deque[tuple[str, Any]] = deque()
        self._visited: dict[int, object] = {}
        self._names = {"__call__", "__getitem__", "forward", "training"}
        self._owners: list[tuple[Any, set[str]]] = []
        """What has attributes, and the names that have been looked for in it."""

    def run(self, roots: Iterable[object]) -> None:
        self._waiting += [("an argument", root) for root in roots]
        while self._waiting and len(self._watches) < MAX_WATCHED:
            name, x = self._waiting.popleft()
            if id(x) not in self._visited:
                self._visited[id(x)] = x
                self._visit(name, x)
            if not self._waiting:  # Code that was found late may name attributes of earlier finds.
                for owner, tried in self._owners:
                    self._attributes(owner, self._names - tried)
                    tried |= self._names

    def _watch(self, name: str, read: Callable[[], object]) -> None:
        x = read()
        seen = _Held(x._device, x._handle) if type(x) is Tensor else x
        self._watches.append(_Watch(name, read, seen))
        self._waiting.append((name, x))

    def _visit(self, name: str, x: Any) -> None:
        kind = type(x)  # `isinstance` would run the code of a lazy proxy.
        if kind is FunctionType:
            self._function(x)
        elif kind is MethodType:
            self._waiting += [(name, x.__func__), (name, x.__self__)]
        elif kind is partial:
            self._waiting += [(name, part) for part in (x.func, x.args, x.keywords)]
        elif kind in (staticmethod, classmethod, property):
            self._waiting.append((name, x.fget if kind is property else x.__func__))
        elif issubclass(kind, dict | list | tuple):
            self._container(name, x)
        elif kind is np.ndarray and x.nbytes <= MAX_ARRAY_BYTES:
            self._watch(name, x.tobytes)
        elif issubclass(kind, _GENERATORS) or x is random or x is np.random:
            if kind is not random.SystemRandom:
                self._draws.append(_Watch(f"the state of {name}", partial(_state, x), _state(x)))
        elif kind is Tensor or x is np or _is_layer(kind) or not _is_library(x):
            self._owners.append((x, set()))

    def _function(self, function: FunctionType) -> None:
        if _top_package(function.__globals__.get("__name__")) in _LIBRARIES:
            self._waiting.append(("", getattr(function, "__wrapped__", None)))
            return
        loaded: dict[str, None] = {}
        for code in _nested(function.__code__):
            self._names.update(code.co_names)
            loaded |= {
                x.argval: None for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL"
            }
        for name in loaded:
            if name in function.__globals__:
                self._watch(name, partial(function.__globals__.get, name, _ABSENT))
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._watch(name, partial(_contents, cell))
        self._waiting += [
            ("a default", x) for x in (function.__defaults__, function.__kwdefaults__)
        ]

    def _container(self, name: str, x: Any) -> None:
        if isinstance(x, tuple):
            self._waiting += [(name, item) for item in x[:MAX_ITEMS]]
            return
        self._lengths.append(_Watch(name, x.__len__, len(x)))
        if len(x) > MAX_ITEMS:
            return
        for key in list(x) if isinstance(x, dict) else range(len(x)):
            read = partial(x.get, key, _ABSENT) if isinstance(x, dict) else partial(_item, x, key)
            self._watch(f"an item of {name}", read)

    def _attributes(self, owner: Any, names: set[str]) -> None:
        kind = type(owner)
        if kind is Tensor:
            if names & {"grad", "backward"}:
                self._watch("grad", partial(getattr, owner, "_grad"))
            return
        if owner is np:
            self._waiting += [("numpy.random", np.random)] if "random" in names else []
            return
        classes = owner.__mro__ if issubclass(kind, type) else kind.__mro__
        shared = [vars(c) for c in classes if not _is_library(c)]
        own: Mapping[str, object] = getattr(owner, "__dict__", {}) if kind.__dictoffset__ else {}
        inherited = {name for space in shared for name in names & space.keys()}
        present = inherited | (names & own.keys())
        if _is_layer(kind) and "training" in names:  # The library's code reads these.
            present |= {"training", *own}
        for name in sorted(present):
            if kind.__dictoffset__:
                self._watch(name, partial(own.get, name, _ABSENT))
            elif name in getattr(kind, "__slots__", ()):
                self._watch(name, partial(getattr, owner, name, _ABSENT))
            for space in shared:
                if name in space:
                    self._watch(name, partial(space.get, name))


def _alike(now: Any, seen: Any) -> bool:
    if type(seen) is _Held:
        return type(now) is Tensor and now._handle == seen.handle and now._device is seen.device
    if type(now) is not type(seen) or not isinstance(now, _VALUES):
        return False
    # Equality would confuse 0.0 with -0.0, and never find a NaN again.
    return now == seen if isinstance(now, str | bytes | int) else repr(now) == repr(seen)


def _is_layer(kind: type) -> bool:
    nn = sys.modules.get("fartensor.nn")
    return nn is not None and issubclass(kind, nn.Module)


def _is_library(x: Any) -> bool:
    """Whether only a library sets its attributes. Those of a namespace are the user's."""
    kind = type(x)
    if issubclass(kind, ModuleType):
        return _top_package(x.__name__) in _LIBRARIES
    if kind.__name__ in ("SimpleNamespace", "Namespace"):
        return False
    return _top_package((x if issubclass(kind, type) else kind).__module__) in _LIBRARIES


def _top_package(module: object) -> str:
    return str(module).partition(".")[0]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _item(items: list[object], at: int) -> object:
    return items[at] if at < len(items) else _ABSENT


def _state(generator: Any) -> str:
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    return repr(generator.getstate() if hasattr(generator, "getstate") else generator.get_state())
