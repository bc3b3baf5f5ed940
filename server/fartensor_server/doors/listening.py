"""Opens a listening socket, or says why not."""

import os
import socket
import ssl
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from fartensor_protos.rpc import join_address


class Identity(NamedTuple):
    """A certificate and its key, as each door takes them."""

    context: ssl.SSLContext
    chain: bytes
    key: bytes


Identify: TypeAlias = Callable[[], Identity]
"""Asked at each handshake."""


def listen(host: str, port: int, flag: str) -> socket.socket:
    """A socket that listens on `host` and `port`. `flag` is the option that chooses the port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise OSError(
            f"cannot listen on {join_address(host, port)}: {reason}; check --host and {flag}"
        ) from None
