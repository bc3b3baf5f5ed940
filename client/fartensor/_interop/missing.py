"""The names of NumPy's that this namespace does not list."""

from importlib import import_module
from typing import Any

import numpy as np


def find(name: str) -> Any:
    """NumPy's own object, loaded when it is asked for. A function of it may fall back."""
    if name == "testing":
        return import_module("fartensor.testing")
    if name in np.__all__:
        return getattr(np, name)
    raise AttributeError(f"module 'fartensor' has no attribute {name!r}")
