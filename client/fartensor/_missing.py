"""What happens when code asks this namespace for a name of NumPy's that it lacks."""

from importlib import import_module
from typing import Any

import numpy as np

# These work on tensors, or have nothing to do with them.
_BORROWED = ("exceptions", "testing", "typing")


def explain(name: str) -> Any:
    if name in _BORROWED:
        return import_module(f"numpy.{name}")
    hint = f"; call numpy.{name} on t.numpy()" if name in np.__all__ else ""
    raise AttributeError(f"module 'fartensor' has no attribute {name!r}{hint}")
