"""Decisions that are read from the fuzzer's bytes, so that a small mutation is a small change."""

from collections.abc import Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


class Choices:
    """Past the end, every byte is 0, which makes the plainest choice."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    @property
    def left(self) -> int:
        return max(len(self._data) - self._at, 0)

    def take(self, count: int) -> bytes:
        self._at += count
        return self._data[self._at - count : self._at].ljust(count, b"\0")

    def below(self, limit: int) -> int:
        return int.from_bytes(self.take(1 if limit <= 256 else 3), "little") % limit

    def one_in(self, count: int) -> bool:
        return self.below(count) == count - 1

    def among(self, items: Sequence[_Item]) -> _Item:
        return items[self.below(len(items))]
