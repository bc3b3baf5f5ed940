"""Who owns what: a handle is a `View` of a `Storage`, which has a copy-on-write `Buffer`."""

import threading
from collections.abc import Callable
from typing import Any

from fartensor_protos.spec import Layout, Spec, contiguous, extent
from fartensor_server.accounts import Account
from fartensor_server.devices import Device
from fartensor_server.failures import Failure

# A download lets go of its buffer outside its session's lock.
_owners_lock = threading.Lock()


class Buffer:
    """One allocation, charged to one account from before it is made until its last owner goes."""

    __slots__ = ("_account", "_device", "_owners", "array", "nbytes")

    def __init__(
        self, device: Device, account: Account, nbytes: int, make: Callable[[Any], Any], like: Any
    ) -> None:
        """Charge `nbytes`, then get the array from `make(like)`, one of the backend's methods."""
        account.charge(nbytes)
        try:
            self.array = make(like)
        except BaseException:
            account.refund(nbytes)
            raise
        self.nbytes = nbytes
        self._device = device
        self._account = account
        self._owners = 1

    @property
    def shared(self) -> bool:
        return self._owners > 1

    def share(self) -> "Buffer":
        with _owners_lock:
            self._owners += 1
        return self

    def release(self) -> None:
        with _owners_lock:
            self._owners -= 1
            if self._owners:
                return
        self._device.backend.free(self.array)
        del self.array
        self._account.refund(self.nbytes)


class Storage:
    """A tensor's elements, as all its views see them. It belongs to one session.

    It has no buffer while the op that makes it waits its turn, or if that op failed.
    """

    __slots__ = ("_marked_at", "account", "buffer", "device", "failure", "handles", "pins", "spec")

    def __init__(self, spec: Spec, device: Device, account: Account) -> None:
        self.spec = spec
        self.device = device
        self.account = account
        self.buffer: Buffer | None = None
        self.handles = 0
        self.pins = 0
        """Uses by steps that have yet to run."""
        self.failure: Failure | None = None
        """Perhaps a cleared mark: ask `fault`."""
        self._marked_at = 0

    def allocate(self) -> Any:
        """Give the storage its buffer, with any contents, and return the array."""
        return self.hold(self.device.backend.allocate, self.spec)

    def hold(self, make: Callable[[Any], Any], like: Any) -> Any:
        """Replace the buffer, if any, with a new one from `make(like)`, and return the array."""
        buffer = Buffer(self.device, self.account, self.spec.nbytes, make, like)
        if self.buffer:
            self.buffer.release()
        self.buffer = buffer
        return buffer.array

    def unshare(self) -> None:
        """Make sure that a write will be seen through this storage alone."""
        if self.buffer and self.buffer.shared:
            self.hold(self.device.backend.duplicate, self.buffer.array)

    def drop_buffer(self) -> None:
        if self.buffer:
            self.buffer.release()
            self.buffer = None

    def fail(self, failure: Failure) -> None:
        """With a buffer, mark the storage until `failure` is next reported; without, for good."""
        self.failure = failure
        self._marked_at = failure.reports

    def fault(self) -> Failure | None:
        """The failure that any use of this storage shares."""
        if self.failure and self.buffer and self.failure.reports != self._marked_at:
            self.failure = None
        return self.failure

    def unpin(self) -> None:
        self.pins -= 1
        if not (self.handles or self.pins):
            self.drop_buffer()


class View:
    """Some of a storage's elements, with a shape."""

    __slots__ = ("layout", "spec", "storage")

    def __init__(self, storage: Storage, spec: Spec, layout: Layout | None = None) -> None:
        self.storage = storage
        self.spec = spec
        self.layout = layout
        """None if this is the storage just as it was allocated."""

    def derive(self, spec: Spec, layout: Layout) -> "View":
        """Another view of the same storage."""
        whole = spec == self.storage.spec and layout == contiguous(spec)
        return View(self.storage, spec, None if whole else layout)

    def array(self) -> Any:
        """The backend's array. It is good until the storage's buffer is replaced."""
        buffer = self.storage.buffer
        assert buffer is not None
        if self.layout is None:
            return buffer.array
        return self.storage.device.backend.view(buffer.array, self.spec, self.layout)

    @property
    def covers_storage(self) -> bool:
        return self.spec.nbytes == self.storage.spec.nbytes

    def collides(self, other: "View") -> bool:
        """Whether the two may hold one element at different indices.

        If they do, and either is written, the order in which the elements are visited matters.
        """
        if self.storage is not other.storage:
            return False
        if self.layout == other.layout and self.spec == other.spec:
            return False
        mine, theirs = self._extent(), other._extent()
        return max(mine.start, theirs.start) < min(mine.stop, theirs.stop)

    def _extent(self) -> range:
        return extent(self.spec, self.layout) if self.layout else range(self.spec.nbytes)
