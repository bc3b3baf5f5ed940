"""Gives a program's own modules fartensor when they import NumPy.

`sys.modules` is left alone, so libraries, `pickle` and compiled code still find NumPy there.
"""

import builtins
import os
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from types import ModuleType
from typing import Any

from fartensor._interop.own_code import OwnCode
from fartensor._interop.stand_ins import for_numpy


class _Importer:
    """Takes the place of `__import__`."""

    def __init__(self, inner: Callable[..., ModuleType]) -> None:
        self.inner = inner
        self.own: OwnCode | None = None

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        try:
            module = self.inner(name, globals, locals, fromlist, level)
        except BaseException as error:
            # A bare `raise` does not put this frame back, so the traceback is as Python's own.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        package, *path = name.split(".")
        if level or package != "numpy" or not (self.own and self.own.includes(globals or {})):
            return module
        found = reduce(lambda x, part: getattr(x, part, x), path if fromlist else (), for_numpy())
        return found if isinstance(found, ModuleType) else module


_importer: _Importer | None = None


def redirect(folder: str | None) -> None:
    """Begin, for the program in `folder`; or with None, stop."""
    global _importer
    # It is never taken out, since another's `__import__` may have been put around it.
    if _importer is None:
        builtins.__import__ = _importer = _Importer(builtins.__import__)
    _importer.own = None if folder is None else OwnCode(folder)


def load_ipython_extension(shell: object) -> None:
    """`%load_ext fartensor`: from now on, cells that import NumPy get fartensor."""
    redirect(os.getcwd())


def unload_ipython_extension(shell: object) -> None:
    """`%unload_ext fartensor`: from now on, they get NumPy again."""
    redirect(None)
