"""Who asked for what, under `--access-log`. It is given no token, query or body."""

import logging
from urllib.parse import quote

from fartensor_server.users.registry import Credential

_MOST_CHARS = 512

log = logging.getLogger("fartensor_server.access")


def is_on() -> bool:
    return log.isEnabledFor(logging.INFO)


def note(door: str, peer: str, credential: Credential | None, **details: str | float) -> None:
    """As text, each value is percent-encoded, so a caller cannot forge a field or a line."""
    if not is_on():
        return
    caller = {"user": credential and credential.user, "token": credential and credential.id}
    given = {"door": door, "peer": peer, **caller, **details}
    fields = {k: x[:_MOST_CHARS] if isinstance(x, str) else x for k, x in given.items()}
    words = [f"{k}={'-' if x is None else quote(str(x), '/:[]')}" for k, x in fields.items()]
    log.info("%s", " ".join(words), extra={"fields": fields})
