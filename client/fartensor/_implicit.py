"""The warning that a library has downloaded a large tensor, which nothing in the code shows."""

import os
import sys
import sysconfig
import warnings
from types import FrameType
from weakref import WeakSet

from fartensor._session import Session
from fartensor._tensor import Tensor
from fartensor_protos.limits import MIB
from fartensor_protos.sizes import format_size

WARN_FROM_BYTES = 64 * MIB

_PACKAGE = os.path.dirname(__file__) + os.sep
_INSTALLED = frozenset({"site-packages", "dist-packages"})

_warned: WeakSet[Session] = WeakSet()


def note_download(x: Tensor) -> None:
    """Warn, once for each session, at the user's line that led here."""
    if x.nbytes < WARN_FROM_BYTES or not x._handle or x.device.session in _warned:
        return
    warnings.warn(
        f"a tensor of {format_size(x.nbytes)} is being downloaded to make a local array of it; "
        "slice or reduce it on the server first, or pass t.numpy() to show that this is meant",
        stacklevel=_levels_to_user(),
    )
    _warned.add(x.device.session)


def _levels_to_user() -> int:
    """If all the code is installed, the user's is taken to be the first outside this package."""
    files = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    outside = [
        (level, file) for level, file in enumerate(files, 1) if not file.startswith(_PACKAGE)
    ]
    standard = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
    for level, file in outside:
        if not file.startswith(standard) and _INSTALLED.isdisjoint(file.split(os.sep)):
            return level
    return outside[0][0] if outside else 1
