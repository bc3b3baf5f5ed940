"""`errstate` and `seterr`, which set NumPy's own handling of floating-point errors.

No device notices such an error: a tensor gets the infinity or the NaN. So of NumPy's modes only
"ignore" is true of tensors, and no other is taken in silence.
"""

import warnings
from typing import Any

import numpy as np

from fartensor_protos.errors import UnsupportedError

__all__ = ["errstate", "seterr"]

_USERS_FRAME = 3


class _Earlier(str):
    """A mode that `seterr` found in force. Putting it back asks nothing new of tensors."""

    __slots__ = ()


class errstate(np.errstate):
    """A block, or a decorated function, in which NumPy's arrays ignore floating-point errors.

    Tensors always do. The modes "raise", "call", "print" and "log" are refused.
    """

    __slots__ = ()

    def __init__(self, *, call: Any = None, **modes: Any) -> None:
        if call is not None:
            raise _refusal("errstate", "call=")
        _check("errstate", modes)
        super().__init__(**modes)


def seterr(
    all: str | None = None,
    divide: str | None = None,
    over: str | None = None,
    under: str | None = None,
    invalid: str | None = None,
) -> dict[str, str]:
    """`errstate`, from now on. It gives the earlier modes, which `seterr(**earlier)` restores."""
    modes: Any = {"all": all, "divide": divide, "over": over, "under": under, "invalid": invalid}
    _check("seterr", modes)
    return {name: _Earlier(mode) for name, mode in np.seterr(**modes).items()}


def _check(function: str, modes: dict[str, Any]) -> None:
    asked = {mode: name for name, mode in modes.items() if type(mode) is not _Earlier}
    for mode in ("raise", "call", "print", "log"):
        if mode in asked:
            raise _refusal(function, f"{asked[mode]}={mode!r}")
    if "warn" in asked:
        warnings.warn(
            f"{function}: only NumPy's arrays will warn of floating-point errors; check a tensor "
            "with isfinite(t).all()",
            RuntimeWarning,
            _USERS_FRAME,
        )


def _refusal(function: str, option: str) -> UnsupportedError:
    return UnsupportedError(
        f"{option} cannot hold for tensors, since a device does not notice "
        "floating-point errors; check a result with isfinite(t).all(), or use "
        f"numpy.{function} for NumPy's arrays alone"
    )
