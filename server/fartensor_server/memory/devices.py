"""The server's devices: each a backend, and the account that holds it to its limit."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fartensor_backends import registry
from fartensor_backends.interface import Backend, Options, Stream
from fartensor_protos import ops
from fartensor_protos.errors import DeviceError, quote
from fartensor_protos.sizes import format_size
from fartensor_server.memory.accounts import Account
from fartensor_server.memory.caches import Caches

# The rest is for the interpreter, messages in flight, and what libraries allocate unseen.
DEFAULT_MEMORY_SHARE = 0.8

_CACHE_SHARE = 16
_TRIM_BYTES = 4 << 20
_TRIM_CHECKS = 30

# A backend's `zeros`, `transfer` and `view` serve these, so every device has them.
_UNIVERSAL_OPS = frozenset({"zeros", ops.TRANSFER, *ops.VIEWS})

_log = logging.getLogger(__name__)


class Device:
    """A backend with its memory limit."""

    def __init__(self, backend: Backend[Any], limit: int | None = None) -> None:
        self.name, self.backend = backend.device, backend
        self.limit = _limit_for(backend, limit)
        self.account = Account(self.name, self.limit or None)
        self.caches = Caches(self.account, self.limit // _CACHE_SHARE)
        self.ops = _UNIVERSAL_OPS.union(backend.ops)
        self.dtypes = frozenset(backend.dtypes)
        self.fault: str | None = None
        """Why it is dead, as of the last `probe`."""
        self.reclaim: Callable[[Account, int | None], None] = lambda account, nbytes: None
        """Drops what can be loaded again, until the account has room for the bytes; None is all."""
        self._users: dict[str, Account] = {}
        self._idle_streams: list[Stream] = []
        self._freed_at_trim = self._freed_at_check = self._checks = self._quiet = 0

    def account_of(self, user: str) -> Account:
        if user not in self._users:
            self._users.setdefault(user, Account(f"{user} on {self.name}", parent=self.account))
        return self._users[user]

    def take_stream(self) -> Stream:
        """A stream that nobody is using. A backend may keep freed memory for each, so few exist."""
        try:
            return self._idle_streams.pop()
        except IndexError:
            return self.backend.open_stream()

    def return_stream(self, stream: Stream) -> None:
        self._idle_streams.append(stream)

    def probe(self) -> None:
        if self.fault is not None:
            return
        if self.backend.remote:
            self.limit = _limit_for(self.backend, None)
            self.account.limit = self.limit or None
        try:
            reason = self.backend.fault()
        except Exception:
            _log.exception("%s could not be probed", self.name)
            reason = "its probe raised an error"
        if reason:
            self.fault = f"{self.name} has failed ({reason}), and the server must be restarted"
            _log.error("%s", self.fault)

    def tidy(self) -> None:
        """Called every second: give back what has been freed, unless it is still being reused."""
        freed, self._checks = self.account.freed, self._checks + 1
        self._quiet = self._quiet + 1 if freed == self._freed_at_check else 0
        self._freed_at_check = freed
        if self._quiet or self._checks >= _TRIM_CHECKS:
            self.trim_if_worthwhile()

    def trim_if_worthwhile(self) -> None:
        """A trim holds up everyone's allocations, and on a GPU waits for everyone's kernels."""
        freed = self.account.freed - self._freed_at_trim
        if freed < _TRIM_BYTES or self._quiet < self.backend.trim_after:
            return
        self._freed_at_trim, self._checks = self.account.freed, 0
        try:
            self.backend.trim()
        except Exception:
            _log.exception("%s could not give memory back", self.name)


def _limit_for(backend: Backend[Any], limit: int | None) -> int:
    if limit is not None and not backend.remote:
        return limit
    return min(int(backend.memory * DEFAULT_MEMORY_SHARE), backend.memory - backend.reserved)


@dataclass(frozen=True)
class Devices:
    """All of a server's devices. The first is the default."""

    present: list[Device]
    missing: dict[str, str] = field(default_factory=dict)
    """Why each other backend has no device."""

    @property
    def default(self) -> Device:
        return self.present[0]

    def named(self, name: object) -> Device:
        """The device that a user means: `cuda` is `cuda:0`, and None is the default."""
        for device in self.present:
            if name is None or device.name in (name, f"{name}:0"):
                return device
        reason = self.missing.get(str(name).partition(":")[0])
        raise DeviceError(
            f"there is no device {quote(name)}; there is {', '.join(x.name for x in self.present)}"
            + (f" ({reason})" if reason else "")
        )

    @property
    def fault(self) -> str | None:
        return next((device.fault for device in self.present if device.fault), None)


def open_devices(
    options: Options, limit: int | None, only: Collection[str], required: Collection[str]
) -> Devices:
    """Open the backends, and log what was found. Raises `OSError` if that will not do."""
    known = registry.installed()
    for name in (*only, *required):
        if name not in known:
            raise OSError(f"there is no backend {name!r}; installed: {', '.join(known) or 'none'}")
    backends, missing = registry.open_backends(options, only, partial(_limit_for, limit=limit))
    for name in required if backends else only or known:
        if name in missing:
            raise OSError(f"{name} is required, but has no device: {missing[name]}")
    if not backends:
        raise OSError("no backend is installed; install fartensor with pip")
    for name, reason in missing.items():
        if not only or name in only:
            _log.info("no %s device: %s", name, reason)
    devices = [Device(backend, limit) for backend in backends]
    for device in devices:
        _log.info("%s: %s, %s", device.name, device.backend.description, format_size(device.limit))
        if device.limit > (room := device.backend.memory - device.backend.reserved):
            _log.warning("--memory is more than the %s that %s has", format_size(room), device.name)
    return Devices(devices, missing)
