"""Marks the errors that say only that no server can do what NumPy could."""

from typing import TypeVar

from fartensor_protos.errors import Error

_Error = TypeVar("_Error", bound=Error)


def left_to_numpy(error: _Error) -> _Error:
    """A public function of the client that meets this error calls NumPy's function instead."""
    vars(error)["left_to_numpy"] = True
    return error


def is_left_to_numpy(error: Exception) -> bool:
    return "left_to_numpy" in vars(error)
