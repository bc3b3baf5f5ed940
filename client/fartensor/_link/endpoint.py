"""A server's address and credentials, and the one place where gRPC's errors become ours.

gRPC is slow to import, so it is loaded only when a connection is made.
"""

from __future__ import annotations

import ipaddress
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
from urllib.parse import urlsplit

from fartensor_formats import text
from fartensor_protos import errors, rpc
from fartensor_protos.version import VERSION

if TYPE_CHECKING:
    import grpc

CaCert: TypeAlias = str | bytes | os.PathLike[str]
Metadata: TypeAlias = tuple[tuple[str, str], ...]

_PEM = "-----BEGIN CERTIFICATE-----"
_CONNECT_SECONDS = 6
# gRPC would take even loopback through a proxy, and has two ways of being told of one.
_DIRECT = ("grpc.enable_http_proxy", 0), ("grpc.address_http_proxy_enabled_addresses", "")
_ITS_LINE = "the line that `fartensor connect-info` shows on its host"


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    pin: str | None = None

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{rpc.join_address(self.host, self.port)}"

    @property
    def is_local(self) -> bool:
        """Whether traffic stays on this machine, as it does for the 0.0.0.0 of a ready line."""
        try:
            number = ipaddress.ip_address(self.host)
        except ValueError:
            return rpc.is_loopback(self.host)
        number = getattr(number, "ipv4_mapped", None) or number
        return number.is_loopback or number.is_unspecified

    def __str__(self) -> str:
        return self.origin + (rpc.PIN_PATH + self.pin if self.pin else "")


def parse_url(url: str) -> Address:
    """`grpc://host:port` or `grpcs://host:port[/pin=PIN]`. Scheme and port may be left out."""
    try:
        url = url.strip()
        parts = urlsplit(url if "://" in url else f"grpc://{url}")
        host, port = parts.hostname, parts.port
        path, pinned, pin = parts.path.rstrip("/").partition(rpc.PIN_PATH)
        if parts.username or path or parts.query or parts.fragment or not host:
            raise ValueError
    except (ValueError, AttributeError):
        raise errors.ArgumentError(
            f"{errors.quote(url)} is not an address like 'grpc://host:{rpc.DEFAULT_PORT}'"
        ) from None
    if parts.scheme not in ("grpc", "grpcs"):
        raise errors.ArgumentError(
            f"{errors.quote(url)} must start with grpc:// or grpcs://, as the first "
            "address on the server's ready line does"
        )
    if pinned and parts.scheme != "grpcs":
        raise errors.ArgumentError("an address with a pin must start with grpcs://")
    port = rpc.DEFAULT_PORT if port is None else port
    return Address(parts.scheme, host, port, pin if pinned else None)


def allows_clear(insecure: bool | None) -> bool:
    """What an `insecure` argument means. None stands for FARTENSOR_INSECURE."""
    if insecure is None:
        return os.environ.get("FARTENSOR_INSECURE", "").lower() in ("1", "true", "yes", "on")
    if not isinstance(insecure, bool):  # Or "no" would mean yes.
        raise errors.ArgumentError(f"insecure must be True or False, not {errors.quote(insecure)}")
    return insecure


class Endpoint:
    """Makes channels to one server."""

    def __init__(
        self,
        url: str,
        token: str | None,
        ca_cert: CaCert | None,
        metadata: Metadata = (),
        insecure: bool | None = None,
    ) -> None:
        self.address = address = parse_url(url)
        self.metadata = metadata
        if token:
            self.metadata += ((rpc.AUTHORIZATION, f"Bearer {rpc.clean_token(token)}"),)
        self._trusted: bytes | None = None  # For TLS, None means the public authorities.
        self._options: list[tuple[str, int | str]] = [*_DIRECT] if address.is_local else []
        may_be_clear = allows_clear(insecure) or address.is_local or not token
        if address.pin is not None:
            if ca_cert:
                raise errors.ArgumentError("give a pin in the URL or ca_cert=, not both")
            self._trust_only(address.pin)
        elif address.scheme == "grpcs":
            trusted = ca_cert or os.environ.get("FARTENSOR_CA_CERT")
            self._trusted = _pem(trusted) if trusted else None
        elif ca_cert:
            raise errors.ArgumentError(
                f"ca_cert is for TLS, but {address} is not encrypted; use grpcs://"
            )
        elif not may_be_clear:
            raise errors.ArgumentError(
                f"{address} is not encrypted and is not loopback, so the token was not "
                f"sent; use {_ITS_LINE}, or on a network that you trust, pass insecure=True or set "
                "FARTENSOR_INSECURE=1"
            )

    def _trust_only(self, pin: str) -> None:
        from fartensor_protos import pinning  # Slow, and few connections need it.

        try:
            self._trusted = pinning.trusted_root(pin)
        except ValueError:
            raise errors.ArgumentError(
                f"the pin {errors.quote(pin)} is damaged; copy it whole from {_ITS_LINE}"
            ) from None
        self._options.append(("grpc.ssl_target_name_override", pinning.SERVER_NAME))

    def channel(self) -> grpc.Channel:
        import grpc

        scheme, host, port, _ = self.address
        options = [
            *rpc.channel_options(rpc.SILENCE_SECONDS),
            *self._options,
            ("grpc.use_local_subchannel_pool", 1),  # Share no connection, and no back-off.
            ("grpc.min_reconnect_backoff_ms", 1000 * _CONNECT_SECONDS),  # It times out connecting.
            ("grpc.enable_retries", 0),  # They would keep a copy of what is sent.
        ]
        if scheme == "grpcs":
            credentials = grpc.ssl_channel_credentials(self._trusted)
            return grpc.secure_channel(rpc.join_address(host, port), credentials, options)
        return grpc.insecure_channel(rpc.join_address(host, port), options)

    def translate(self, error: grpc.RpcError, seconds: float = 0) -> errors.Error:
        """The server's own error; or, if it sent none, an `UnavailableError`."""
        import grpc

        details = error.details() or ""
        for item in error.trailing_metadata() or ():
            if item.key == rpc.ERROR_CLASS:
                kind = errors.error_class(str(item.value))
                hint = "; pass token= or set FARTENSOR_TOKEN" if kind is errors.AuthError else ""
                return kind(f"{self.address.origin}: {details}{hint}")
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            details = f"no answer in {seconds:g} s"
        elif "connection attempt timed out" in details:
            details = f"no answer in {_CONNECT_SECONDS} s"
        elif error.code() is grpc.StatusCode.UNIMPLEMENTED:
            details = (
                f"what answers there does not have {rpc.SERVICE} (this is fartensor {VERSION})"
            )
        elif "CERTIFICATE_VERIFY_FAILED" in details and self.address.pin:
            details = (
                "its certificate does not match the pin, so nothing was sent; if the server has "
                f"made a new one, use {_ITS_LINE}"
            )
        elif "CERTIFICATE_VERIFY_FAILED" in details:
            details = (
                "its certificate is not trusted; pass ca_cert= or set FARTENSOR_CA_CERT, or use "
                f"{_ITS_LINE}, which has a pin"
            )
        elif "Hostname Verification" in details or "not in peer certificate" in details:
            details = f"its certificate is not for {self.address.host}; use a name that it lists"
        elif "WRONG_VERSION_NUMBER" in details:
            details = "it does not speak TLS; use grpc://"
        elif self.address.scheme == "grpc" and "Socket closed" in details:
            details += f" (if it has TLS, use grpcs://, as in {_ITS_LINE})"
        return errors.UnavailableError(
            f"cannot reach a fartensor server at {self.address.origin}: {details}"
        )


def _pem(trusted: CaCert) -> bytes:
    """The certificates in a file, or those that are given in its place."""
    import ssl  # Slow, and few connections need it.

    try:
        given = text.decode(trusted) if isinstance(trusted, bytes) else os.fspath(trusted)
        pem = given if _PEM in given else text.decode(Path(os.fsdecode(trusted)).read_bytes())
        data = pem[pem.index(_PEM) :].encode("ascii", "replace")  # A comment may be any text.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=data.decode())
    except (OSError, TypeError, ValueError) as error:
        is_missing = isinstance(error, OSError) and not isinstance(error, ssl.SSLError)
        reason = error.strerror if isinstance(error, OSError) and is_missing else "it is not PEM"
        raise errors.ArgumentError(
            f"cannot read certificates from ca_cert {errors.quote(trusted)}: {reason}"
        ) from None
    return data
