"""Takes up a server's offer of a local socket, in place of gRPC's stream."""

import hmac
import os
import socket
from contextlib import suppress

from fartensor_protos import compiled, local
from fartensor_protos.v1 import service_pb2 as pb

_courier = compiled.load("fartensor._link.courier")
Courier = _courier and _courier.Courier

_ANSWER_SECONDS = 2.0


def place_of(port: int) -> bytes:
    """What to tell the server, so that it makes its offer if it is on this machine."""
    is_wanted = Courier and os.environ.get("FARTENSOR_LOCAL_SOCKET") != "0"
    return local.place(port) if is_wanted else b""


def connect(opened: pb.OpenReply) -> socket.socket | None:
    """A socket whose other end has proved to be the server, if there can be one."""
    if not (Courier and opened.HasField("local")):
        return None
    offer = opened.local
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_ANSWER_SECONDS)
        connection.connect(local.address(offer.name))
        connection.sendall(offer.key, socket.MSG_NOSIGNAL)
        if hmac.compare_digest(connection.recv(local.PROOF_BYTES), offer.answer):
            kept = connection.dup()
            kept.setblocking(True)
            return kept
    return None
