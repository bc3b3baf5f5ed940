"""A device of one session."""

from typing import TYPE_CHECKING, Any

from fartensor_protos.v1 import service_pb2 as pb

if TYPE_CHECKING:
    from fartensor._session import Session


class Device:
    """A device on a server, as one session sees it. Get one from `Session.devices` or a tensor.

    It equals its own name, so `t.device == "cpu"` works.
    """

    __slots__ = ("_dtypes", "_ops", "_prepared", "description", "memory_limit", "name", "session")

    def __init__(self, session: "Session", described: pb.Device) -> None:
        self.session = session
        self.name: str = described.name
        self.description: str = described.description
        self.memory_limit: int = described.memory_limit
        """The bytes that all sessions together may hold on it."""
        self._ops = frozenset(described.ops)
        self._dtypes = frozenset(described.dtypes)
        self._prepared: dict[Any, Any] = {}

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, str) and other == self.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Device {self.name} ({self.description}) at {self.session.url}>"
