"""What happens when code asks this namespace for a name of NumPy's that it lacks."""

from importlib import import_module
from typing import Any

import numpy as np

# These load only when they are asked for. NumPy's have nothing to do with arrays' values.
_MODULES = {"exceptions": "numpy", "typing": "numpy", "testing": "fartensor"}


def explain(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{_MODULES[name]}.{name}")
    hint = f"; call numpy.{name} on t.numpy()" if name in np.__all__ else ""
    raise AttributeError(f"module 'fartensor' has no attribute {name!r}{hint}")
