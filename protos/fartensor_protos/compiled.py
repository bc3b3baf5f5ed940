"""Finds the project's compiled modules. Each only does quickly what Python code does too."""

import os
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def load(name: str) -> Any:
    """The module; or None if it was not built, or if `FARTENSOR_COMPILED` is 0."""
    if os.environ.get("FARTENSOR_COMPILED") == "0":
        return None
    if find_spec(name) is None:
        _say_so()
        return None
    return import_module(name)


@cache
def _say_so() -> None:
    warnings.warn(
        "fartensor was installed without its compiled parts, so small ops are many times slower. "
        "Install a C compiler and then fartensor again, or set FARTENSOR_COMPILED=0.",
        RuntimeWarning,
        stacklevel=1,
    )
