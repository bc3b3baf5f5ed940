"""Lets einops take tensors. It knows only the array libraries that subclass its backend."""

import sys
from functools import cache
from typing import Any


@cache
def introduce_to_einops() -> type | None:
    """Do so, if it is installed. The cache keeps the class alive, for einops to find."""
    try:
        from einops._backends import NumpyBackend
    except ImportError:
        return None

    class FartensorBackend(NumpyBackend):  # type: ignore[misc]
        framework_name = "fartensor"

        def __init__(self) -> None:
            self.np: Any = sys.modules["fartensor"]

    return FartensorBackend
