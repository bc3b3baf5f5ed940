"""Prints `api.md`, from the public names, signatures and docstrings. `make docs` runs it."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from types import GetSetDescriptorType, ModuleType
from typing import Any

import fartensor as ft

MODULES = [
    "",
    "linalg",
    "fft",
    "random",
    "nn",
    "nn.functional",
    "nn.init",
    "optim",
    "lib.stride_tricks",
    "testing",
]
HANDED_OUT = [ft.Device, ft.NpzFile, ft.Profile, ft.Session, ft.Store, ft.Tensor]
"""Classes that a user does not call."""

INTRODUCTION = """\
# API reference

`make docs` generates this page from the source. It has each name's parameters and first sentence;
`help()` has the types and the rest. An operand may be a tensor, an array, a list or a number. The
`**options` of an elementwise function are NumPy's, and `accumulate`."""
_ATTRIBUTES = property | cached_property | GetSetDescriptorType


def page() -> str:
    modules = [import_module(f"fartensor.{name}".rstrip(".")) for name in MODULES]
    links = [f"[`{_title(module)}`](#{_title(module).replace('.', '')})" for module in modules]
    parts = [INTRODUCTION, _wrapped(", ".join(links))]
    for module in modules:
        parts += _section(module)
    return "\n\n".join(filter(None, parts))


def _title(module: ModuleType) -> str:
    return module.__name__.replace("fartensor", "ft")


def _section(module: ModuleType) -> Iterator[str]:
    named = {name: getattr(module, name) for name in module.__all__ if not name.startswith("_")}
    named = {name: x for name, x in named.items() if not inspect.ismodule(x)}
    classes = [x for x in named.values() if inspect.isclass(x) and _is_ours(x)]
    with_members = {kind: members for kind in classes if (members := _members(kind))}

    yield f"## `{_title(module)}`"
    if borrowed := [f"`{name}`" for name, x in named.items() if not _is_ours(x)]:
        yield _wrapped(f"As in NumPy: {', '.join(borrowed)}.")
    listed = {
        name: x
        for name, x in named.items()
        if _is_ours(x) and not (inspect.isclass(x) and x in with_members)
    }
    yield _entries(listed, bound=False)
    for kind, members in with_members.items():
        yield f"### `{kind.__name__}`"
        call = "" if kind in HANDED_OUT else f"`{kind.__name__}{_parameters(kind, bound=False)}`: "
        yield _wrapped(call + _summary(kind))
        yield _entries(members, bound=True)


def _is_ours(x: Any) -> bool:
    source = inspect.unwrap(x) if callable(x) else x
    return str(getattr(source, "__module__", "")).startswith("fartensor")


def _members(kind: type) -> dict[str, Any]:
    """The documented members, less those that a public base has already shown."""
    shown = {ft.nn.Module, ft.optim.Optimizer} - {kind}
    bases = [base for base in kind.__mro__ if _is_ours(base) and base not in shown]
    names = {name for base in bases for name in vars(base) if not name.startswith("_")}
    names -= {name for base in shown if issubclass(kind, base) for name in vars(base)}
    members = {name: getattr(kind, name) for name in sorted(names)}
    return {
        name: x
        for name, x in members.items()
        if (inspect.isroutine(x) or isinstance(x, _ATTRIBUTES)) and x.__doc__
    }


def _entries(named: dict[str, Any], *, bound: bool) -> str:
    """A line for each object, under its own name if that is one of those that it goes by."""
    names_of: dict[int, list[str]] = {}
    for name, x in named.items():
        names_of.setdefault(id(inspect.unwrap(x) if callable(x) else x), []).append(name)
    lines = {}
    for names in names_of.values():
        name = min(
            names,
            key=lambda name: (
                hasattr(getattr(named[name], "on_server", named[name]), "__wrapped__"),
                getattr(named[name], "__name__", None) != name,
            ),
        )
        x = named[name]
        others = "".join(f" Also `{other}`." for other in names if other != name)
        lines[name] = f"- `{name}{_parameters(x, bound=bound)}`: {_summary(x)}{others}"
    return "\n".join(_wrapped(lines[name], "  ") for name in sorted(lines))


def _parameters(x: Any, *, bound: bool) -> str:
    x = getattr(x, "on_server", x)
    if not (inspect.isroutine(x) or inspect.isclass(x)) or isinstance(x, cached_property):
        return ""
    if inspect.isclass(x) and issubclass(x, Exception):
        return ""
    given = inspect.signature(x).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in given]
    text = str(inspect.Signature(bare[bound and not inspect.ismethod(x) :]))
    return re.sub(r"<class '(?:\w+\.)*(\w+)'>", r"\1", text)


def _summary(x: Any) -> str:
    if inspect.isclass(x) and (x.__doc__ or "").startswith(f"{x.__name__}("):
        return "A named tuple."  # It has only the docstring that Python makes up.
    paragraph = " ".join((inspect.getdoc(x) or "").partition("\n\n")[0].split())
    return re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0]


def _wrapped(text: str, indent: str = "") -> str:
    # A line that began with one of these would start a list or a quotation.
    glued = re.sub(r" (?=[-+*>] )", "\N{NO-BREAK SPACE}", text)
    lines = textwrap.fill(
        glued, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return lines.replace("\N{NO-BREAK SPACE}", " ")


if __name__ == "__main__":
    print(page())
