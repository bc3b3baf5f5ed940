"""A session: one ordered stream of work to one server, and the tensors that it holds there."""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import count
from multiprocessing import parent_process
from multiprocessing.util import Finalize
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeAlias, get_args

from fartensor import _untold
from fartensor._device import Device
from fartensor._endpoint import CaCert, Endpoint, Metadata
from fartensor._outbox import Outbox
from fartensor._pins import pins
from fartensor._stats import Stats
from fartensor._transport import Transport
from fartensor_protos import errors
from fartensor_protos.v1 import service_pb2 as pb

if TYPE_CHECKING:
    from fartensor._store import Store

Promotion: TypeAlias = Literal["numpy", "compact"]

_CLOSING_SECONDS = 1.0


class Session:
    """A connection to a server. Get one from `fartensor.connect`.

    A `with` block makes it the current session of its own thread. On exit the block waits for the
    work, raises any failure that has not been raised, restores the session before, and closes this
    one if the block's `connect` opened it.
    """

    _metadata: Metadata = ()

    def __init__(
        self,
        url: str,
        token: str | None = None,
        device: str | None = None,
        promotion: Promotion = "numpy",
        ca_cert: CaCert | None = None,
        reconnect: float = 60,
        insecure: bool | None = None,
    ) -> None:
        if not (isinstance(reconnect, int | float) and reconnect >= 0):
            raise errors.ArgumentError(
                f"connect: reconnect must be seconds, 0 or more, not {errors.quote(reconnect)}"
            )
        if promotion not in get_args(Promotion):
            raise errors.ArgumentError(
                f"connect: promotion must be 'numpy' or 'compact', not {errors.quote(promotion)}"
            )
        self._promotion = promotion
        self._outbox = Outbox()
        endpoint = Endpoint(url, token, ca_cert, self._metadata, insecure)
        self._transport = Transport(endpoint, self._outbox, reconnect)
        self._handles = count(1)
        self._round_trips = 0
        self._released = False
        self._opened_for_block = True
        self._at_workers_exit: Finalize[Any] | None = None
        self._devices = {d.name: Device(self, d) for d in self._transport.opened.devices}
        try:
            self._default_device = self._device(device or next(iter(self._devices)))
        except errors.DeviceError:
            self.close()
            raise
        self._process = os.getpid()
        atexit.register(self._at_exit)
        if parent_process():  # A forked worker of multiprocessing ends with no `atexit`.
            self._at_workers_exit = Finalize(None, self._at_exit, exitpriority=0)

    @property
    def url(self) -> str:
        """The server's address."""
        return self._transport.url

    @property
    def user(self) -> str:
        """Whose token it was opened with."""
        return self._transport.opened.user

    @property
    def promotion(self) -> Promotion:
        """The rules for the dtype of arithmetic on two dtypes."""
        return self._promotion

    @property
    def closed(self) -> bool:
        """Whether the session was closed, or the server no longer has it."""
        return self._outbox.error is not None

    @cached_property
    def store(self) -> "Store":
        """A mapping from names to tensors that outlive the session."""
        from fartensor._store import Store  # It needs `Tensor`, which needs this module.

        return Store(self)

    def devices(self) -> list[Device]:
        """The server's devices, with their names and memory. The first is its default."""
        return list(self._devices.values())

    def sync(self) -> None:
        """Wait until all work is done, and raise the earliest failure that was not yet raised."""
        self._ask(pb.Request(sync=pb.Request.Empty()))

    def cancel(self) -> None:
        """Drop all computation that is queued, as Ctrl-C in a wait does. Any thread may call it.

        Results that were not computed raise `CancelledError`, and writes that were not begun count
        as failed. Everything else stays as it is.
        """
        if not self.closed:
            self._transport.cancel()

    def stats(self) -> Stats:
        """Wait until all work is done, and give the counters. It raises no op's failure."""
        counts = self._counts()
        return Stats(
            round_trips=self._round_trips,
            ops=counts.ops,
            kernels=counts.kernels,
            bytes_sent=self._transport.bytes_sent,
            bytes_received=self._transport.bytes_received,
            live_tensors=counts.live_tensors,
            live_bytes=counts.live_bytes,
            reconnects=self._transport.reconnects,
        )

    def close(self) -> None:
        """Free every tensor of the session. A second call does nothing.

        Queued work gets a second to finish, and is then dropped. Failures that were never raised
        are shown on standard error.
        """
        try:
            if not self.closed:
                self._show_untold(_CLOSING_SECONDS)
        finally:
            atexit.unregister(self._at_exit)
            if self._at_workers_exit:
                self._at_workers_exit.cancel()
            self._outbox.end(errors.HandleError("the session is closed, and its tensors are gone"))
            if not self._released:
                self._released = True
                self._transport.close()

    def __enter__(self) -> Self:
        # One that has made tensors was not opened for the block, and they must outlive it.
        pins.stack.append((self, self._opened_for_block and next(self._handles) == 1))
        self._opened_for_block = False
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        _, opened_here = pins.stack.pop()
        try:
            if kind is None and not self.closed:
                _untold.raise_first(self._ask(pb.Request(untold=pb.Request.Empty())))
        finally:
            if opened_here:
                self.close()

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"default device {self._default_device}"
        return f"<Session {self.url}, {state}>"

    def _repr_html_(self) -> str:
        from fartensor._display import cards

        return cards.of_session(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Session cannot be pickled or copied; call connect() where it is needed")

    def _device(self, name: str) -> Device:
        device = self._devices.get("cuda:0" if name == "cuda" else name)
        if device is None:
            backend = name.partition(":")[0]
            reason = self._transport.opened.missing.get(backend)
            raise errors.DeviceError(
                f"{self.url} has no device {errors.quote(name)}; it has {', '.join(self._devices)}"
                + (f" (no {backend} device: {reason})" if reason else "")
            )
        return device

    def _counts(self) -> pb.Stats:
        return self._outbox.request(pb.Request(stats=pb.Request.Empty())).wait().stats

    def _ask(
        self, request: pb.Request, sink: Callable[[memoryview], None] | None = None
    ) -> pb.Reply:
        """Make a round trip, and raise the failure that it brings back, if any."""
        self._round_trips += 1
        reply = self._outbox.request(request, sink).wait()
        raise_failure(reply)
        return reply

    def _at_exit(self) -> None:
        """A program that has ended well has its last ops run, as they would have been in NumPy."""
        if not self.closed and self._process == os.getpid():
            ended_well = not hasattr(sys, "last_value") and self._transport.connected
            with suppress(KeyboardInterrupt):
                self._show_untold(None if ended_well else _CLOSING_SECONDS)

    def _show_untold(self, seconds: float | None) -> None:
        """Work that takes longer than `seconds` is cancelled, so as to hear of that before it."""
        with suppress(errors.Error):
            ticket = self._outbox.request(pb.Request(untold=pb.Request.Empty()))
            if seconds and not ticket.is_answered_within(seconds):
                if not self._transport.connected:
                    return
                self.cancel()
                if not ticket.is_answered_within(seconds):
                    return
            _untold.show(ticket.wait())

    def _disown(self) -> None:
        """In a forked child: refuse all use, and never touch the parent's connection."""
        self._released = True
        self._outbox.end(
            errors.HandleError(
                "this tensor or session belongs to the process that forked this one; start "
                "workers with multiprocessing's 'spawn' method, and connect in each"
            )
        )


def raise_failure(reply: pb.Reply) -> None:
    """Raise the error in a reply, with the place in the user's code of the op that failed."""
    if reply.HasField("error"):
        raise _untold.as_exception(reply.error)
