"""Finds the project's compiled modules. Each only does quickly what Python code does too."""

import os
import warnings
from importlib import import_module
from typing import Any

_VARIABLE = "FARTENSOR_COMPILED"
_failed = False


def load(name: str) -> Any:
    """The module; or None if `FARTENSOR_COMPILED` is 0, or once any module has failed to load."""
    global _failed
    if _failed or os.environ.get(_VARIABLE) == "0":
        return None
    try:
        return import_module(name)
    # Cython raises the last two if a module was built against another version of one that it uses.
    except (ImportError, TypeError, ValueError) as error:
        _failed = True
        warnings.warn(
            f"fartensor cannot load its compiled parts ({error}), so small ops are many times "
            f"slower. Install a C compiler and then fartensor again, or set {_VARIABLE}=0.",
            RuntimeWarning,
            stacklevel=1,
        )
        return None


def variables_for_child() -> dict[str, str]:
    """What keeps a process that this one starts from repeating its warning."""
    return {_VARIABLE: "0"} if _failed else {}
