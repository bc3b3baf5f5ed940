"""Marks the public functions and methods, so that an error can name the one that was called."""

from types import FunctionType, ModuleType

from fartensor._link.sites import is_known, known_as

_PREFIXES = {"linalg": "linalg.", "fft": "fft.", "random": "random.", "TensorList": "TensorList."}
# Errors from these are the connection's or the store's, or are named by what `forward` calls.
_UNMARKED = frozenset({"Session", "Store", "forward", "find_subject"})


def mark_public(namespace: ModuleType, prefix: str = "") -> None:
    """All that is in its `__all__`, and in that of its modules, unless it is marked already."""
    members = {name: vars(namespace).get(name) for name in namespace.__all__}
    for name, member in members.items():
        _mark(member, prefix + name)
    for name, member in members.items():
        if isinstance(member, ModuleType):
            mark_public(member, _PREFIXES.get(name, ""))
        elif isinstance(member, type) and name not in _UNMARKED:
            _mark_methods(member, prefix + member.__name__, _PREFIXES.get(name, prefix))


def _mark_methods(kind: type, constructor: str, prefix: str) -> None:
    for name in ("__init__", "__new__"):
        _mark(vars(kind).get(name), constructor)
    for base in kind.__mro__:
        for name, member in vars(base).items():
            if not (name.startswith("_") or name in _UNMARKED):
                _mark(member.fset if isinstance(member, property) else member, prefix + name)


def _mark(member: object, name: str) -> None:
    function = getattr(member, "__func__", member)
    if (
        isinstance(function, FunctionType)
        and function.__module__.partition(".")[0] == "fartensor"
        and not is_known(function)
    ):
        known_as(name)(function)
