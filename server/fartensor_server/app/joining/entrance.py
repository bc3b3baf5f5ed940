"""From a server's flags to who may come in, how traffic is protected, and what clients are told."""

import logging
from pathlib import Path
from typing import NamedTuple

from fartensor_protos.rpc import is_loopback
from fartensor_server.app.joining.addresses import reachable_at
from fartensor_server.app.joining.credentials import kept_certificate, kept_token
from fartensor_server.app.joining.notices import Notice, Pins
from fartensor_server.app.tls import Tls
from fartensor_server.users.registry import Users

_log = logging.getLogger(__name__)


class Access(NamedTuple):
    """What the flags ask for."""

    host: str
    public_host: str | None
    users: Users | None
    """None if there is no flag for that, and a token must be made."""
    token_file: Path | None
    tls: Tls | None
    plaintext: bool


class Entrance(NamedTuple):
    hosts: list[str]
    users: Users
    made_token: str | None
    token_file: Path | None
    tls: Tls | None
    pins: Pins | None
    data_dir: Path | None

    def notice(self, port: int, http_port: int) -> Notice:
        return Notice(
            hosts=self.hosts,
            port=port,
            http_port=http_port,
            encrypted=self.tls is not None,
            pins=self.pins,
            token_digest=self.users.token_digest,
            token_file=_in_full(self.token_file),
            users=_in_full(self.users.file),
            data_dir=_in_full(self.data_dir),
        )


def prepare(access: Access, data_dir: Path | None) -> Entrance:
    """Make what the flags leave open. Raises `OSError` if it cannot be kept, or is unusable."""
    host, public_host, users, token_file, tls, plaintext = access
    named = [public_host] if public_host else []
    hosts, pins, made_token = named or reachable_at(host), None, None
    if tls:
        tls.check()
        hosts = named or _listed_by(tls) or hosts
    elif plaintext and not is_loopback(host):
        _log.warning("serving %s with --plaintext: whoever is on the path can read tokens", host)
    elif not is_loopback(host):
        tls, pins = kept_certificate(data_dir, hosts)
    if users is None:
        made_token, token_file = kept_token(data_dir)
        users = Users(made_token)
    return Entrance(hosts, users, made_token, token_file, tls, pins, data_dir)


def _listed_by(tls: Tls) -> list[str]:
    from fartensor_server.app.joining import (
        certificates,  # Slow, and plain loopback does not need it.
    )

    return sorted(certificates.hosts_of(tls.cert.read_bytes()), key=is_loopback)


def _in_full(path: Path | None) -> str | None:
    return None if path is None else str(path.absolute())
