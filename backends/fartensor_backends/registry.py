"""Finds the installed backends, and opens their devices."""

import logging
from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

from fartensor_backends.interface import INTERFACE, Backend, NoDeviceError, Options, Plugin
from fartensor_protos.dtypes import BOOL, DTYPES
from fartensor_protos.ops import OPS

GROUP = "fartensor.backends"

# The first device is the default: a GPU, else the CPU.
_FIRST = ("cuda", "cpu")
# Indexing, assignment and reshapes are made of these.
_REQUIRED_OPS = frozenset({"astype", "copy"})

_ATTRIBUTES = ("device", "description", "memory", "dtypes", "ops")

_log = logging.getLogger(__name__)


class Found(NamedTuple):
    backends: list[Backend[Any]]
    missing: dict[str, str]
    """Why each of the other backends has no device."""


def installed() -> dict[str, EntryPoint]:
    """The backends by name, in the order of their devices."""
    points = {point.name: point for point in entry_points(group=GROUP)}
    return {name: points[name] for name in (*_FIRST, *sorted(points)) if name in points}


def open_backends(
    options: Options, only: Collection[str], limit_for: Callable[[Backend[Any]], int]
) -> Found:
    """Open every backend, or `only` those named. One that is broken does not stop the others."""
    found = Found([], {})
    for name, point in installed().items():
        if only and name not in only:
            found.missing[name] = "--backends leaves it out"
            continue
        try:
            opened = _open(point, options, found.backends)
            for backend in opened:
                backend.set_limit(limit_for(backend))
            found.backends.extend(opened)
        except NoDeviceError as error:
            found.missing[name] = str(error)
        except Exception:
            _log.exception("the %s backend failed to start", name)
            found.missing[name] = "it failed to start; the server's log has the details"
    return found


def _open(
    point: EntryPoint, options: Options, earlier: Sequence[Backend[Any]]
) -> Sequence[Backend[Any]]:
    plugin = point.load()
    if not isinstance(plugin, Plugin):
        raise NoDeviceError(f"{point.value} is not a fartensor_backends.Plugin")
    if not 1 <= plugin.interface <= INTERFACE:
        raise NoDeviceError(
            f"it was written for backend interface {plugin.interface}, and this server has "
            f"{INTERFACE}; upgrade fartensor"
        )
    backends = list(plugin.open(options))
    if not backends:
        raise NoDeviceError("it found no device")
    for backend in backends:
        if unset := [name for name in _ATTRIBUTES if not hasattr(backend, name)]:
            raise NoDeviceError(f"it must have the attributes {', '.join(unset)}")
    names = [backend.device for backend in (*earlier, *backends)]
    for backend in backends:
        if unknown := sorted(set(backend.ops) - set(OPS)):
            like = get_close_matches(unknown[0], OPS, n=1, cutoff=0.4)
            hint = f"; is {like[0]!r} meant?" if like else ""
            raise NoDeviceError(f"there is no op {unknown[0]!r}{hint}")
        if names.count(backend.device) > 1:
            raise NoDeviceError(f"there is already a device named {backend.device}")
        if lacks := _REQUIRED_OPS - set(backend.ops):
            raise NoDeviceError(f"it must have the ops {' and '.join(sorted(lacks))}")
        if not {BOOL} <= set(backend.dtypes) <= set(DTYPES.values()):
            raise NoDeviceError("its dtypes must be values of DTYPES, and include bool")
    return backends
