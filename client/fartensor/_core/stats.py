"""What a session has done so far."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Stats(Mapping[str, int]):
    """A session's counters. Read them as attributes or as keys."""

    round_trips: int
    """Calls that waited for the server's answer, other than `stats` itself."""
    ops: int
    """Ops that the server has taken in. A view is none."""
    kernels: int
    """Kernels launched. A fused run of ops is one."""
    bytes_sent: int
    bytes_received: int
    live_tensors: int
    """Tensors that have not been freed. One and all its views count once."""
    live_bytes: int
    """Memory that they keep. A buffer counts once, however many tensors share it."""
    reconnects: int
    """How often the connection was lost and made again."""

    def __getitem__(self, name: str) -> int:
        value: int = vars(self)[name]
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))
