"""What compiled code needs of NumPy's binary interface: its inner loops, and an array's data."""

import ctypes
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fartensor_protos.dtypes import DType

DATA_OFFSET = object.__basicsize__
"""Where an array object has the address of its data."""

# NumPy changes the name whenever it changes the layout.
_CAPSULE = b"numpy_1.24_ufunc_call_info"

_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _CallInfo(ctypes.Structure):
    _fields_ = (
        ("function", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("auxdata", ctypes.c_void_p),
        ("needs_gil", ctypes.c_bool),
    )


class Loop(NamedTuple):
    """The addresses for `function(context, pointers, &length, strides, auxdata)`."""

    function: int
    context: int
    auxdata: int
    owner: object
    """They are good for as long as this lives."""


def is_as_expected() -> bool:
    probe = np.empty(1)
    found = ctypes.c_void_p.from_address(id(probe) + DATA_OFFSET).value
    return ctypes.sizeof(ctypes.c_void_p) == 8 and found == probe.ctypes.data


@cache
def loop_of(ufunc: Any, dtypes: tuple[DType, ...]) -> Loop | None:
    """The loop for exactly these operands and result, if there is one that needs no GIL."""
    try:
        # NumPy documents these as the way to its inner loops, and marks them as unstable.
        resolved, capsule = ufunc._resolve_dtypes_and_context(dtypes)  # noqa: SLF001
        ufunc._get_strided_loop(capsule)  # noqa: SLF001
        info = _CallInfo.from_address(_open_capsule(capsule, _CAPSULE))
    except (AttributeError, TypeError, ValueError):
        return None
    if resolved != dtypes or info.needs_gil:
        return None
    return Loop(info.function, info.context, info.auxdata or 0, capsule)
