"""A device of one session."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fartensor_protos.dtypes import DTYPES, DType
from fartensor_protos.sizes import format_size
from fartensor_protos.v1 import service_pb2 as pb

if TYPE_CHECKING:
    from fartensor._session import Session


class Device:
    """A device on a server, as one session sees it. Get one from `Session.devices` or a tensor.

    It equals its own name, so `t.device == "cpu"` works.
    """

    def __init__(self, session: Session, described: pb.Device) -> None:
        self.session = session
        self.name: str = described.name
        self.description: str = described.description
        """For a GPU, the card's name."""
        self.memory_total: int = described.memory_total
        """The bytes that it has."""
        self.memory_limit: int = described.memory_limit
        """The bytes that all sessions together may hold on it."""
        self.ops: frozenset[str] = frozenset(described.ops)
        self.dtypes: frozenset[DType] = frozenset(
            DTYPES[name] for name in described.dtypes if name in DTYPES
        )
        self._prepared: dict[Any, Any] = {}

    @property
    def memory_used(self) -> int:
        """The bytes that all sessions hold on it now. Asking waits for this session's work."""
        return self.session._counts().memory_used[self.name]

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, str) and other == self.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        limit = format_size(self.memory_limit)
        return f"<Device {self.name} ({self.description}; limit {limit}) at {self.session.url}>"
