"""The names and settings that both ends of the gRPC connection must agree on."""

import ipaddress
import re

from fartensor_protos.errors import AuthError
from fartensor_protos.limits import MAX_MESSAGE_BYTES

SERVICE = "fartensor.v1.Tensors"
DEFAULT_PORT = 7460
PIN_PATH = "/pin="
"""In a URL, before a pin. A query or a fragment would need quotes in some shells."""

# Metadata keys.
AUTHORIZATION = "authorization"
SESSION = "fartensor-session"
SPARE = "fartensor-spare"  # On Open: the session may take one of the places past the limits.
ERROR_CLASS = "fartensor-error"

SILENCE_SECONDS = 25.0
"""How long a link may be silent before it is taken for lost."""


def channel_options(silence: float) -> list[tuple[str, int]]:
    """A silent link is noticed only with all four of the ping settings."""
    return [
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        ("grpc.keepalive_time_ms", int(400 * silence)),
        ("grpc.keepalive_timeout_ms", int(600 * silence)),
        ("grpc.http2.ping_timeout_ms", int(600 * silence)),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def clean_token(token: object) -> str:
    """A token without the white space that files and pastes add. It must fit in a header."""
    token = token.strip() if isinstance(token, str) else ""
    if not (token and token.isascii() and token.isprintable()):
        raise AuthError("a token must be one or more printable ASCII characters")
    return token


def is_loopback(host: str) -> bool:
    """Whether `host` can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_host(text: str) -> bool:
    """Whether `text` is a name or an address, with nothing around it."""
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return re.fullmatch(r"[\w.-]+", text, re.ASCII) is not None
    return True


def join_address(host: str, port: int) -> str:
    """`host:port`, with an IPv6 address in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
