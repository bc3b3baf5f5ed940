"""A chunk: bytes that never change, on a worker or still to be computed there."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Protocol

from fartensor_backends.cluster.worker.recipes import Work
from fartensor_protos.errors import Error

_serials = count()


class Remote(Protocol):
    """The cluster's hold on a chunk. The workers drop the chunk when this is dropped."""

    def check(self) -> None:
        """Raise the reason why the chunk cannot be had, if one is known. It does not wait."""


class Chunk:
    """It holds its work and its inputs until it is submitted, and from then on only `remote`."""

    __slots__ = ("cost", "depth", "gathers", "home", "inputs", "nbytes", "remote", "serial", "work")

    def __init__(
        self, work: Work | None, inputs: Sequence[Chunk], nbytes: int, *, gathers: bool = False
    ) -> None:
        for chunk in inputs:
            chunk.check()
        self.work = work
        self.inputs = inputs
        self.nbytes = nbytes
        self.cost: int = min(nbytes + sum([x.cost for x in inputs]), sys.maxsize)
        """At least the bytes that a task would touch if it computed this with all its inputs."""
        self.gathers = gathers
        """Its inputs are meant to be computed side by side, so not in its own task."""
        self.serial = next(_serials)
        """Above those of its inputs."""
        self.home: float | None = None
        """How far along its tensor it lies, from 0 to 1. Like places go to the same worker."""
        self.remote: Remote | None = None
        self.depth = 0
        """The longest line of tasks that the scheduler remembers in order to compute it again."""

    @classmethod
    def at(cls, remote: Remote, nbytes: int) -> Chunk:
        chunk = cls(None, (), nbytes)
        chunk.remote = remote
        return chunk

    def submitted(self, remote: Remote, depth: int = 0) -> None:
        self.remote, self.depth, self.work, self.inputs = remote, depth, None, ()
        self.cost = self.nbytes

    def check(self) -> None:
        if self.remote:
            self.remote.check()


class Failed:
    """In place of a chunk that could not be sent or submitted."""

    def __init__(self, error: Exception) -> None:
        self._kind, self._args = type(error), error.args  # Its traceback would keep chunks alive.

    def check(self) -> None:
        raise self._kind(*self._args)


def failure_among(chunks: Iterable[Chunk]) -> Failed | None:
    """That of the first which is known to have failed, or to be lost."""
    try:
        for chunk in chunks:
            chunk.check()
    except Error as error:
        return Failed(error)
    return None
