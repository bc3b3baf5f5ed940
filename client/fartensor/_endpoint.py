"""A server's address and credentials, and the one place where gRPC's errors become ours."""

import os
import ssl
from pathlib import Path
from typing import NamedTuple, TypeAlias
from urllib.parse import urlsplit

import grpc

from fartensor_protos import errors, rpc
from fartensor_protos.version import VERSION

CaCert: TypeAlias = str | bytes | os.PathLike[str]
Metadata: TypeAlias = tuple[tuple[str, str], ...]

_PEM = b"-----BEGIN CERTIFICATE-----"
_CONNECT_SECONDS = 6


class Address(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.scheme}://{rpc.join_address(self.host, self.port)}"


def parse_url(url: str) -> Address:
    """`grpc://host:port` or `grpcs://host:port`. The scheme and the port may be left out."""
    try:
        url = url.strip()
        parts = urlsplit(url if "://" in url else f"grpc://{url}")
        host, port = parts.hostname, parts.port
        if parts.username or parts.path.strip("/") or parts.query or not host:
            raise ValueError
    except (ValueError, AttributeError):
        raise errors.ArgumentError(
            f"connect: {errors.quote(url)} is not an address like 'grpc://host:{rpc.DEFAULT_PORT}'"
        ) from None
    if parts.scheme not in ("grpc", "grpcs"):
        raise errors.ArgumentError(
            f"connect: {errors.quote(url)} must start with grpc:// or grpcs://, as the first "
            "address on the server's ready line does"
        )
    return Address(parts.scheme, host, rpc.DEFAULT_PORT if port is None else port)


class Endpoint:
    """Makes channels to one server."""

    def __init__(
        self, url: str, token: str | None, ca_cert: CaCert | None, metadata: Metadata = ()
    ) -> None:
        self.address = parse_url(url)
        self.metadata = metadata
        if token:
            self.metadata += ((rpc.AUTHORIZATION, f"Bearer {rpc.clean_token(token)}"),)
        self._credentials = None
        if self.address.scheme == "grpcs":
            trusted = ca_cert or os.environ.get("FARTENSOR_CA_CERT")
            self._credentials = grpc.ssl_channel_credentials(_pem(trusted) if trusted else None)
        elif ca_cert:
            raise errors.ArgumentError(
                f"connect: ca_cert is for TLS, but {self.address} is not encrypted; use grpcs://"
            )

    def channel(self) -> grpc.Channel:
        _, host, port = self.address
        options = [
            *rpc.channel_options(rpc.SILENCE_SECONDS),
            ("grpc.enable_http_proxy", int(not rpc.is_loopback(host))),
            ("grpc.use_local_subchannel_pool", 1),  # Share no connection, and no back-off.
            ("grpc.min_reconnect_backoff_ms", 1000 * _CONNECT_SECONDS),  # It times out connecting.
            ("grpc.enable_retries", 0),  # They would keep a copy of what is sent.
        ]
        if self._credentials:
            return grpc.secure_channel(rpc.join_address(host, port), self._credentials, options)
        return grpc.insecure_channel(rpc.join_address(host, port), options)

    def translate(self, error: grpc.RpcError, seconds: float = 0) -> errors.Error:
        """The server's own error; or, if it sent none, an `UnavailableError`."""
        details = error.details() or ""
        for item in error.trailing_metadata() or ():
            if item.key == rpc.ERROR_CLASS:
                kind = errors.error_class(str(item.value))
                hint = "; pass token= or set FARTENSOR_TOKEN" if kind is errors.AuthError else ""
                return kind(f"{self.address}: {details}{hint}")
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            details = f"no answer in {seconds:g} s"
        elif "connection attempt timed out" in details:
            details = f"no answer in {_CONNECT_SECONDS} s"
        elif error.code() is grpc.StatusCode.UNIMPLEMENTED:
            details = (
                f"what answers there does not have {rpc.SERVICE} (this is fartensor {VERSION})"
            )
        elif "CERTIFICATE_VERIFY_FAILED" in details:
            details = "its certificate is not trusted; pass ca_cert= or set FARTENSOR_CA_CERT"
        elif "Hostname Verification" in details or "not in peer certificate" in details:
            details = f"its certificate is not for {self.address.host}; use a name that it lists"
        elif "WRONG_VERSION_NUMBER" in details:
            details = "it does not speak TLS; use grpc://"
        elif not self._credentials and "Socket closed" in details:
            details += " (if it has TLS, use grpcs://)"
        return errors.UnavailableError(
            f"cannot reach a fartensor server at {self.address}: {details}"
        )


def _pem(trusted: CaCert) -> bytes:
    """The certificates in a file, or those that are given in its place."""
    try:
        data = trusted if isinstance(trusted, bytes) else os.fsencode(trusted)
        data = data if _PEM in data else Path(os.fsdecode(data)).read_bytes()
        data = data[data.index(_PEM) :]  # After any byte order mark.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=data.decode("latin-1"))
    except (OSError, TypeError, ValueError) as error:
        is_missing = isinstance(error, OSError) and not isinstance(error, ssl.SSLError)
        reason = error.strerror if isinstance(error, OSError) and is_missing else "it is not PEM"
        raise errors.ArgumentError(
            f"connect: cannot read certificates from ca_cert {errors.quote(trusted)}: {reason}"
        ) from None
    return data
