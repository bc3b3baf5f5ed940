"""How a session's stream goes over a Unix socket, when both ends are on one Linux machine.

gRPC hands each message through several threads, which takes far longer than a small op does. So
`Open` offers a client that is beside the server a socket in place of `Run`. It carries the same
messages, each behind its length.
"""

import hashlib
import os
import select
import socket
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

from fartensor_protos import vigil
from fartensor_protos.limits import MAX_MESSAGE_BYTES

LENGTH = struct.Struct("<I")
PROOF_BYTES = 32
AT_ONCE = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL) if sys.platform == "linux" else 0
_WATCH_SECONDS = 0.0003


def place(port: int) -> bytes:
    """Equal for two processes that share abstract sockets and mean one port; or else empty."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text("ascii")
        network = os.readlink("/proc/self/ns/net")
    except OSError:
        return b""
    return hashlib.sha256(f"{boot} {network} {port}".encode()).digest()


def address(name: str) -> str:
    """The prefix keeps a server from sending its client to any other program's socket."""
    return f"\0fartensor-{name}"


def framed(pieces: Sequence[bytes | memoryview]) -> list[bytes | memoryview]:
    return [LENGTH.pack(sum(map(len, pieces))), *pieces]


def send(connection: socket.socket, message: bytes) -> None:
    sent = connection.sendmsg(framed([message]), (), socket.MSG_NOSIGNAL)
    if sent < LENGTH.size + len(message):  # A signal came between.
        connection.sendall(b"".join(framed([message]))[sent:], socket.MSG_NOSIGNAL)


def receive(connection: socket.socket) -> bytes:
    """The next message on a blocking socket. Raises `ConnectionError` if none can follow."""
    (length,) = LENGTH.unpack(_exactly(connection, LENGTH.size))
    if length > MAX_MESSAGE_BYTES:
        raise ConnectionError(f"a message has {length} bytes; the limit is {MAX_MESSAGE_BYTES}")
    return _exactly(connection, length)


def _exactly(connection: socket.socket, length: int) -> bytes:
    data = b""
    while len(data) < length:
        if not (more := connection.recv(length - len(data), socket.MSG_WAITALL)):
            raise ConnectionError("the socket was closed")
        data += more
    return data


def has_unread(connection: socket.socket) -> bool:
    """Whether the other end has yet to read any of what has been sent."""
    import fcntl  # Windows has neither.
    import termios

    return any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))


def watch(connection: socket.socket) -> "select.poll":
    """For one thread at a time."""
    arrivals = select.poll()
    arrivals.register(connection, select.POLLIN)
    return arrivals


def await_message(arrivals: "select.poll", seconds: float | None) -> bool:
    if vigil.keep(lambda: arrivals.poll(0), _WATCH_SECONDS):
        return True
    return bool(arrivals.poll(None if seconds is None else 1000 * seconds))
