"""The names that this namespace does not list."""

from importlib import import_module
from typing import Any

import numpy as np

_LATE_MODULES = ("polynomial", "testing")
_IPYTHON_HOOKS = ("load_ipython_extension", "unload_ipython_extension")


def find(name: str) -> Any:
    """Ours that load when they are asked for, or else NumPy's own, which may fall back."""
    if name in _LATE_MODULES:
        return import_module(f"fartensor.{name}")
    if name in _IPYTHON_HOOKS:
        return getattr(import_module("fartensor._interop.redirection"), name)
    if name in np.__all__:
        return getattr(np, name)
    raise AttributeError(f"module 'fartensor' has no attribute {name!r}")
