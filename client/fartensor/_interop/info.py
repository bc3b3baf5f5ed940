"""What the Array API standard lets a library ask of this namespace."""

from typing import Any

from fartensor._core import connections
from fartensor._core.session import Device
from fartensor._numpy.creation import DeviceLike
from fartensor._numpy.datatypes import isdtype
from fartensor_protos.dtypes import (
    COMPLEX128,
    DTYPES,
    FLOAT16,
    FLOAT64,
    INT64,
    NUMPY_DTYPES,
    DType,
    narrowed,
)
from fartensor_protos.limits import MAX_RANK

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class Info:
    """The devices and dtypes of the current session."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Device:
        return connections.resolve_device(None)

    def devices(self) -> tuple[Device, ...]:
        return tuple(connections.current_session().devices())

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        offered = connections.resolve_device(device).dtypes
        kinds = ("real floating", "complex floating", "integral", "indexing")
        defaults = [narrowed(dtype, offered) for dtype in (FLOAT64, COMPLEX128, INT64, INT64)]
        return dict(zip(kinds, defaults, strict=True))

    def dtypes(self, *, device: DeviceLike = None, kind: Any = None) -> dict[str, DType]:
        """Those of the standard's dtypes that a device has. It names neither of the two halves."""
        offered = connections.resolve_device(device).dtypes & (NUMPY_DTYPES - {FLOAT16})
        return {
            name: dtype
            for name, dtype in DTYPES.items()
            if dtype in offered and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> Info:
    """The namespace's devices, dtypes and capabilities."""
    return Info()
