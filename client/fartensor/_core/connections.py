"""`connect`, and which session and device a new tensor goes to."""

import atexit
import os
import sys
import threading
from functools import cache
from typing import NamedTuple, get_args

from fartensor._core import hooks
from fartensor._core.session import Device, Promotion, Session, pins
from fartensor._link.embedded import EmbeddedServer
from fartensor._link.endpoint import CaCert, Endpoint, allows_clear, parse_url
from fartensor._link.transport import Transport
from fartensor_protos.errors import ArgumentError, DeviceError, quote


class _Connection(NamedTuple):
    session: Session
    transport: Transport
    arguments: object


# Latest `connect` last: that one is the default, and closing it uncovers the one before.
_connections: list[_Connection] = []
_embedded: EmbeddedServer | None = None
_lock = threading.RLock()


def connect(
    url: str | None = None,
    token: str | None = None,
    *,
    device: str | None = None,
    promotion: Promotion = "numpy",
    ca_cert: CaCert | None = None,
    insecure: bool | None = None,
    reconnect: float = 60,
    new: bool = False,
) -> Session:
    """Open a session, and make it the process's default.

    Args:
        url: As the server shows it, like `grpcs://gpu-box:7460/pin=...` or `grpc://localhost:7460`.
            It defaults to `FARTENSOR_URL`; with neither, the session is with a private server that
            runs as a child of this process.
        token: The server's token. It defaults to `FARTENSOR_TOKEN`.
        device: Where new tensors go, if not on the server's first device.
        promotion: With "compact", integers never widen a float in arithmetic.
        ca_cert: For a URL with no pin, a PEM file of the certificates to trust. It defaults to
            `FARTENSOR_CA_CERT`, and then to the public authorities.
        insecure: Let a `grpc://` URL take the token beyond this machine, unencrypted, and through
            a proxy. It never weakens `grpcs://`. It defaults to `FARTENSOR_INSECURE`.
        reconnect: For how many seconds a call waits for a lost connection to come back.
        new: Open another session even if one with these arguments is live. Otherwise that one is
            returned, so that running a notebook's cell again keeps its tensors.
    """
    url = url or os.environ.get("FARTENSOR_URL")
    token = token or os.environ.get("FARTENSOR_TOKEN")
    device = None if device is None else str(device)
    insecure = allows_clear(insecure)
    if not (isinstance(reconnect, int | float) and reconnect >= 0):
        raise ArgumentError(f"reconnect must be seconds, 0 or more, not {quote(reconnect)}")
    if promotion not in get_args(Promotion):
        raise ArgumentError(f"promotion must be 'numpy' or 'compact', not {quote(promotion)}")
    for prepare in hooks.before_connecting:
        prepare()
    with _lock:
        if not url:
            server = _embedded_server()
            url, token, reconnect = server.url, server.token, 0  # If it has died, it stays so.
        arguments = (parse_url(url), token, device, promotion, ca_cert, reconnect, insecure)
        alike = (c for c in reversed(_connections) if c.arguments == arguments and not new)
        live = (c for c in alike if not c.session.closed and c.transport.can_resume())
        connection = next(live, None)
        if connection:
            connection.session._opened_for_block = False
        else:
            transport = Transport(Endpoint(url, token, ca_cert, (), insecure), reconnect)
            connection = _Connection(Session(transport, device, promotion), transport, arguments)
            _finish_at_exit(os.getpid())
        others = [c for c in _connections if c is not connection and not c.session._released]
        _connections[:] = [*others, connection]
        return connection.session


def current_session() -> Session:
    """The thread's pinned session, else the default, else a new one."""
    if pins.stack:
        return pins.stack[-1][0]
    with _lock:
        return existing_session() or connect()


def existing_session() -> Session | None:
    if pins.stack:
        return pins.stack[-1][0]
    # One that lost its connection stays the default: work must not move elsewhere unasked.
    return next((c.session for c in _connections[::-1] if not c.session._released), None)


def resolve_device(device: Device | str | None, session: Session | None = None) -> Device:
    """The device that a `device=` argument means, in `session` or else in the current one."""
    if isinstance(device, Device):
        return device
    if device is not None and not isinstance(device, str):
        raise DeviceError(f"a device is a name such as 'cpu', or a Device, not {quote(device)}")
    session = session or current_session()
    return session._default_device if device is None else session._device(device)


def _embedded_server() -> EmbeddedServer:
    global _embedded
    if _embedded is None or not _embedded.running:
        if _embedded:
            _embedded.stop()
        _embedded = EmbeddedServer()
        print(
            "fartensor: started a private server on this machine; "
            "set FARTENSOR_URL or call connect(url) to use another",
            file=sys.stderr,
        )
    return _embedded


@cache
def _finish_at_exit(process: int) -> None:
    """Once in each process. It comes before the exit handlers that were registered earlier."""
    atexit.register(_finish_everything)
    # A forked worker of multiprocessing ends with no `atexit`.
    if workers := sys.modules.get("multiprocessing.util"):
        workers.Finalize(None, _finish_everything, exitpriority=0)


def _finish_everything() -> None:
    for connection in _connections[::-1]:
        connection.session._at_exit()


@atexit.register
def _close_everything() -> None:
    for connection in _connections:
        connection.session.close()
    if _embedded:
        _embedded.stop()


def _disown_everything() -> None:
    global _embedded, _lock
    _lock = threading.RLock()
    for connection in _connections:
        connection.session._disown()
    pins.stack.clear()
    if _embedded:
        _embedded.disown()
        _embedded = None


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_everything)
