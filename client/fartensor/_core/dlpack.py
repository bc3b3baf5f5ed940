"""NumPy arrays to and from DLPack capsules, bfloat16 included.

NumPy 2.4 refuses that dtype in both directions. So it is shown the same bits as uint16, and the
type's code is changed in the capsule, which belongs to whoever asked for it.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.dtypes import bfloat16, is_bfloat16

CPU = 1
_UINT, _BFLOAT = 1, 4
_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Head(ctypes.Structure):
    """The start of dlpack.h's `DLTensor`, which is also the start of a `DLManagedTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _VersionedHead(ctypes.Structure):
    """The start of a `DLManagedTensorVersioned`."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Head),
    )


class _Relabelled:
    """An exporter whose bfloat16 goes by the name of uint16."""

    def __init__(self, source: Any) -> None:
        self._source, self.was_bfloat16 = source, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        self.was_bfloat16 = _relabel(capsule, _BFLOAT, _UINT)
        return capsule


def to_capsule(array: NDArray[Any], max_version: tuple[int, int] | None) -> Any:
    bits = array.view(np.uint16) if is_bfloat16(array.dtype) else array
    capsule = bits.__dlpack__(max_version=max_version) if _HAS_VERSIONS else bits.__dlpack__()
    if bits is not array:
        _relabel(capsule, _UINT, _BFLOAT)
    return capsule


def to_array(source: Any) -> NDArray[Any]:
    """The values of any library's array, in this machine's main memory."""
    exporter, on_host = _Relabelled(source), source.__dlpack_device__()[0] == CPU
    array = np.from_dlpack(exporter) if on_host else np.from_dlpack(exporter, device="cpu")
    return array.view(bfloat16()) if exporter.was_bfloat16 else array


def _relabel(capsule: object, old: int, new: int) -> bool:
    """If the capsule holds 16-bit elements with the code `old`, give them the code `new`."""
    name = _name_of(capsule)
    address = _pointer_in(capsule, name)
    if name == b"dltensor":
        head = _Head.from_address(address)
    elif name == b"dltensor_versioned" and _VersionedHead.from_address(address).version[0] == 1:
        head = _VersionedHead.from_address(address).tensor
    else:
        return False
    if (head.code, head.bits) != (old, 16):
        return False
    head.code = new
    return True
