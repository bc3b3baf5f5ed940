"""A session, which is one ordered stream of work to one server, and its devices."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeAlias

from fartensor._core.stats import Stats
from fartensor._link import untold
from fartensor._link.link import Link
from fartensor_protos import errors
from fartensor_protos.dtypes import DType, DTypeSet
from fartensor_protos.sizes import format_size
from fartensor_protos.v1 import service_pb2 as pb

if TYPE_CHECKING:
    from fartensor._core.completed import Functions, Jobs, Store, listdir, open_mounted, submit

Promotion: TypeAlias = Literal["numpy", "compact"]

_CLOSING_SECONDS, _CANCELLING_SECONDS = 0.5, 1.0


class Session:
    """A connection to a server. Get one from `fartensor.connect`.

    A `with` block makes it the current session of its own thread. On exit the block waits for the
    work, raises any failure that has not been raised, restores the session before, and closes this
    one if the block's `connect` opened it.
    """

    store: Store
    functions: Functions
    jobs: Jobs
    if TYPE_CHECKING:
        submit = submit
        open = open_mounted
        listdir = listdir

    def __init__(
        self, link: Link, device: str | None = None, promotion: Promotion = "numpy"
    ) -> None:
        self._link, self._promotion = link, promotion
        self._released = False
        self._opened_for_block = True
        self._devices = {d.name: Device(self, d) for d in link.opened.devices}
        try:
            self._default_device = self._device(device or next(iter(self._devices)))
        except errors.DeviceError:
            self.close()
            raise

    @property
    def url(self) -> str:
        """The server's address."""
        return self._link.url

    @property
    def user(self) -> str:
        """Whose token it was opened with."""
        return self._link.opened.user

    @property
    def promotion(self) -> Promotion:
        """The rules for the dtype of arithmetic on two dtypes."""
        return self._promotion

    @property
    def closed(self) -> bool:
        """Whether the session was closed, or the server no longer has it."""
        return self._link.error is not None

    def devices(self) -> list[Device]:
        """The server's devices, with their names and memory. The first is its default."""
        return list(self._devices.values())

    def sync(self) -> None:
        """Wait until all work is done, and raise the earliest failure that was not yet raised."""
        self._link.ask(pb.Request(sync=pb.Request.Empty()))

    def cancel(self) -> None:
        """Drop all computation that is queued, as Ctrl-C in a wait does. Any thread may call it.

        Results that were not computed raise `CancelledError`, and writes that were not begun count
        as failed. Everything else stays as it is.
        """
        if not self.closed:
            self._link.cancel()

    def stats(self) -> Stats:
        """Wait until all work is done, and give the counters. It raises no op's failure."""
        counts = self._counts()
        return Stats(
            round_trips=self._link.round_trips,
            ops=counts.ops,
            kernels=counts.kernels,
            bytes_sent=self._link.bytes_sent,
            bytes_received=self._link.bytes_received,
            live_tensors=counts.live_tensors,
            live_bytes=counts.live_bytes,
            reconnects=self._link.reconnects,
        )

    def close(self) -> None:
        """Free every tensor of the session. A second call does nothing.

        Queued work gets half a second to finish, and is then dropped. Failures that were never
        raised are shown on standard error.
        """
        try:
            if not self.closed:
                self._show_untold(_CLOSING_SECONDS)
        finally:
            self._link.end(errors.HandleError("the session is closed, and its tensors are gone"))
            if not self._released:
                self._released = True
                self._link.close()

    def __enter__(self) -> Self:
        # One that has made tensors was not opened for the block, and they must outlive it.
        pins.stack.append((self, self._opened_for_block and not self._link.tape.handles))
        self._opened_for_block = False
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        _, opened_here = pins.stack.pop()
        try:
            if kind is None and not self.closed:
                untold.raise_first(self._link.ask(pb.Request(untold=pb.Request.Empty())))
        finally:
            if opened_here:
                self.close()

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"default device {self._default_device}"
        return f"<Session {self.url}, {state}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Session cannot be pickled or copied; call connect() where it is needed")

    def _device(self, name: str) -> Device:
        device = self._devices.get("cuda:0" if name == "cuda" else name)
        if device is None:
            backend = name.partition(":")[0]
            reason = self._link.opened.missing.get(backend)
            raise errors.DeviceError(
                f"{self.url} has no device {errors.quote(name)}; it has {', '.join(self._devices)}"
                + (f" (no {backend} device: {reason})" if reason else "")
            )
        return device

    def _counts(self) -> pb.Stats:
        return self._link.request(pb.Request(stats=pb.Request.Empty())).wait().stats

    def _at_exit(self) -> None:
        """A program that has ended well has its last ops run, as they would have been in NumPy."""
        if not self.closed:
            ended_well = not hasattr(sys, "last_value") and self._link.connected
            with suppress(KeyboardInterrupt):
                self._show_untold(None if ended_well else _CLOSING_SECONDS)

    def _show_untold(self, seconds: float | None) -> None:
        """Work that takes longer than `seconds` is cancelled, so as to hear of that before it."""
        with suppress(errors.Error):
            ticket = self._link.request(pb.Request(untold=pb.Request.Empty()))
            if seconds and not ticket.is_answered_within(seconds):
                if not self._link.connected:
                    return
                self.cancel()
                if not ticket.is_answered_within(_CANCELLING_SECONDS):
                    return
            untold.show(ticket.wait())

    def _disown(self) -> None:
        """In a forked child: refuse all use, and never touch the parent's connection."""
        self._released = True
        self._link.end(
            errors.HandleError(
                "this tensor or session belongs to the process that forked this one; start "
                "workers with multiprocessing's 'spawn' method, and connect in each"
            )
        )


class Device:
    """A device on a server, as one session sees it. Get one from `Session.devices` or a tensor.

    It equals its own name, so `t.device == "cpu"` works.
    """

    def __init__(self, session: Session, described: pb.Device) -> None:
        self.session = session
        self.name: str = described.name
        self.description: str = described.description
        """For a GPU, the card's name."""
        self.memory_total: int = described.memory_total
        """The bytes that it has."""
        self.memory_limit: int = described.memory_limit
        """The bytes that all sessions together may hold on it."""
        self.ops: frozenset[str] = frozenset(described.ops)
        self.dtypes: Set[DType] = DTypeSet(described.dtypes)
        self._link = session._link
        self._prepared: dict[Any, Any] = {}
        self._forms: object = None  # The compiled recorder's own.
        self._stage: Device | None = None  # For `rehearsal`.

    @property
    def memory_used(self) -> int:
        """The bytes that all sessions hold on it now. Asking waits for this session's work."""
        return self.session._counts().memory_used[self.name]

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, str) and other == self.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        limit = format_size(self.memory_limit)
        return f"<Device {self.name} ({self.description}; limit {limit}) at {self.session.url}>"


class _Pins(threading.local):
    """The sessions that `with` blocks have pinned, thread by thread."""

    def __init__(self) -> None:
        self.stack: list[tuple[Session, bool]] = []
        """Innermost last, each with whether its block closes it."""


pins = _Pins()

link_of: Callable[[Session | Device], Link] = attrgetter("_link")


@contextmanager
def pinned(session: Session) -> Iterator[None]:
    """Make it this thread's current session. Unlike its own `with` block, the end does no more."""
    pins.stack.append((session, False))
    try:
        yield
    finally:
        pins.stack.pop()
