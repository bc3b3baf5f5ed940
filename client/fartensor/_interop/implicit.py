"""The warning that a library has downloaded a large tensor, which nothing in the code shows."""

import warnings
from types import FrameType
from weakref import WeakSet

from fartensor._core.session import Session
from fartensor._core.tensor import Tensor, handle_of
from fartensor._link import sites
from fartensor_protos.limits import MIB
from fartensor_protos.sizes import format_size

WARN_FROM_BYTES = 64 * MIB

_warned: WeakSet[Session] = WeakSet()


def note_download(x: Tensor) -> None:
    """Warn, once for each session, at the user's line that led here."""
    if x.nbytes < WARN_FROM_BYTES or not handle_of(x) or x.device.session in _warned:
        return
    warnings.warn(
        f"a tensor of {format_size(x.nbytes)} is being downloaded to make a local array of it; "
        "slice or reduce it on the server first, or pass t.numpy() to show that this is meant",
        stacklevel=sites.users_frame()[0],
    )
    _warned.add(x.device.session)


def is_for_pandas(caller: FrameType) -> bool:
    """pandas copies an array that it is given, but keeps as its own one that it has asked for."""
    return str(caller.f_globals.get("__name__")).startswith("pandas.")
