"""Allocations, and the arena through which a session makes them on one device."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from fartensor_protos.errors import DeviceError, Error, OutOfMemoryError, quote
from fartensor_protos.limits import KIB
from fartensor_protos.spec import Spec
from fartensor_server.memory.accounts import Account
from fartensor_server.memory.devices import Device

# For a small op, allocating, freeing and accounting cost more than the kernel does.
_MAX_SPARE_BYTES = 512 * KIB
_MAX_SPARE_TOTAL = 2048 * KIB
_SPARE_OVERHEAD = 4 * KIB  # So that their number is bounded too.

# A download lets go of its buffer outside its session's lock.
_owners_lock = threading.Lock()


class Buffer:
    """One allocation, charged to one account from before it is made until its last owner goes."""

    __slots__ = ("_backend", "account", "array", "nbytes", "owners", "published")

    def __init__(self, arena: "Arena", array: Any, nbytes: int) -> None:
        self._backend = arena.backend
        self.account = arena.account
        self.published = False
        """It has been handed out of its session, so others may have it, each on its own stream."""
        self.array = array
        self.nbytes = nbytes
        self.owners = 1
        """With more than one, nobody may write to it."""

    def share(self) -> "Buffer":
        with _owners_lock:
            self.owners += 1
        return self

    def publish(self) -> None:
        """Charge it to its session's user instead, since it may now outlive the session."""
        if not self.published:
            self.published = True
            self.account = self.account.hand_up(self.nbytes)

    def release(self) -> None:
        with _owners_lock:
            self.owners -= 1
            if self.owners:
                return
        self._backend.free(self.array)
        del self.array
        self.account.refund(self.nbytes)


class Arena:
    """A session's memory, and its stream, on one device.

    It keeps a few small buffers that were freed, for the next results of the same spec. The
    executor drains them before it returns, so nobody ever sees them in an account.
    """

    def __init__(self, device: Device, user: str) -> None:
        self.device = device
        self.backend = device.backend
        self.stream = device.take_stream()
        self.account = Account("the session", parent=device.account_of(user))
        self._spares: defaultdict[Spec, list[Buffer]] = defaultdict(list)
        self._spare_bytes = 0

    def allocate(self, spec: Spec) -> Buffer:
        """A buffer with any contents."""
        if spares := self._spares.get(spec):
            buffer = spares.pop()
            self._spare_bytes -= buffer.nbytes + _SPARE_OVERHEAD
            return buffer
        return self._make(spec, self.backend.allocate, spec)

    def zeros(self, spec: Spec) -> Buffer:
        return self._make(spec, self.backend.zeros, spec)

    def duplicate(self, spec: Spec, array: Any) -> Buffer:
        return self._make(spec, self.backend.duplicate, array)

    def release(self, spec: Spec, buffer: Buffer) -> None:
        """Give up one owner's share of a buffer that holds `spec`."""
        if buffer.published:
            # Its memory may go back to another stream, which would not wait for this one.
            with suppress(Error):
                self.stream.synchronize()
            buffer.release()
        elif (
            buffer.nbytes <= _MAX_SPARE_BYTES
            and buffer.owners == 1
            and self._spare_bytes < _MAX_SPARE_TOTAL
        ):
            self._spare_bytes += buffer.nbytes + _SPARE_OVERHEAD
            self._spares[spec].append(buffer)
        else:
            buffer.release()

    def drain(self) -> None:
        for spares in self._spares.values():
            for buffer in spares:
                buffer.release()
        self._spares.clear()
        self._spare_bytes = 0

    def charge(self, nbytes: int) -> None:
        """Charge the account, which the caller must refund."""
        try:
            self.account.charge(nbytes)
        except OutOfMemoryError:
            self.drain()
            if self.account.could_hold(nbytes):
                if not self.device.account.has_room(nbytes):
                    self.device.caches.drop_all()
                self.device.reclaim(self.account, nbytes)
            self.account.charge(nbytes)

    def _make(self, spec: Spec, make: Callable[[Any], Any], like: Any) -> Buffer:
        nbytes = spec.nbytes
        self.charge(nbytes)
        try:
            try:
                return Buffer(self, make(like), nbytes)
            except MemoryError:
                self.drain()
                self.device.caches.drop_all()
                self.device.reclaim(self.account, None)
                return Buffer(self, make(like), nbytes)
        except BaseException:
            self.account.refund(nbytes)
            raise


class Arenas(dict[str, Arena]):
    """A session's arenas, each made on first use. Backends are used only in its `with` block."""

    def __init__(self, devices: Sequence[Device], user: str, cancelled: Callable[[], bool]) -> None:
        self.devices = {device.name: device for device in devices}
        self._user = user
        self._cancelled = cancelled

    def __missing__(self, name: str) -> Arena:
        if name not in self.devices:
            there = ", ".join(self.devices)
            raise DeviceError(f"there is no device {quote(name)}; there is {there}")
        arena = self[name] = Arena(self.devices[name], self._user)
        arena.stream.watch(self._cancelled)
        arena.stream.activate()
        return arena

    def __enter__(self) -> None:
        for arena in self.values():
            arena.stream.activate()

    def __exit__(self, *exception: object) -> None:
        for arena in self.values():
            arena.drain()
            arena.stream.launch()

    def close(self) -> None:
        """Give back the streams, on which no work may be left."""
        while self:
            _, arena = self.popitem()
            arena.device.return_stream(arena.stream)
