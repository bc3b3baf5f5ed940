"""Allocations, and the arena through which a session makes them on one device."""

import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from fartensor_protos.errors import OutOfMemoryError
from fartensor_protos.limits import KIB
from fartensor_protos.spec import Spec
from fartensor_server.accounts import Account
from fartensor_server.devices import Device

# For a small op, allocating, freeing and accounting cost more than the kernel does.
_MAX_SPARES = 32
_MAX_SPARE_BYTES = 64 * KIB

# A download lets go of its buffer outside its session's lock.
_owners_lock = threading.Lock()


class Buffer:
    """One allocation, charged to one account from before it is made until its last owner goes."""

    __slots__ = ("_arena", "array", "nbytes", "owners")

    def __init__(self, arena: "Arena", array: Any, nbytes: int) -> None:
        self._arena = arena
        self.array = array
        self.nbytes = nbytes
        self.owners = 1
        """With more than one, nobody may write to it."""

    def share(self) -> "Buffer":
        with _owners_lock:
            self.owners += 1
        return self

    def release(self) -> None:
        with _owners_lock:
            self.owners -= 1
            if self.owners:
                return
        self._arena.backend.free(self.array)
        del self.array
        self._arena.account.refund(self.nbytes)


class Arena:
    """A session's memory, and its stream, on one device.

    It keeps a few small buffers that were freed, for the next results of the same spec. The
    executor drains them before it returns, so nobody ever sees them in an account.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self.backend = device.backend
        self.stream = device.backend.open_stream()
        self.account = Account("the session", parent=device.account)
        self._spares: defaultdict[Spec, list[Buffer]] = defaultdict(list)
        self._spare_count = 0

    def allocate(self, spec: Spec) -> Buffer:
        """A buffer with any contents."""
        if spares := self._spares.get(spec):
            self._spare_count -= 1
            return spares.pop()
        return self._make(spec, self.backend.allocate, spec)

    def zeros(self, spec: Spec) -> Buffer:
        return self._make(spec, self.backend.zeros, spec)

    def duplicate(self, spec: Spec, array: Any) -> Buffer:
        return self._make(spec, self.backend.duplicate, array)

    def release(self, spec: Spec, buffer: Buffer) -> None:
        """Give up one owner's share of a buffer that holds `spec`."""
        small = buffer.nbytes <= _MAX_SPARE_BYTES
        if small and buffer.owners == 1 and self._spare_count < _MAX_SPARES:
            self._spare_count += 1
            self._spares[spec].append(buffer)
        else:
            buffer.release()

    def drain(self) -> None:
        for spares in self._spares.values():
            for buffer in spares:
                buffer.release()
        self._spares.clear()
        self._spare_count = 0

    def charge(self, nbytes: int) -> None:
        """Charge the account, which the caller must refund."""
        try:
            self.account.charge(nbytes)
        except OutOfMemoryError:
            self.drain()
            self.account.charge(nbytes)

    def _make(self, spec: Spec, make: Callable[[Any], Any], like: Any) -> Buffer:
        nbytes = spec.nbytes
        self.charge(nbytes)
        try:
            try:
                return Buffer(self, make(like), nbytes)
            except MemoryError:
                if not self._spare_count:
                    raise
                self.drain()
                return Buffer(self, make(like), nbytes)
        except BaseException:
            self.account.refund(nbytes)
            raise
