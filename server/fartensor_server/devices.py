"""The server's devices: each a backend, and the account that holds it to its limit."""

from dataclasses import dataclass
from typing import Any

from fartensor_backends.interface import Backend
from fartensor_server.accounts import Account

# The rest is for the interpreter, messages in flight, and what libraries allocate unseen.
DEFAULT_MEMORY_SHARE = 0.8


@dataclass(frozen=True, slots=True, eq=False)
class Device:
    """A backend with its memory limit."""

    name: str
    backend: Backend[Any]
    limit: int
    account: Account

    @classmethod
    def of(cls, backend: Backend[Any], limit: int | None = None) -> "Device":
        if limit is None:
            limit = int(backend.memory * DEFAULT_MEMORY_SHARE)
        return cls(backend.device, backend, limit, Account(backend.device, limit))
