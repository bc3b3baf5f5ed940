"""From a server's flags to who may come in, how traffic is protected, and what clients are told."""

import logging
from pathlib import Path
from typing import NamedTuple

from fartensor_protos.rpc import is_loopback
from fartensor_server.app.joining.addresses import reachable_at
from fartensor_server.app.joining.credentials import kept_certificate, kept_token
from fartensor_server.app.joining.notices import Notice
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


def prepare(access: Access, data_dir: Path | None) -> tuple[Users, Tls | None, str | None, Notice]:
    """Make what the flags leave open. Raises `OSError` if it cannot be kept, or is unusable.

    The token is given only if it was made here. The notice lacks its ports, which are not open yet.
    """
    host, public_host, users, token_file, tls, plaintext = access
    named = [public_host] if public_host else []
    hosts, pins, made_token = named or reachable_at(host), None, None
    if tls:
        from fartensor_server.app.joining.certificates import hosts_of  # It is slow to import.

        hosts = named or sorted(hosts_of(tls.load().chain), key=is_loopback) or hosts
    elif plaintext and not is_loopback(host):
        _log.warning("serving %s with --plaintext: whoever is on the path can read tokens", host)
    elif not is_loopback(host):
        tls, pins = kept_certificate(data_dir, hosts)
    if users is None:
        made_token, token_file = kept_token(data_dir)
        users = Users(made_token, token_file=token_file)
    paths = (str(x.absolute()) if x else None for x in (token_file, users.file, data_dir))
    notice = Notice(hosts, 0, 0, tls is not None, pins, users.token_digest, *paths)
    return users, tls, made_token, notice
